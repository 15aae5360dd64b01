"""Runs the real playbooks on this machine, with a folder for each node's files.

A stand-in for ssh runs each command in a mount namespace, in which that folder's /etc, /var/lib and
/usr/local/sbin hide the machine's. A stand-in for systemctl writes down its arguments.
"""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

from provisioner.cluster.folder_files import GROUPS
from provisioner.guest import login_files, variables
from provisioner.guest.playbooks.ansible import PLAYBOOKS

# Set this to the program of another ansible-core, to run the tests under that one.
ANSIBLE_PLAYBOOK = os.environ.get(
    "TEST_ANSIBLE_PLAYBOOK", f"{sysconfig.get_path('scripts')}/ansible-playbook"
)
HIDDEN = ("etc", "var/lib", "usr/local/sbin")
CA = "the CA's certificate\n"
PKI = {
    "control-plane": {"ca.crt": CA.encode(), "ca.key": b"the CA's key\nin two lines\n"},
    "etcd": {"etcd/ca.crt": b"etcd's certificate\n", "etcd/peer.key": b"the member's key\n"},
}
# The shell and Python may need these, and they are not the playbooks' work.
BORROWED = ("etc/passwd", "etc/group", "etc/ld.so.cache")

needs_namespaces = pytest.mark.skipif(
    subprocess.run(["unshare", "--map-root-user", "--mount", "true"], capture_output=True).returncode != 0,
    reason="needs user namespaces",
)


@dataclass
class Node:
    """`home` holds the node's root folder and its stand-ins."""

    home: Path

    def __post_init__(self):
        self.root, self.ssh, self.broken = self.home / "root", self.home / "ssh", self.home / "broken"
        for folder in (*HIDDEN, "etc/cloud"):
            (self.root / folder).mkdir(parents=True)
        for name in filter(lambda name: Path("/", name).exists(), BORROWED):
            (self.root / name).write_bytes(Path("/", name).read_bytes())
        home = shlex.quote(str(self.home))
        mounts = "".join(f"mount --bind {home}/root/{folder} /{folder} && " for folder in HIDDEN)
        inside = shlex.quote(f'{mounts} PATH={home}/bin:$PATH exec /bin/sh "$@"')
        (self.home / "bin").mkdir()
        for name, text in {
            "ssh": f'shift $(($# - 1))\nexec unshare --map-root-user --mount sh -c {inside} sh -c "$1"',
            "bin/systemctl": f'[ ! -e {home}/broken ] && echo "$*" >>{home}/calls',
            "bin/sync": "",
        }.items():
            (self.home / name).write_text(f"#!/bin/sh\n{text}\n")
            (self.home / name).chmod(0o755)

    def __truediv__(self, path):
        return self.root / path.lstrip("/")

    def calls(self):
        """What systemctl has been told since the last look."""
        log = self.home / "calls"
        found = log.read_text().splitlines() if log.exists() else []
        log.write_text("")
        return found

    def files(self):
        """The mode and the text of each file, or the target of each link, by its path on the node."""
        paths = {str(path.relative_to(self.root)): path for path in sorted(self.root.rglob("*"))}
        return {
            f"/{name}": f"-> {path.readlink()}\n"
            if path.is_symlink()
            else f"{path.stat().st_mode & 0o777:o}\n{path.read_text()}"
            for name, path in paths.items()
            if name not in BORROWED and (path.is_symlink() or path.is_file())
        }


class Sandbox:
    def __init__(self, folder, plan, mirror=None):
        self.folder = folder
        self.nodes = {node.name: Node(folder / node.name) for node in plan.nodes}
        groups = {group: {} for group in GROUPS.values()}
        for node in plan.nodes:
            groups[GROUPS[node.role]][node.name] = {
                "ansible_become": False,
                "ansible_ssh_executable": self.nodes[node.name].ssh,
                "ansible_python_interpreter": sys.executable,
                "node_variables": folder / f"{node.name}.yml",
            }
        (folder / "inventory.yml").write_text(login_files.inventory(groups, folder, {}))
        self.give(plan, mirror, new=True)

    def give(self, plan, mirror=None, *, new=False, **further):
        """Write the variables, as a deploy does for nodes whose image lacks the baked files."""
        for node in plan.nodes:
            values = variables.of_node(plan, node, mirror, CA)
            if new:
                values |= variables.kubeadm_input(plan, node, PKI.get(node.role.value, {}))
            if new and node.role.in_kubernetes:
                values |= variables.kubelet_credentials(plan, node, CA, {"kubelet-client.pem": b"its own\n"})
            (self.folder / f"{node.name}.yml").write_text(login_files.variables_file(values | further))

    def play(self, playbook, *flags, status=0):
        """Returns the output. It runs with none of the project's settings, as an admin's Ansible does."""
        environment = {
            "PATH": os.defpath,
            "HOME": str(self.folder),
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_SSH_ARGS": "",
        }
        command = [ANSIBLE_PLAYBOOK, "-i", "inventory.yml", PLAYBOOKS / playbook, *flags]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=self.folder, env=environment, text=True, **streams)
        assert done.returncode == status, done.stdout
        return done.stdout


def changes(output):
    """The number of changed tasks in a run's recap, over all nodes."""
    counts = re.findall(r" changed=(\d+) ", output)
    assert counts, output
    return sum(map(int, counts))
