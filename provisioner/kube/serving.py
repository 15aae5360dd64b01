"""Kubelets' requests for serving certificates, which Kubernetes leaves to others to approve."""

from __future__ import annotations

import base64
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from urllib.parse import quote

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.x509.oid import NameOID

from provisioner.kube.apiserver import Kube
from provisioner.kube.https import Object
from provisioner.plan.network.addresses import KUBELET_PORT
from provisioner.reach import Reach

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
SIGNER = "kubernetes.io/kubelet-serving"
_USER_PREFIX, _GROUP = "system:node:", "system:nodes"
_USAGES = {"digital signature", "key encipherment", "server auth"}
_UNREADABLE = (
    ValueError,
    UnsupportedAlgorithm,
    x509.DuplicateExtension,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)


@dataclass(frozen=True)
class KnownNodes:
    """What libvirt says the cluster's nodes are. Nothing here comes from the cluster itself."""

    addresses: Mapping[str, IPv4Address]
    dns_zone: str
    addresses6: Mapping[str, IPv6Address] = field(default_factory=dict)


@dataclass(frozen=True)
class CertificateRequest:
    """A kubelet's pending request for a serving certificate.

    If there is no `objection` to it, the next command that waits for Ready approves it.
    """

    name: str
    requester: str
    objection: str | None


def pending(kube: Kube, known: KnownNodes) -> list[CertificateRequest]:
    return [
        CertificateRequest(item["metadata"]["name"], item["spec"].get("username", ""), objection(item, known))
        for item in _undecided(kube)
    ]


def approve(kube: Kube, known: KnownNodes) -> None:
    for item in _undecided(kube):
        if objection(item, known) is None:
            verdict = {"type": "Approved", "status": "True", "reason": "KnownToLibvirt"}
            # The object's UID and version go back with it, so one that was swapped meanwhile is refused.
            approved = {**item, "status": {"conditions": [verdict]}}
            kube.put(f"{REQUESTS}/{_segment(item)}/approval", approved)


def objection(item: Object, known: KnownNodes) -> str | None:
    spec = item["spec"]
    user = spec.get("username", "")
    node = user.removeprefix(_USER_PREFIX)
    if user == node or node not in known.addresses or _GROUP not in spec.get("groups", ()):
        return "the requester is not a node of this cluster"
    if "server auth" not in spec["usages"] or not set(spec["usages"]) <= _USAGES:
        return "it is for other uses than serving"
    try:
        request = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
        signed, subject = request.is_signature_valid, {(part.oid, part.value) for part in request.subject}
        lists = (e.value for e in request.extensions if isinstance(e.value, x509.SubjectAlternativeName))
        asked = [name for names in lists for name in names]
    except _UNREADABLE:
        return "it cannot be read"
    if not signed or subject != {(NameOID.COMMON_NAME, user), (NameOID.ORGANIZATION_NAME, _GROUP)}:
        return "its subject or signature is not the requester's"
    own = [
        x509.DNSName(node),
        x509.DNSName(f"{node}.{known.dns_zone}"),
        x509.IPAddress(known.addresses[node]),
        *([x509.IPAddress(known.addresses6[node])] if node in known.addresses6 else []),
    ]
    if foreign := [str(name.value) for name in asked if name not in own]:
        return f"it asks for {', '.join(foreign)[:200]!r}, which is not {node}'s"
    return None if asked else "it asks for no name or address"


def is_certified(reach: Reach, address: IPv4Address | IPv6Address, pki: Path, timeout: float) -> bool:
    """Whether the kubelet serves with a certificate that the API server will accept."""
    context = ssl.create_default_context(cafile=pki / "ca.crt")
    try:
        with reach.connect(address, KUBELET_PORT, timeout) as link:
            context.wrap_socket(link, server_hostname=str(address)).close()
    except OSError:
        return False
    return True


def _undecided(kube: Kube) -> list[Object]:
    items = kube.items(REQUESTS, fieldSelector=f"spec.signerName={SIGNER}")
    return [item for item in items if not item.get("status", {}).get("conditions")]


def _segment(item: Object) -> str:
    """Quote a request's name for a URL. Whoever made the request chose it, and it may hold `?` or `#`."""
    return quote(item["metadata"]["name"], safe="")
