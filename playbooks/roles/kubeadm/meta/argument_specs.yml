---
argument_specs:
  main:
    short_description: The unit that runs kubeadm, and what kubeadm reads on a new node
    description: Only `deploy` sets these variables, and only for a node that has not been Ready yet.
    options:
      kubeadm_action:
        description: What the unit does. Without an action, only the unit and its script are written.
        type: str
        choices: ["", init, join-control-plane, join, etcd]
      kubeadm_etcd_folder: {description: The folder of etcd's data if a second try must delete that., type: str}
      kubeadm_configuration: {description: The text of kubeadm's configuration file., type: str, no_log: true}
      kubeadm_patches: {description: The text of each of kubeadm's patches by file name., type: dict}
      kubeadm_certificates: {description: PEM text by path under /etc/kubernetes/pki., type: dict}
      kubeadm_keys: {description: Private keys in the same form., type: dict, no_log: true}
      kubeadm_kubelet_credentials:
        description: The kubelet's first certificates and its kubeconfig by file name.
        type: dict
        no_log: true
      kubeadm_kubelet_certificate_folder: {description: Where the kubelet keeps its certificates., type: str}
      kubeadm_standalone_kubelet: {description: The text of the kubelet's configuration on a VM for etcd., type: str}
  install:
    short_description: Install kubeadm in a builder, and set kubeadm_images to the images that it needs
    options:
      kubeadm_source: {description: The folder with the program., type: str, required: true}
      kubeadm_version: &version {description: An exact version of Kubernetes., type: str, required: true}
  pull:
    short_description: Pull kubeadm_images in a builder, and fail unless each is complete
    options:
      kubeadm_version: *version
