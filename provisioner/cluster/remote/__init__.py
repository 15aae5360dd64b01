"""The ways to work with running VMs: SSH, the APIs of Kubernetes and etcd, and Ansible."""
