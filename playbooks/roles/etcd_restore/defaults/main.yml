---
etcd_restore_folder: /var/lib/etcd
