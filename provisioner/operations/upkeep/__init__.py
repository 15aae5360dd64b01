"""The verbs that maintain a cluster: `upgrade`, `replace`, `certs`, `etcd` and `diagnose`."""
