---
argument_specs:
  main:
    short_description: Give a builder its proxy and CAs, and keep its logins off the disk
    options:
      builder_proxy:
        description: The proxy variables for the package manager and for containerd.
        type: dict
        no_log: true
  undo:
    short_description: Take the CAs out of the trust store again
    options: {}
