---
argument_specs:
  main:
    short_description: What every node gets, and the handler that reloads systemd
    options:
      base_image_is_fresh:
        description: Whether the node is new and its image is of today's recipe, so that its baked files need no check.
        type: bool
      base_name_servers:
        description: If this is given, every other name server is taken out of resolv.conf.
        type: list
        elements: str
  install:
    short_description: Prepare a builder for the other roles
    options:
      base_grub_folder:
        description: The folder that has grub.cfg.
        type: str
      base_seed_folder:
        description: Where the seed disk is mounted. It has the programs that the host has downloaded and verified.
        type: str
