"""The keys that say how guests reach registries: `registry_mirrors`, `proxy` and `trusted_cas`."""

from __future__ import annotations

import re
import ssl
from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from provisioner.config.model import fields
from provisioner.config.model.section import Sparse, setting
from provisioner.config.values import urls
from provisioner.config.values.scalars import each, local_path, mapping, text, unique, word
from provisioner.config.yaml.faults import Faults, printable
from provisioner.config.yaml.syntax import decode

MAX_CA_BYTES = 1 << 20
# The spec keeps their text, and must still fit in a cluster file. A system's whole bundle takes half of this.
MAX_TRUSTED_BYTES = 512 << 10
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def _ca_certificates(value: object) -> str:
    return _certificates_in(_text_or_file(value))


def _text_or_file(value: object) -> str:
    """Take PEM text, or read it from a file. The spec keeps the text, so the file may go away."""
    content = text(value)
    if "-----BEGIN" not in content:
        path = local_path(value)
        try:
            if not path.is_file() or path.stat().st_size > MAX_CA_BYTES:
                raise ValueError(f"there is no certificate file at {printable(str(path))}")
            content = decode(path.read_bytes())
        except OSError as error:
            raise ValueError(f"cannot be read: {error.strerror}") from None
    return content


def _certificates_in(content: str) -> str:
    found = "".join(f"{pem}\n" for pem in _CERTIFICATE.findall(content.replace("\r", "")))
    if "-----BEGIN" not in content:
        raise ValueError("must hold whole certificates in PEM form; `openssl x509 -inform der` converts DER")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found or "none")
    except (ssl.SSLError, TypeError):
        raise ValueError("must hold whole certificates in PEM form") from None
    return found


def certificates(value: object) -> tuple[str, ...]:
    """Return each certificate of these files or texts once, in the form that every trust store reads."""
    found = unique(tuple(pem for bundle in each(value, _whole_bundle) for pem in bundle))
    if sum(map(len, found)) > MAX_TRUSTED_BYTES:
        raise ValueError(f"must be at most {MAX_TRUSTED_BYTES >> 10} KiB of certificates")
    return found


def _whole_bundle(value: object) -> list[str]:
    content = _text_or_file(value)
    found = _CERTIFICATE.findall(_certificates_in(content))
    if len(found) != content.count("-----BEGIN CERTIFICATE"):
        raise ValueError("has a certificate that is cut short")
    return [ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(pem)) for pem in found]


class RegistryMirror(Sparse):
    """A registry to ask before the one that an image names."""

    example = "url: https://mirror.example.com"

    url: Annotated[str, BeforeValidator(lambda value: urls.has_no_login(urls.url_for_nodes(value)))] = Field(
        description="With a path, such as /v2/project, that is the root of the registry's API."
    )
    ca: Annotated[str, BeforeValidator(_ca_certificates)] | None = setting(None, "A PEM file, or its text.")
    username: fields.FreeText | None = setting(None, "The login's name.")
    password: fields.FreeText | None = Field(None, description="The login's password or token.", repr=False)


def mirrors(value: object) -> dict[str, RegistryMirror]:
    faults, parsed = Faults(), {}
    for key, given in mapping(value, "docker.io: https://mirror.example.com").items():
        with faults.at(str(key)):
            if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*(:[0-9]{1,5})?", name := word(key)):
                raise ValueError("the key must be a registry as images name it, such as docker.io")
            if not isinstance(given, Mapping | RegistryMirror):
                given = {"url": urls.has_no_login(urls.url_for_nodes(given))}
            parsed[name] = mirror = RegistryMirror.of(given)
            if (mirror.username is None) != (mirror.password is None):
                raise ValueError("needs both username and password, or neither")
    faults.raise_any()
    return parsed


def _no_proxy_entry(value: object) -> str:
    if not re.fullmatch(r"[a-z0-9*._:/\[\]-]+", typed := word(value)):
        raise ValueError("must be a host name, a .domain, an address or a range")
    return typed


_ProxyUrl = Annotated[str, BeforeValidator(urls.url_for_nodes)]


class Proxy(Sparse):
    """The proxy through which the nodes pull images, and the builder of their image downloads."""

    example = "https: http://proxy.example.com:3128"

    http: _ProxyUrl | None = Field(None, description="For http registries.", repr=False)
    https: _ProxyUrl | None = Field(None, description="For https registries.", repr=False)
    no_proxy: Annotated[
        tuple[str, ...],
        BeforeValidator(lambda value: each(value, _no_proxy_entry, commas=True)),
        fields.list_of({"type": "string"}),
    ] = setting([], "What to reach directly, beside the cluster's own ranges and names.")
