"""Says whose work the CPU time is. The parts of a native node are told apart by their cgroups."""

import os
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.lab.labkit.native import cgroups

# The pods are etcd, the control plane, kube-proxy and CoreDNS. A deploy does all its work on a node in
# logins, except kubeadm, whose unit counts with the node's system.
UNITS = {
    "pods": "kubepods.slice",
    "kubelet": "system.slice/kubelet.service",
    "containerd": "system.slice/containerd.service",
    "logins": "user.slice",
}
SYSTEM = "the nodes' systems"
COMMAND = "the command and Ansible"
REST = "the rest of the host"


def so_far(total):
    """Return the seconds that each has used. `total` is what the whole machine has."""
    used = {}
    if (lab := os.environ.get("PROVISIONER_LAB")) and os.geteuid() == 0:
        # Mounting the cgroups moves a process into namespaces of its own, so another one does it.
        with ProcessPoolExecutor(1) as pool:
            used = pool.submit(_of_native_nodes, Path(lab)).result()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    used[COMMAND] = children.ru_utime + children.ru_stime
    return used | {REST: total - sum(used.values())}


def _of_native_nodes(lab):
    nodes = list(cgroups.mount(lab).glob(f"{cgroups.prefix(lab)}*"))
    used = {name: sum(_seconds(node / unit) for node in nodes) for name, unit in UNITS.items()}
    return used | {SYSTEM: sum(map(_seconds, nodes)) - sum(used.values())}


def _seconds(cgroup):
    """The first line of cpu.stat is `usage_usec`."""
    return int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6 if cgroup.exists() else 0.0
