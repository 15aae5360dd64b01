"""Reads and replaces the certificates on a node. Their keys do not change, and never leave the node."""

from __future__ import annotations

import json
import shlex
import ssl
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address

from provisioner.guest.ssh import Shell
from provisioner.kube.https import unverified_context
from provisioner.reach import Reach

# With no input this prints each file's own certificate. Given new ones by path, it puts them in place.
_SCRIPT = r"""
import base64, glob, json, os, re, sys
new, found = json.load(sys.stdin), {}
patterns = "/etc/kubernetes/pki/**/*.crt", "/etc/kubernetes/*.conf", "/var/lib/kubelet/pki/*-current.pem"
patterns += ("/run/provisioner-kubelet/*-current.pem",)
for path in sorted(path for pattern in patterns for path in glob.glob(pattern, recursive=True)):
    text, config = open(path, errors="replace").read(), path.endswith(".conf")
    pem = r"(?s)-----BEGIN CERTIFICATE.*?END CERTIFICATE-----\n"
    match = re.search(r"(?<=client-certificate-data: )\S+" if config else pem, text)
    if not match:
        continue
    found[path] = base64.b64decode(match[0]).decode() if config else match[0]
    if path in new:
        real = os.path.realpath(path)
        fresh = base64.b64encode(new[path].encode()).decode() if config else new[path]
        descriptor = os.open(real + ".new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, os.stat(real).st_mode)
        with open(descriptor, "w") as file:
            file.write(text.replace(match[0], fresh))
            file.flush()
            os.fsync(file.fileno())
        os.replace(real + ".new", real)
os.sync()
print(json.dumps(found))
"""


def read(shell: Shell) -> dict[str, str]:
    """Return each certificate as PEM, by its path on the node."""
    return write(shell, {})


def write(shell: Shell, new: Mapping[str, str]) -> dict[str, str]:
    """Replace the certificates at these paths, and return all that were there before."""
    output = shell.run(shlex.join(["python3", "-IS", "-c", _SCRIPT]), stdin=json.dumps(new), root=True)
    return dict(json.loads(output))


def served(reach: Reach, address: IPv4Address | IPv6Address, port: int, timeout: float) -> str | None:
    """What a server presents, unverified: it may have expired, which is what the caller wants to know."""
    try:
        with (
            reach.connect(address, port, timeout) as link,
            unverified_context().wrap_socket(link) as secured,
        ):
            return ssl.DER_cert_to_PEM_cert(secured.getpeercert(binary_form=True) or b"")
    except OSError:
        return None
