---
pod_network_cluster_range: 10.244.0.0/16
