"""What `diagnose` takes from a node and from the API. No Secret, key file or pod's environment is read."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Mapping
from typing import NamedTuple

from provisioner.guest.ssh import Shell
from provisioner.kube.apiserver import Kube

NODE_LIMIT = 48 << 20
# A command may be silent until its own timeout, so the connection must wait longer than that.
COMMAND_SECONDS = 90
PATIENCE = 2 * COMMAND_SECONDS
# A container's logs are listed just before they are read: one that crashes replaces them every few seconds.
# The kubelet may delete the last log before the next has a line, so the system's new, empty ones are awaited.
_SCRIPT = """
PATH=/usr/local/bin:/usr/sbin:$PATH
exec 2>&1
part() {{ printf '\\n{mark}%s\\n' "$1"; }}
tails() {{
    for file; do
        if [ -f "$file" ]; then part "${{file#/*/*/}}"; tail -c 262144 "$file"; fi
    done
}}
starting() {{
    for file in "$1"*.log; do [ -s "$file" ] && return 1; done
    [ -n "$(find "$1" -name '*.log' ! -name 0.log -mmin -2 2>/dev/null)" ]
}}
part system.txt
for command in date uptime 'free -m' 'df -h' 'ip address' 'ip route' 'systemctl --failed'; do
    echo "$ $command"; timeout -v 10 $command
done
part kernel.log; dmesg | tail -n 2000
part journal.log; timeout -v {seconds} journalctl --no-pager -n 5000
tails /var/log/provisioner-*.log /var/log/cloud-init-output.log
tails /etc/haproxy/haproxy.cfg /etc/keepalived/keepalived.conf
waits=30
for container in /var/log/pods/kube-system_*/*/; do
    while [ $waits -gt 0 ] && starting "$container"; do waits=$((waits - 1)); sleep 2; done
    tails "$container"*.log
done
for container in /var/log/pods/*/*/; do
    case $container in /var/log/pods/kube-system_*) ;; *) tails "$container"*.log ;; esac
done
part ''
"""


class Evidence(NamedTuple):
    texts: dict[str, str]
    cut: str | None


def of_node(shell: Shell) -> Evidence:
    """Texts by file name, and why they end early, if they do.

    The system's own come first, so that a cut at the limit loses only other pods'.
    """
    mark = secrets.token_hex(16)
    output = shell.download(_SCRIPT.format(mark=mark, seconds=COMMAND_SECONDS), NODE_LIMIT, PATIENCE)
    parts = (part.partition("\n") for part in output.decode(errors="replace").split(f"\n{mark}")[1:])
    texts = {name: text for name, _, text in parts if name}
    if output.endswith(f"{mark}\n".encode()):
        return Evidence(texts, None)
    why = f"the limit is {NODE_LIMIT >> 20} MiB" if len(output) >= NODE_LIMIT else "the node stopped sending"
    return Evidence(texts, f"all after {next(reversed(texts))}, as {why}" if texts else why)


def _statuses(path: str) -> Callable[[Kube], str]:
    def get(kube: Kube) -> str:
        found = [
            {
                **{key: item["metadata"].get(key) for key in ("namespace", "name", "labels")},
                **{
                    key: item["spec"][key]
                    for key in ("nodeName", "taints", "unschedulable")
                    if key in item["spec"]
                },
                "status": item.get("status"),
            }
            for item in kube.items(path)
        ]
        return json.dumps(found, indent=2)

    return get


def _events(kube: Kube) -> str:
    lines = (
        f"{e.get('lastTimestamp') or e.get('eventTime')} {e.get('type')} "
        f"{e['involvedObject'].get('kind')}/{e['involvedObject'].get('name')} "
        f"{e.get('reason')}: {e.get('message')}\n"
        for e in kube.items("/api/v1/events", limit="5000")
    )
    return "".join(sorted(lines))


OF_API: Mapping[str, Callable[[Kube], str]] = {
    "nodes.json": _statuses("/api/v1/nodes"),
    "pods.json": _statuses("/api/v1/pods"),
    "events.txt": _events,
}
