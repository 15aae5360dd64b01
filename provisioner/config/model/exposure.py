"""The keys by which other machines reach a cluster: `network.bridge` and `expose`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from provisioner.config.model import fields
from provisioner.config.model.section import Section, Sparse, setting
from provisioner.config.values.ranges import address, address_range
from provisioner.config.values.scalars import each, integer, mapping, text
from provisioner.config.yaml.faults import Fault, Faults

MAX_PORTS = 64


def _interface(value: object) -> str:
    name = text(value).strip()
    if not re.fullmatch(r"\w[\w.-]{0,14}", name, re.ASCII):
        raise ValueError("must be an interface's name: at most 15 letters, digits, '_', '-' and '.'")
    return name


_subnet = partial(address_range, widest=8, narrowest=29, example="192.168.1.0/24")


class Bridge(Sparse):
    """A bridge that the host has, and the cluster's share of the network behind it."""

    example = "name: br0, cidr: 192.168.1.0/24, gateway: 192.168.1.1, range: 192.168.1.100-192.168.1.139"

    name: Annotated[str, BeforeValidator(_interface)] = Field(description="The bridge.")
    cidr: Annotated[IPv4Network, BeforeValidator(_subnet), WithJsonSchema({"type": "string"})] = Field(
        description="The subnet behind it."
    )
    gateway: fields.Address = Field(description="The subnet's router.")
    range: fields.AddressSpan = Field(description="FIRST-LAST: addresses that nothing else uses.")
    dns: Annotated[
        tuple[IPv4Address, ...],
        BeforeValidator(lambda value: each(value, address, commas=True)),
        fields.list_of({"type": "string"}),
    ] = setting([], "The nodes' name servers; the gateway if there is none.")

    def faults(self) -> Iterator[Fault]:
        def is_usable(one: IPv4Address) -> bool:
            return self.cidr.network_address < one < self.cidr.broadcast_address

        if not is_usable(self.gateway):
            yield Fault(("gateway",), f"is not a host's address in {self.cidr}")
        if not (is_usable(self.range.first) and is_usable(self.range.last)):
            yield Fault(("range",), f"must lie within the hosts' addresses of {self.cidr}")
        elif self.gateway in self.range:
            yield Fault(("range",), f"holds the gateway, {self.gateway}")


def _ports(value: object) -> dict[int, int]:
    faults, parsed = Faults(), dict[int, int]()
    for outer, inner in mapping(value, "8080: 80").items():
        with faults.at(str(outer)):
            if (port := integer(outer, 1, 65535)) in parsed:
                raise ValueError("repeats a port")
            parsed[port] = integer(inner, 1, 65535)
    faults.raise_any()
    if len(parsed) > MAX_PORTS:
        raise ValueError(f"lists more than {MAX_PORTS} ports")
    return parsed


def _one_address(value: object) -> IPv4Address:
    found = address(value)
    if found.is_unspecified or found.is_multicast:
        raise ValueError("must be one of the host's own addresses, as it goes into the API's certificate")
    return found


class Expose(Section):
    """Ports on one of the host's addresses that lead into the cluster."""

    example = "address: 192.168.1.10"

    address: Annotated[IPv4Address, BeforeValidator(_one_address)] = setting(
        "127.0.0.1", "The host's address to listen on."
    )
    api: fields.PortOrAuto = setting("auto", "The API's port there. auto: a free one, which is then kept.")
    ports: Annotated[
        Mapping[int, int],
        BeforeValidator(_ports),
        WithJsonSchema({"type": "object", "additionalProperties": {"type": "integer"}}),
    ] = setting({}, "For each port of the host, the cluster's port.")
