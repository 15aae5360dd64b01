"""Asks the scheduler and the controller manager whether they lead, which is quicker than their next Lease.

Each listens only on its node's loopback, so the question goes through the node's SSH server.
"""

from __future__ import annotations

import http.client
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from provisioner.errors import GuestError
from provisioner.guest.ssh import Shell
from provisioner.kube.https import unverified_context

METRICS_PORTS = {"kube-controller-manager": 10257, "kube-scheduler": 10259}
_LEADS = re.compile(r'^leader_election_master_status\{name="([\w-]+)"\} 1$', re.MULTILINE)


def leading(folder: Path, shell: Shell, components: Sequence[str], seconds: float) -> set[str]:
    """Return those of `components` that run on this node, and say that they lead. `folder` is the pki."""
    # Each has a certificate of its own making. SSH has proved which node this is.
    context = unverified_context()
    context.load_cert_chain(folder / "admin.crt", folder / "admin.key")

    def metrics(name: str) -> str:
        port = METRICS_PORTS[name]
        try:
            with (
                shell.forward(port) as link,
                closing(http.client.HTTPConnection("localhost", port)) as server,
            ):
                link.settimeout(seconds)
                server.sock = context.wrap_socket(link)
                server.request("GET", "/metrics")
                return server.getresponse().read().decode(errors="replace")
        except (GuestError, OSError, http.client.HTTPException):
            return ""

    with ThreadPoolExecutor() as pool:
        return set(_LEADS.findall("\n".join(pool.map(metrics, components))))
