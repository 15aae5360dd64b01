# Two pools of workers on Ubuntu: general ones, and one with blank disks that only storage pods may use.
name: pools
tags: [dev, storage]
kubernetes: "1.37"
os: ubuntu-24.04
control_plane:
  count: 1
  memory: 3GiB
workers:
  - name: web
    count: 2
    labels:
      tier: web
      node-role.kubernetes.io/worker: ""
  - name: store
    count: 1
    cpus: 4
    memory: 4GiB
    disk: 30GiB
    extra_disks: [50GiB, 50GiB]
    labels:
      tier: storage
    taints:
      - dedicated=storage:NoSchedule
autostart: true
