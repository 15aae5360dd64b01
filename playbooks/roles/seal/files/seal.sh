#!/bin/sh
# seal.sh USER
# Removes all that is this builder's own, so that each node starts as a new machine.
set -eu
systemctl stop containerd
rm -rf /etc/containerd/certs.d /var/lib/containerd/io.containerd.grpc.v1.introspection

if [ -e /var/lib/provisioner-repositories.tar ]; then
    tar -xPf /var/lib/provisioner-repositories.tar
    rm /var/lib/provisioner-repositories.tar
fi
rm -rf /var/cache/apt/*.bin /var/cache/apt/archives/*.deb /var/lib/apt/lists/* /var/cache/dnf/*

rm -rf /var/lib/cloud/* /var/log/cloud-init* /var/log/journal/* /var/lib/systemd/random-seed
rm -f /etc/ssh/ssh_host_* /root/.ssh/authorized_keys /var/lib/dbus/machine-id /etc/hostname
rm -f /etc/netplan/50-cloud-init.yaml /etc/systemd/network/10-cloud-init-* \
    /etc/udev/rules.d/70-persistent-net.rules /etc/sysconfig/network-scripts/ifcfg-eth0 \
    /etc/sysconfig/network-scripts/route-eth0 /etc/NetworkManager/system-connections/cloud-init-*
sed -i '/^127\.0\.1\.1/d' /etc/hosts
: >/etc/machine-id

userdel --force "$1" 2>/dev/null
rm -rf "/home/${1:?}" /etc/sudoers.d/90-cloud-init-users
fstrim / || :
sync
