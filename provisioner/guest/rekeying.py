"""The steps on one node that give it new keys: in a rotation of the CAs, and in a new clone.

They run over SSH, because Ansible would take longer to start than they take, while the control plane is down.
Each can be run again.
"""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from ipaddress import IPv4Address
from pathlib import Path
from uuid import UUID

from provisioner.guest.playbooks.ansible import PLAYBOOKS
from provisioner.guest.ssh import Shell

# With this after the server's address in its kubeconfig, a kubelet runs its static pods and no others. Unlike
# one with no kubeconfig, it leaves the other pods and their volumes alone.
HOLD = "/held-by-provisioner"
ETCD_BACKUP = "/var/lib/provisioner/etcd-backup.db"
_SCRIPTS = Path(__file__).with_name("scripts")
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
# A snapshot of etcd is its database, followed by the checksum of that.
_APPEND_CHECKSUM = """
import hashlib, sys
digest = hashlib.sha256()
for block in iter(lambda: sys.stdin.buffer.read(1 << 20), b""):
    digest.update(block)
    sys.stdout.buffer.write(block)
sys.stdout.buffer.write(digest.digest())
"""


@dataclass(frozen=True)
class Edit:
    """Texts to write and links to make, by path, and patterns of files to remove before that."""

    write: Mapping[str, str] = field(default_factory=dict)
    link: Mapping[str, str] = field(default_factory=dict)
    remove: Sequence[str] = ()


def stop(shell: Shell, patience: float) -> None:
    """Stop the kubelet and the node's part of the control plane. Other pods run on."""
    shell.feed(_script(PLAYBOOKS / "roles/restart/files/stop.sh", *_CONTROL_PLANE), (), patience)


def read(shell: Shell, patterns: Sequence[str]) -> dict[str, str]:
    return dict(json.loads(shell.run(_editor(), stdin=json.dumps({"read": patterns}), root=True)))


def edit(shell: Shell, change: Edit, patience: float) -> None:
    """haproxy checks the API servers with the cluster's CA, so it is reloaded if it runs."""
    script = f"set -e; {_editor()}; sync; systemctl try-reload-or-restart haproxy"
    shell.feed(script, [json.dumps(asdict(change)).encode()], patience)


def start(shell: Shell, patience: float, *units: str) -> None:
    shell.feed(shlex.join(["systemctl", "restart", *units]), (), patience)


def release(shell: Shell, pods: Sequence[str], patience: float) -> None:
    """End the kubelet's `HOLD`, and restart the containers of the pods with these UIDs."""
    shell.feed(_script(_SCRIPTS / "release.sh", HOLD, *pods), (), patience)


def admit_login(shell: Shell, public_key: str) -> None:
    append = 'grep -qF "$key" authorized_keys || printf "\\n%s\\n" "$key" >>authorized_keys'
    shell.run(f"set -e; cd ~/.ssh; read -r key; {append}; sync authorized_keys", stdin=public_key + "\n")


def forget_login(shell: Shell, public_key: str) -> None:
    script = 'set -e; cd ~/.ssh; read -r key; umask 077; grep -vF "$key" authorized_keys >new; sync new'
    shell.run(f"{script}; mv new authorized_keys; sync .", stdin=public_key + "\n")


def make_cloneable(shell: Shell) -> None:
    """Until the shell is closed, a copy of the node's disk boots as the node that its own seed describes."""
    shell.ask(_script(_SCRIPTS / "cloneable.sh"), root=True)


def first_boot_of_clone(instance: UUID) -> str:
    """A command for cloud-init. Until `forget_source`, it keeps the node from acting as the source's."""
    hold = "systemctl stop --no-block kubelet haproxy keepalived; sed -i '/^127[.]0[.]1[.]1/d' /etc/hosts"
    return f"grep -qsx {instance} /var/lib/provisioner/instance || {{ {hold}; }}"


def forget_source(shell: Shell, instance: UUID, patience: float) -> None:
    shell.feed(_script(_SCRIPTS / "forget-source.sh", str(instance), instance.hex), (), patience)


def discard_free_blocks(shell: Shell) -> None:
    """They may hold what the source had deleted. This goes on in the background."""
    shell.run("systemd-run --quiet --collect --no-block sh -c 'sync; fstrim /'", root=True)


def etcd_last_write(shell: Shell, folder: str) -> float:
    # A crash in the middle of `restore_etcd` leaves the data under this name.
    recover = "[ -d member ] || mv before-restore member"
    script = f"set -e; cd {shlex.quote(folder)}; {recover}; stat -c %.3Y member/snap/db"
    return float(shell.run(script, root=True).replace(",", "."))


def back_up_stopped_etcd(shell: Shell, folder: str, patience: float) -> int:
    """Write `ETCD_BACKUP` from the database of a member that does not run, and return its size."""
    append, database = (
        shlex.join(["python3", "-IS", "-c", _APPEND_CHECKSUM]),
        shlex.quote(f"{folder}/member/snap/db"),
    )
    script = f"set -e; umask 077; {append} <{database} >{ETCD_BACKUP}; stat -c %s {ETCD_BACKUP}"
    return int(shell.feed(script, (), patience))


def restore_etcd(
    shell: Shell, address: IPv4Address, folder: str, members: str, token: str, bump: int, patience: float
) -> None:
    """Make the stopped member one of a new etcd cluster, with the data in `ETCD_BACKUP`."""
    arguments = (folder, shell.name, str(address), members, token, str(bump))
    unpack = _script(PLAYBOOKS / "roles/etcd_restore/files/unpack.sh", *arguments)
    swap = "rm -rf before-restore; mv member before-restore; mv restored/member member; sync"
    script = f"set -e; {unpack}; cd {shlex.quote(folder)}; {swap}; rm -rf before-restore restored"
    shell.feed(script, (), patience)


def _editor() -> str:
    return shlex.join(["python3", "-IS", "-c", (_SCRIPTS / "edit_files.py").read_text()])


def _script(path: Path, *arguments: str) -> str:
    return shlex.join(["sh", "-c", path.read_text(), path.name, *arguments])
