"""Certificates as they would be after most of a year, or more."""

from datetime import datetime, timedelta, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from provisioner.state.credentials import pki, renewal


def aged(folder, pem, days_left):
    old = x509.load_pem_x509_certificate(pem.encode())
    if renewal.is_authority(old):
        return pem
    [authority] = [
        name for name, title in pki.AUTHORITIES.items() if old.issuer.rfc4514_string() == f"CN={title}"
    ]
    ends = datetime.now(timezone.utc) + timedelta(days=days_left)
    builder = x509.CertificateBuilder(
        old.issuer, old.subject, old.public_key(), 1, extensions=list(old.extensions)
    )
    builder = builder.not_valid_before(ends - timedelta(days=365)).not_valid_after(ends)
    signed = builder.sign(pki.private_key(folder / f"{authority}.key"), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM).decode()


def age_folder(folder, days_left):
    for path in folder.rglob("*.crt"):
        path.write_text(aged(folder, path.read_text(), days_left))
