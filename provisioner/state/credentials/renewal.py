"""Renews certificates that the cluster's CAs have signed. The key, the names and the uses stay the same."""

from __future__ import annotations

from datetime import datetime, timezone
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization

from provisioner.state.credentials import pki


def parse(pem: str) -> x509.Certificate | None:
    try:
        return x509.load_pem_x509_certificate(pem.encode())
    except (ValueError, x509.InvalidVersion):
        return None


def in_folder(folder: Path) -> dict[Path, x509.Certificate]:
    return {
        path: found
        for path in sorted(folder.rglob("*.crt"))
        if (found := parse(path.read_text(errors="replace")))
    }


def is_authority(certificate: x509.Certificate) -> bool:
    return any(isinstance(e.value, x509.BasicConstraints) and e.value.ca for e in certificate.extensions)


def addresses_in(certificate: x509.Certificate) -> list[object]:
    lists = (e.value for e in certificate.extensions if isinstance(e.value, x509.SubjectAlternativeName))
    return [address for names in lists for address in names.get_values_for_type(x509.IPAddress)]


def renewed(folder: Path, old: x509.Certificate, also_for: IPv4Address | None = None) -> str | None:
    """Return a renewed certificate as PEM, or None if `old` is a CA or was not signed by one of ours.

    `also_for` is an address to add to the certificate's names.
    """
    authority = next((name for name in pki.AUTHORITIES if _has_signed(folder / f"{name}.crt", old)), None)
    if authority is None or is_authority(old):
        return None
    now = datetime.now(timezone.utc)
    # A longer life than usual is kept. The backdating is taken off, or each renewal would add a day.
    life = max(pki.LEAF_LIFE, old.not_valid_after_utc - old.not_valid_before_utc - pki.BACKDATE)
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        x509.random_serial_number(),
        extensions=[_widened(extension, also_for) for extension in old.extensions],
    )
    builder = builder.not_valid_before(now - pki.BACKDATE).not_valid_after(now + life)
    signed = builder.sign(pki.private_key(folder / f"{authority}.key"), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM).decode()


def _widened(extension: x509.Extension[Any], address: IPv4Address | None) -> x509.Extension[Any]:
    if address is None or not isinstance(extension.value, x509.SubjectAlternativeName):
        return extension
    names = x509.SubjectAlternativeName([*extension.value, x509.IPAddress(address)])
    return x509.Extension(extension.oid, extension.critical, names)


def _has_signed(authority: Path, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(authority.read_bytes()))
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True
