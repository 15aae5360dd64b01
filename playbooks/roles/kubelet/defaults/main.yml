---
kubelet_standalone: false
