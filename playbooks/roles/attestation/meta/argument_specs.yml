---
argument_specs:
  main:
    short_description: The program and the units by which a node with a TPM opens and seals its kubelet's keys
    description: The keys themselves never pass through Ansible. The phase `attest` sends them, sealed.
    options:
      attestation_enabled: {description: Whether the node has a TPM., type: bool, required: true}
