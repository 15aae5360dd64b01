"""Questions put to a node over SSH."""

from __future__ import annotations

import re
import shlex
from ipaddress import IPv4Address, IPv6Address

from provisioner.errors import GuestError
from provisioner.guest.ssh import Shell
from provisioner.reach import Reach

KUBEADM_UNIT = "provisioner-kubeadm.service"
KUBEADM_DONE = "/var/lib/provisioner/kubeadm-done"
KUBEADM_LOG = "/var/log/provisioner-kubeadm.log"
INVITATION = "/run/provisioner-invitation"
CRASH_LIMIT = 3

# Python is on every node, where dig and nslookup are not. `_socket` loads in a fraction of `socket`'s time.
# A query is lost if kube-proxy has no rules yet, so each poll sends a new one and waits only briefly. The
# earlier ones stay open, in case the answer is merely slow.
_DNS_QUERY = """
import _socket, select, sys
server, port, name, patience = sys.argv[1:]
question = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
family, over = (_socket.AF_INET6, " over IPv6") if ":" in server else (_socket.AF_INET, "")
links = []
def ask():
    del links[:-50]
    links.append(link := _socket.socket(family, _socket.SOCK_DGRAM))
    link.connect((server, int(port)))
    link.send(bytes.fromhex("706b01000001000000000000") + question + bytes.fromhex("0000010001"))
    answered = select.select(links, [], [], float(patience))[0]
    if not answered:
        raise TimeoutError("timed out")
    del links[: links.index(answered[-1]) + 1]
    reply = answered[-1].recv(512)
    if len(reply) < 12 or reply[3] & 15 or reply[6:8] == bytes(2):
        return f"the cluster's DNS does not know {name}"
    links.clear()  # The answer to any other query must not count in a later wait.
    return "boot " + open("/proc/sys/kernel/random/boot_id").read().strip()
for _ in sys.stdin:
    try:
        print(ask(), flush=True)
    except OSError as error:
        print(f"the cluster's DNS does not answer{over}: {error}", flush=True)
"""
_LIST_POD_LOGS = "while read -r _; do echo /var/log/pods/kube-system_*/*/*.log; done"
_POD_LOG = re.compile(
    r"(/var/log/pods/kube-system_[^/\s]+/(?:etcd|kube-(?:apiserver|controller-manager|scheduler|proxy)|coredns))"
    r"/(\d+)\.log"
)
# klog puts a value that has several lines between `=<` and a line that starts with `>`.
_LONG_VALUE = re.compile(r"=<\n(.*?)\n[ \t]*>", re.DOTALL)


def one_line_per_entry(log: str) -> str:
    """Fold each of klog's values of several lines, so that an error's line holds its cause."""
    return _LONG_VALUE.sub(lambda value: f'="{"; ".join(map(str.strip, value[1].splitlines()))}"', log)


def ask_dns(
    shell: Shell, server: IPv4Address | IPv6Address, name: str, patience: float, port: int = 53
) -> str:
    """Raises GuestError unless `server` resolves `name` for this node. Returns the ID of the node's boot."""
    arguments = map(str, (server, port, name, patience))
    answer = shell.ask(shlex.join(["python3", "-IS", "-c", _DNS_QUERY, *arguments]))
    if not answer.startswith("boot "):
        raise GuestError(answer, node=shell.name)
    return answer.removeprefix("boot ")


def greets(reach: Reach, address: IPv6Address, timeout: float) -> bool:
    """Whether the node's SSH server answers at this address. Through a remote host, any connect succeeds."""
    try:
        with reach.connect(address, 22, timeout) as link:
            return bool(link.recv(1))
    except OSError:
        return False


def kubeadm_state(shell: Shell) -> str:
    """`done`, `activating` while it runs, or another of systemd's states."""
    return shell.run(
        f"test -e {KUBEADM_DONE} && echo done || systemctl is-active {KUBEADM_UNIT} || :"
    ).strip()


def stop_kubeadm(shell: Shell) -> None:
    shell.run(f"systemctl stop {KUBEADM_UNIT}", root=True)


def invite(shell: Shell) -> None:
    """Allow a control-plane node one try at joining."""
    shell.run(f"touch {INVITATION}", root=True)


class CrashWatch:
    """Notices one of kubeadm's pods restarting again and again. The kubelet numbers a container's logs
    by restart, so this works while the API server is down."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._before: dict[str, int] | None = None

    def crashing(self) -> tuple[str, str] | None:
        """The container's name and the end of its last finished log."""
        listing = self._shell.ask(_LIST_POD_LOGS, root=True)
        runs = dict(sorted((folder, int(number)) for folder, number in _POD_LOG.findall(listing)))
        # A reset of kubeadm starts the count again.
        earlier = runs if self._before is None else self._before
        before = self._before = {folder: min(run, earlier.get(folder, 0)) for folder, run in runs.items()}
        looping = [folder for folder, run in runs.items() if run - before[folder] >= CRASH_LIMIT]
        if not looping:
            return None
        # Without etcd the API server crashes too.
        folder = min(looping, key=lambda path: not path.endswith("/etcd"))
        log = self._shell.run(f"cat {shlex.quote(folder)}/*.log | tail -n 200", root=True)
        lines = (line.split(" ", 3)[-1] for line in log.splitlines())
        return folder.rpartition("/")[2], one_line_per_entry("\n".join(filter(str.strip, lines)))


def stop_etcd(shell: Shell) -> None:
    """End etcd on a VM of its own, so that its clients see their connections close.

    An API server does not notice that an idle one has lost its peer, and fails the next write on it."""
    shell.run("systemctl stop kubelet; while pkill -KILL -x etcd; do sleep 0.1; done", root=True)
