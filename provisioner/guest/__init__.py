"""All that goes into a VM or talks to it: the seed, SSH, Ansible and the variables of the roles."""
