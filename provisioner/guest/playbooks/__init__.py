"""The playbooks as the host sees them: how they are run, and the digest of those that bake."""
