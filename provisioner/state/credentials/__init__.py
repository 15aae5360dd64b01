"""The cluster's SSH keys, certificate authorities and kubeconfigs."""
