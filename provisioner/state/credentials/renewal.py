"""Issues a certificate again with the same subject and uses: for another year, or by a new CA."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timezone
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes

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


def renewed(
    folder: Path, old: x509.Certificate, also_for: IPv4Address | IPv6Address | None = None
) -> str | None:
    """Return a renewed certificate as PEM, or None if `old` is a CA or was not signed by one of ours.

    `also_for` is an address to add to the certificate's names.
    """
    if (authority := signer(folder, old)) is None or is_authority(old):
        return None
    extensions = [_widened(extension, also_for) for extension in old.extensions]
    return _sign(pki.private_key(folder / f"{authority}.key"), old, old.public_key(), extensions)


def reissued(folder: Path, old: x509.Certificate, rename: Callable[[str], str]) -> tuple[str, str] | None:
    """Return a certificate and a new key as PEM, signed by the CA in `folder` with the old issuer's name.

    `rename` is applied to each DNS name and address. Returns None for a CA, and for another's certificate.
    """
    issuers = {f"CN={common_name}": name for name, common_name in pki.AUTHORITIES.items()}
    if (authority := issuers.get(old.issuer.rfc4514_string())) is None or is_authority(old):
        return None
    key, ca_key = pki.new_key(), pki.private_key(folder / f"{authority}.key")
    of_keys = (x509.AuthorityKeyIdentifier, x509.SubjectKeyIdentifier)
    extensions = [_renamed(each, rename) for each in old.extensions if not isinstance(each.value, of_keys)]
    identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
    extensions.append(x509.Extension(identifier.oid, False, identifier))
    return _sign(ca_key, old, key.public_key(), extensions), pki.pem_of(key).decode()


def signer(folder: Path, certificate: x509.Certificate) -> str | None:
    """The name of the CA in `folder` that has signed the certificate."""
    return next((name for name in pki.AUTHORITIES if _has_signed(folder / f"{name}.crt", certificate)), None)


def _sign(
    ca_key: ec.EllipticCurvePrivateKey,
    old: x509.Certificate,
    key: CertificatePublicKeyTypes,
    extensions: list[x509.Extension[Any]],
) -> str:
    now = datetime.now(timezone.utc)
    # A longer life than usual is kept. The backdating is taken off, or each renewal would add a day.
    life = max(pki.LEAF_LIFE, old.not_valid_after_utc - old.not_valid_before_utc - pki.BACKDATE)
    builder = x509.CertificateBuilder(
        old.issuer, old.subject, key, x509.random_serial_number(), extensions=extensions
    )
    builder = builder.not_valid_before(now - pki.BACKDATE).not_valid_after(now + life)
    return builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _renamed(extension: x509.Extension[Any], rename: Callable[[str], str]) -> x509.Extension[Any]:
    def renamed_one(name: x509.GeneralName) -> x509.GeneralName:
        if isinstance(name, x509.IPAddress):
            return x509.IPAddress(ip_address(rename(str(name.value))))
        return x509.DNSName(rename(name.value)) if isinstance(name, x509.DNSName) else name

    if not isinstance(extension.value, x509.SubjectAlternativeName):
        return extension
    names = x509.SubjectAlternativeName(map(renamed_one, extension.value))
    return x509.Extension(extension.oid, extension.critical, names)


def _widened(
    extension: x509.Extension[Any], address: IPv4Address | IPv6Address | None
) -> x509.Extension[Any]:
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
