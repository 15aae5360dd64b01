#!/bin/sh
# forget-source.sh INSTANCE MACHINE-ID
# Removes what still tells a clone's node that it is the source's, once it has its own keys.
set -eu
for old in /var/lib/cloud/instances/*; do
    if [ -d "$old" ] && [ "${old##*/}" != "$1" ]; then
        # The source's seed is there, with its host key.
        find "$old" -type f -exec shred -n0 -z {} +
        rm -rf "$old"
    fi
done
# kubeadm keeps a copy of etcd's data there, from each upgrade.
rm -rf /etc/kubernetes/tmp
if [ "$(cat /etc/machine-id)" != "$2" ]; then
    rm -rf /var/log/journal/*
    echo "$2" >/etc/machine-id
    systemctl restart --no-block systemd-journald
fi
echo "$1" >/var/lib/provisioner/instance
sync
touch /etc/cloud/cloud-init.disabled
