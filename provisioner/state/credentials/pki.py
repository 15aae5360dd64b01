"""The cluster's certificate authorities and its administrator's credentials, laid out as kubeadm's."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as ser
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from provisioner.clock import now
from provisioner.errors import StorageError
from provisioner.state import files
from provisioner.state.credentials import key_pairs

AUTHORITIES = {"ca": "kubernetes", "front-proxy-ca": "front-proxy-ca", "etcd/ca": "etcd-ca"}
SHARED = (*(f"{name}.{kind}" for name in AUTHORITIES for kind in ("crt", "key")), "sa.key", "sa.pub")
ETCD_CA_KEY = "etcd/ca.key"
Pair = tuple[str, str]
# Certificates are valid from a day ago, because a guest's clock may be a time zone behind the host's.
BACKDATE = timedelta(days=1)
CA_LIFE = timedelta(days=3650)
LEAF_LIFE = timedelta(days=365)


@dataclass(frozen=True)
class Leaf:
    """A certificate that is issued on the host. With `addresses`, it is good for a server.

    It is valid for its `life`, unless `ends` gives the very time.
    """

    file: str
    authority: str
    common_name: str
    group: str | None = None
    addresses: tuple[IPv4Address | IPv6Address, ...] = ()
    dns_names: tuple[str, ...] = ()
    for_client: bool = True
    life: timedelta = LEAF_LIFE
    ends: datetime | None = None


ADMIN = Leaf("admin", "ca", "kubernetes-admin", "kubeadm:cluster-admins")
ETCD_ADMIN = Leaf("etcd/admin", "etcd/ca", "provisioner")
ADMINISTRATORS = (ADMIN, ETCD_ADMIN)
API_SERVER_ETCD_CLIENT = Leaf("apiserver-etcd-client", "etcd/ca", "kube-apiserver-etcd-client")


def etcd_member(name: str, address: IPv4Address) -> Leaf:
    return Leaf(f"etcd/{name}-{address}", "etcd/ca", name, addresses=(address, IPv4Address("127.0.0.1")))


def ensure(pki: Path) -> None:
    """Make whichever keys and certificates are missing. Each key is written before its certificate.

    Once nodes exist, first repair what `broken_pairs` finds, because the nodes would not trust a new key.
    """
    files.make_folder(pki)
    for name, common_name in AUTHORITIES.items():
        key = _own_or_new_key(pki / f"{name}.key", pki / f"{name}.crt")
        if not (pki / f"{name}.crt").exists():
            subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
            builder = _certificate(subject, subject, key, now() + CA_LIFE, authority=True)
            builder = builder.add_extension(
                x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False
            )
            files.write(
                pki / f"{name}.crt", builder.sign(key, hashes.SHA256()).public_bytes(ser.Encoding.PEM)
            )
    signer = _own_or_new_key(pki / "sa.key", pki / "sa.pub").public_key()
    files.write(pki / "sa.pub", signer.public_bytes(ser.Encoding.PEM, ser.PublicFormat.SubjectPublicKeyInfo))
    for leaf in ADMINISTRATORS:
        issue(pki, leaf)


def broken_pairs(pki: Path) -> dict[Pair, list[Path]]:
    """Find damage to the CAs and the service-account key, which cannot simply be made again.

    Returns:
        For each damaged pair, the names of its two files and the paths of those that are at fault.
    """
    pairs = [*((f"{name}.key", f"{name}.crt") for name in AUTHORITIES), ("sa.key", "sa.pub")]
    found = {pair: key_pairs.faulty(pki / pair[0], pki / pair[1]) for pair in pairs}
    # `ensure` makes a public key again from its private one.
    return {pair: paths for pair, paths in found.items() if paths not in ([], [pki / "sa.pub"])}


def faulty(pki: Path, leaf: Leaf) -> list[Path]:
    """List those of a certificate's two files that are missing or damaged."""
    return key_pairs.faulty(pki / f"{leaf.file}.key", pki / f"{leaf.file}.crt")


def issue(pki: Path, leaf: Leaf) -> dict[str, bytes]:
    """Return the content of a certificate's `crt` and `key`, making them if they are missing or damaged."""
    if damaged := faulty(pki, leaf):
        if (key := pki / f"{leaf.file}.key") in damaged:
            _write_new_key(key)
        files.write(pki / f"{leaf.file}.crt", _signed(pki, leaf, private_key(key)))
    return {kind: (pki / f"{leaf.file}.{kind}").read_bytes() for kind in ("crt", "key")}


def issue_unstored(pki: Path, leaf: Leaf) -> dict[str, bytes]:
    """Return the content of a new certificate's `crt` and `key`, of which the folder keeps no copy."""
    key = new_key()
    return {"crt": _signed(pki, leaf, key), "key": pem_of(key)}


def control_plane_files(pki: Path, *, own_etcd: bool) -> dict[str, bytes]:
    """Return the files that all control-plane nodes share. They get etcd's CA key only if they run etcd."""
    shared = {name: (pki / name).read_bytes() for name in SHARED}
    if not own_etcd:
        del shared[ETCD_CA_KEY]
        client = issue(pki, API_SERVER_ETCD_CLIENT)
        shared |= {f"{API_SERVER_ETCD_CLIENT.file}.{kind}": data for kind, data in client.items()}
    return shared


