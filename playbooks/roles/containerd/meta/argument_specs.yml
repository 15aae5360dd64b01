---
argument_specs:
  main:
    short_description: containerd's unit, mirrors and proxy
    options: &settings
      containerd_registries:
        description: The registries that are reached through a mirror.
        type: list
        elements: dict
        options:
          name: {description: The registry's name in an image's reference., type: str, required: true}
          server: {description: A URL that replaces the registry., type: str}
          mirror: {description: A URL that is tried before the registry., type: str}
          override_path: {description: Whether the mirror's URL has the API's whole path., type: bool}
          ca: {description: The certificate that the mirror is verified with., type: str}
          login: {description: "The mirror's user:password, in base64.", type: str, no_log: true}
      containerd_proxy:
        description: The values of HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
        type: dict
        no_log: true
  update:
    short_description: Only the mirrors and the proxy
    options: *settings
  install:
    short_description: Install containerd and runc in a builder, and start containerd
    options:
      <<: *settings
      containerd_source: {description: The folder with containerd.tar.gz and runc., type: str, required: true}
      containerd_sandbox_image: {description: The pause image that kubeadm expects., type: str, required: true}
