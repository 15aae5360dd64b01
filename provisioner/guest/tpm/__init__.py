"""The host's side of a node's TPM: sealing a secret to it, and the orders that the node's program takes."""
