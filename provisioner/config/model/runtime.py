"""The keys that tell the nodes' containerd where to pull from: `registry_mirrors` and `proxy`."""

from __future__ import annotations

import re
import ssl
from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from provisioner.config.model import fields
from provisioner.config.model.section import Sparse, setting
from provisioner.config.values import urls
from provisioner.config.values.scalars import each, local_path, mapping, text, word
from provisioner.config.yaml.faults import Faults, printable

MAX_CA_BYTES = 1 << 20
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def _ca_certificates(value: object) -> str:
    """Read PEM certificates from text or from a file. The spec keeps the text, so the file may go away."""
    content = text(value)
    if "-----BEGIN" not in content:
        path = local_path(value)
        try:
            if not path.is_file() or path.stat().st_size > MAX_CA_BYTES:
                raise ValueError(f"there is no certificate file at {printable(str(path))}")
            content = path.read_text(errors="replace")
        except OSError as error:
            raise ValueError(f"cannot be read: {error.strerror}") from None
    found = "".join(f"{pem}\n" for pem in _CERTIFICATE.findall(content.replace("\r", "")))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found or "none")
    except (ssl.SSLError, TypeError):
        raise ValueError("must hold whole certificates in PEM form") from None
    return found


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
    """The proxy through which the nodes pull images."""

    example = "https: http://proxy.example.com:3128"

    http: _ProxyUrl | None = Field(None, description="For http registries.", repr=False)
    https: _ProxyUrl | None = Field(None, description="For https registries.", repr=False)
    no_proxy: Annotated[
        tuple[str, ...],
        BeforeValidator(lambda value: each(value, _no_proxy_entry, commas=True)),
        fields.list_of({"type": "string"}),
    ] = setting([], "What to reach directly, beside the cluster's own ranges and names.")