def kubelet_files(
    pki: Path, name: str, *addresses: IPv4Address | IPv6Address, serving: bool
) -> dict[str, bytes]:
    """Return a kubelet's first certificates, each with its key in one file, as the kubelet keeps them.

    They are good for this node's name alone. The kubelet rotates them like those that it has asked for.
    """
    client = Leaf("kubelet-client", "ca", f"system:node:{name}", "system:nodes")
    server = replace(client, file="kubelet-server", addresses=addresses, dns_names=(name,), for_client=False)
    leaves = (client, server) if serving else (client,)
    return {f"{leaf.file}.pem": b"".join(issue_unstored(pki, leaf).values()) for leaf in leaves}


def etcd_files(pki: Path, name: str, address: IPv4Address) -> dict[str, bytes]:
    """Return the files for a VM that runs only etcd. It gets no CA's private key."""
    own = issue(pki, etcd_member(name, address))
    named = {f"etcd/{use}.{kind}": data for use in ("server", "peer") for kind, data in own.items()}
    return {"etcd/ca.crt": (pki / "etcd/ca.crt").read_bytes(), **named}


def kubeconfig(pki: Path, name: str, endpoint: str, *, verify_as: str | None = None) -> str:
    """Return the administrator's kubeconfig.

    If the server's certificate does not name `endpoint`, pass a name that it does have as `verify_as`.
    """

    if damaged := faulty(pki, ADMIN) + ([] if key_pairs.in_file(pki / "ca.crt") else [pki / "ca.crt"]):
        raise StorageError(f"{damaged[0]} is gone or damaged", hint="`provisioner deploy` brings it back")
    server = {"server": endpoint, **({"tls-server-name": verify_as} if verify_as else {})}
    return _kubeconfig(pki, name, server, name, issue(pki, ADMIN))


def user_kubeconfig(pki: Path, name: str, endpoint: str, leaf: Leaf, namespace: str | None) -> str:
    """Return a kubeconfig with a new certificate. Its user and its context are named `<leaf.file>@<name>`."""
    user, credentials = f"{leaf.file}@{name}", issue_unstored(pki, leaf)
    return _kubeconfig(pki, name, {"server": endpoint}, user, credentials, namespace)


def _kubeconfig(
    pki: Path,
    name: str,
    server: Mapping[str, str],
    user: str,
    credentials: Mapping[str, bytes],
    namespace: str | None = None,
) -> str:
    def data(content: bytes) -> str:
        return base64.b64encode(content).decode()

    cluster = {**server, "certificate-authority-data": data((pki / "ca.crt").read_bytes())}
    login = {"client-certificate-data": data(credentials["crt"]), "client-key-data": data(credentials["key"])}
    context = {"cluster": name, "user": user, **({"namespace": namespace} if namespace else {})}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": user, "user": login}],
        "contexts": [{"name": user, "context": context}],
        "current-context": user,
    }
    # Everything is quoted, because Go's YAML reads more plain words as numbers or booleans than PyYAML does.
    return yaml.safe_dump(document, sort_keys=False, default_style='"', width=1 << 16)


def private_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = ser.load_pem_private_key(key_pairs.content(path), None)
    except (TypeError, ValueError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise StorageError(f"{path} is gone, or is not a usable key", hint="restore it from a copy")
    return key


def _own_or_new_key(path: Path, public: Path) -> ec.EllipticCurvePrivateKey:
    if not path.exists() and not public.exists():
        _write_new_key(path)
    return private_key(path)


def _write_new_key(path: Path) -> None:
    files.write(path, pem_of(new_key()))


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def pem_of(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(ser.Encoding.PEM, ser.PrivateFormat.TraditionalOpenSSL, ser.NoEncryption())


def _certificate(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    ends: datetime,
    *,
    authority: bool,
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now() - BACKDATE)
        .not_valid_after(ends)
        .add_extension(x509.BasicConstraints(ca=authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
    )


def _signed(pki: Path, leaf: Leaf, key: ec.EllipticCurvePrivateKey) -> bytes:
    ca_key = private_key(pki / f"{leaf.authority}.key")
    issuer = x509.load_pem_x509_certificate((pki / f"{leaf.authority}.crt").read_bytes()).subject
    parts = ((NameOID.ORGANIZATION_NAME, leaf.group), (NameOID.COMMON_NAME, leaf.common_name))
    subject = x509.Name([x509.NameAttribute(kind, value) for kind, value in parts if value])
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH] if leaf.for_client else []
    uses += [ExtendedKeyUsageOID.SERVER_AUTH] if leaf.addresses else []
    builder = (
        _certificate(subject, issuer, key, leaf.ends or now() + leaf.life, authority=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False
        )
    )
    if leaf.addresses:
        names = [*map(x509.DNSName, leaf.dns_names), *map(x509.IPAddress, leaf.addresses)]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    return builder.sign(ca_key, hashes.SHA256()).public_bytes(ser.Encoding.PEM)
