"""The one request that provisioner makes of a kubelet's own API."""

from __future__ import annotations

from ipaddress import IPv4Address
from pathlib import Path

from provisioner.kube.https import ApiError, Https
from provisioner.plan.network.addresses import KUBELET_PORT
from provisioner.reach import Reach

FORBIDDEN = 403


class Kubelets(Https):
    def __init__(self, authority: Path, identity: Path, timeout: float, reach: Reach) -> None:
        super().__init__("the kubelet", "", authority, identity, timeout, reach)

    def forbids(self, address: IPv4Address) -> bool:
        """Whether the kubelet says that the API server has denied this client. Any other answer is False."""
        try:
            answer = self._request("GET", f"https://{address}:{KUBELET_PORT}/healthz", (FORBIDDEN,))
        except ApiError:
            return False
        return answer.status_code == FORBIDDEN
