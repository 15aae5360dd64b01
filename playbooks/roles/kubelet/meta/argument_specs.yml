---
argument_specs:
  main:
    short_description: The kubelet's unit, and the kernel's settings for Kubernetes
    options:
      kubelet_standalone:
        description: Whether the kubelet belongs to no cluster, as on a VM that only runs etcd.
        type: bool
  install:
    short_description: Install the kubelet and kubectl in a builder
    options:
      kubelet_source: {description: The folder with both programs., type: str, required: true}
