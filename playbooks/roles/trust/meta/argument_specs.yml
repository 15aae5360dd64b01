---
argument_specs:
  main:
    short_description: Add CAs to the system's trust store, which containerd uses too
    options:
      trust_certificates: {description: One certificate in each item as PEM text., type: list, elements: str}
      trust_folder: {description: Where the distribution takes an admin's CAs from., type: str, required: true}
      trust_command: {description: The shell command that rebuilds the trust store., type: str, required: true}
