"""The cloud-init seed: a VM's name, address, routes, user and host key."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import Path
from typing import BinaryIO

import pycdlib

from provisioner.plan.model import names
from provisioner.plan.network.addresses import Addresses, pod_subnet

Routes = dict[IPv4Network | IPv6Network, IPv4Address | IPv6Address]

INTERFACE = "eth0"
_MODULES = ("growpart", "resizefs", "set_hostname", "update_etc_hosts", "users_groups", "ssh")


@dataclass(frozen=True)
class Seed:
    instance: str
    hostname: str
    fqdn: str
    address: IPv4Address
    network: Addresses
    user: str
    authorized_keys: Sequence[str]
    host_key_public: str
    host_key_private: str = field(repr=False)
    routes: Routes = field(default_factory=dict)
    name_servers: Sequence[IPv4Address] = ()
    baked: bool = False
    boot_command: str | None = None
    address6: IPv6Address | None = None

    def documents(self) -> dict[str, str]:
        """Return cloud-init's files. They are JSON, so that YAML cannot take a name for a number."""
        return {
            "meta-data": _json({"instance-id": self.instance, "local-hostname": self.hostname}),
            "user-data": "#cloud-config\n" + _json(self._user_data()),
            "network-config": _json(self._network()),
        }

    def _user_data(self) -> dict[str, object]:
        user = {
            "name": self.user,
            # A group of the user's name may exist already, as `admin` does on Ubuntu.
            "primary_group": "users",
            "no_user_group": True,
            "shell": "/bin/bash",
            "lock_passwd": True,
            "sudo": "ALL=(ALL) NOPASSWD:ALL",
            "ssh_authorized_keys": list(self.authorized_keys),
        }
        # The later stages set up package sources and the locale, as they did when the image was baked.
        later: dict[str, object] = {"cloud_config_modules": [], "cloud_final_modules": []}
        modules = ("bootcmd", *_MODULES) if self.boot_command else _MODULES
        return {
            **(later if self.baked else {}),
            **({"bootcmd": [self.boot_command]} if self.boot_command else {}),
            # These run on every boot, because a VM may die when only half of their work is on its disk.
            "cloud_init_modules": [[module, "always"] for module in modules],
            "updates": {"network": {"when": ["boot"]}},
            "hostname": self.hostname,
            "fqdn": self.fqdn,
            "prefer_fqdn_over_hostname": False,
            "manage_etc_hosts": "localhost",
            "users": [user],
            "disable_root": self.user != "root",
            "ssh_keys": {"ed25519_private": self.host_key_private, "ed25519_public": self.host_key_public},
        }

    def _network(self) -> dict[str, object]:
        gateway = self.network.gateway
        routes: Routes = {IPv4Network("0.0.0.0/0"): gateway, **self.routes}
        addresses = [f"{self.address}/{self.network.cidr.prefixlen}"]
        if ipv6 := self.network.ipv6:
            addresses.append(f"{self.address6}/{ipv6.cidr.prefixlen}")
            routes[IPv6Network("::/0")] = ipv6.gateway
        interface = {
            "match": {"macaddress": names.mac(self.address)},
            "set-name": INTERFACE,
            "addresses": addresses,
            "nameservers": {"addresses": [str(server) for server in self.name_servers or [gateway]]},
            "routes": [{"to": str(to), "via": str(via)} for to, via in routes.items()],
            # libvirt's advertisements would add a further address, and a default route that runs out.
            **({"accept-ra": False} if ipv6 else {}),
        }
        return {"version": 2, "ethernets": {INTERFACE: interface}}


def pod_routes(network: Addresses, pods: IPv4Network, own_slot: int) -> Routes:
    """A route to every other slot's pods, so that no node need be touched when another is added."""
    slots = [slot for slot in range(network.slots(pods)) if slot != own_slot]
    routes: Routes = {pod_subnet(pods, slot): network.node(slot) for slot in slots}
    if ipv6 := network.ipv6:
        routes |= {ipv6.pod_subnet(slot): ipv6.node(slot) for slot in slots}
    return routes


def write_iso(seed: Seed, output: BinaryIO, payload: Mapping[str, Path] | None = None) -> int:
    """Write the NoCloud disk, with `payload` beside cloud-init's files, and rewind. Returns its size."""
    iso = pycdlib.PyCdlib()
    iso.new(interchange_level=3, rock_ridge="1.09", vol_ident="cidata")
    with ExitStack() as stack:
        sources: dict[str, BinaryIO] = {n: io.BytesIO(text.encode()) for n, text in seed.documents().items()}
        sources |= {name: stack.enter_context(path.open("rb")) for name, path in (payload or {}).items()}
        for number, (name, source) in enumerate(sources.items()):
            iso.add_fp(source, source.seek(0, io.SEEK_END), f"/F{number}.;1", rr_name=name)
        iso.write_fp(output, blocksize=1 << 20)
    iso.close()
    size = output.seek(0, io.SEEK_END)
    output.seek(0)
    return size


def host_key_in(image: bytes) -> str | None:
    """The private host key on a seed disk, unless that is damaged."""
    iso, user_data = pycdlib.PyCdlib(), io.BytesIO()
    try:
        iso.open_fp(io.BytesIO(image))
        iso.get_file_from_iso_fp(user_data, rr_path="/user-data")
        return str(json.loads(user_data.getvalue().partition(b"\n")[2])["ssh_keys"]["ed25519_private"])
    except (pycdlib.pycdlibexception.PyCdlibException, KeyError, ValueError):
        return None


def _json(document: object) -> str:
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"
