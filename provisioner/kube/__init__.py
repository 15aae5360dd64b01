"""Clients of the Kubernetes API, etcd and Helm."""
