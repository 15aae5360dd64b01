---
argument_specs:
  main:
    short_description: The built-in pod network
    options:
      pod_network_node_range: {description: The addresses of this node's pods., type: str, required: true}
      pod_network_cluster_range:
        description: The addresses of all pods. Traffic to any other address is masqueraded.
        type: str
      pod_network_service_range: {description: The addresses of all Services., type: str}
      pod_network_ipv6:
        description: The same three ranges for IPv6, in a dual-stack cluster.
        type: dict
        options:
          node_range: {description: The addresses of this node's pods., type: str, required: true}
          gateway: {description: The first of them. No pod has it., type: str, required: true}
          cluster_range: {description: The addresses of all pods., type: str, required: true}
          service_range: {description: The addresses of all Services., type: str, required: true}
  install:
    short_description: Install the CNI plugins in a builder
    options:
      pod_network_source: {description: The folder with cni-plugins.tgz., type: str, required: true}
