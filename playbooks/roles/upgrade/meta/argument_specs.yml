---
argument_specs:
  main:
    short_description: Upgrade a node that has fetched the new version
    options:
      upgrade_version: &version {description: An exact version of Kubernetes., type: str, required: true}
      upgrade_step:
        description: The first control-plane node runs `apply`, a VM for etcd `etcd`, and any other `node`.
        type: str
        choices: [apply, node, etcd]
      upgrade_configuration: {description: kubeadm's UpgradeConfiguration as JSON., type: raw, required: true}
      upgrade_etcd_patch: {description: The JSON patch of etcd's flags for the new version., type: raw}
  fetch:
    short_description: Copy the new programs and images from the node image that the host has attached
    options:
      upgrade_version: *version
