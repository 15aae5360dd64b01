---
upgrade_step: node
upgrade_etcd_patch: "[]"
