---
argument_specs:
  main:
    short_description: The kernel's settings for a dual-stack node
    options:
      ipv6_forwarding: {description: Whether the node has pods with IPv6 addresses., type: bool, required: true}
