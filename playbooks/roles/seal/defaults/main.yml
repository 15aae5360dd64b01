---
seal_leftovers:
  # The mirrors, and containerd's own ID
  - /etc/containerd/certs.d
  - /etc/provisioner/registry-files
  - /var/lib/provisioner-repositories.tar
  - /var/lib/containerd/io.containerd.grpc.v1.introspection
  # Caches and logs
  - /var/cache/apt/*.bin
  - /var/cache/apt/archives/*.deb
  - /var/lib/apt/lists/*
  - /var/cache/dnf/*
  - /var/log/cloud-init*
  - /var/log/journal/*
  - /var/log/dnf*.log
  - /var/log/hawkey.log
  - /var/log/auth.log
  - /var/log/syslog
  - /var/log/secure
  - /var/log/messages
  - /root/.ansible
  # The machine's identity
  - /var/lib/cloud/*
  - /var/lib/systemd/random-seed
  - /var/lib/dbus/machine-id
  - /root/.ssh/authorized_keys
  - /etc/hostname
  # Its network settings, in the place where each distribution keeps them
  - /etc/netplan/50-cloud-init.yaml
  - /etc/systemd/network/10-cloud-init-*
  - /etc/udev/rules.d/70-persistent-net.rules
  - /etc/sysconfig/network-scripts/ifcfg-eth0
  - /etc/sysconfig/network-scripts/route-eth0
  - /etc/NetworkManager/system-connections/cloud-init-*
