"""libvirt networks, and the DNS names that the NAT ones serve."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from uuid import UUID

import libvirt

from provisioner.errors import HypervisorError
from provisioner.hypervisor import metadata
from provisioner.hypervisor.calls import calling, render, unless_gone
from provisioner.plan.model import names
from provisioner.plan.model.ipv6 import DEFAULT_LIKE_PREFIX
from provisioner.plan.model.machines import Network
from provisioner.plan.model.seen import SeenNetwork
from provisioner.plan.network.addresses import Addresses

Hosts = Mapping[IPv4Address | IPv6Address, str]


def network_xml(network: Network, hosts: Hosts) -> str:
    if network.cluster and network.cluster.segment:
        return render(
            "bridged-network", network=network, metadata=metadata.to_xml(network.cluster, here=network.here)
        )
    return render(
        "network",
        network=network,
        addresses=Addresses(network.cidr),
        bridge=names.bridge(network.cidr),
        gateway_mac=names.mac(Addresses(network.cidr).gateway),
        metadata=network.cluster and metadata.to_xml(network.cluster),
        hosts=hosts,
        ipv6=network.cluster and network.cluster.ipv6,
    )


class Networks:
    def __init__(self, connection: libvirt.virConnect) -> None:
        self._connection = connection

    def all(self) -> tuple[SeenNetwork, ...]:
        with calling("list networks"):
            seen = (unless_gone(_describe, network) for network in self._connection.listAllNetworks())
            return tuple(network for network in seen if network)

    def define(self, network: Network, hosts: Hosts) -> None:
        """If the network runs, only its stored definition changes. That is the one we read records from."""
        with calling(f"define the network {network.name}"):
            self._connection.networkDefineXML(network_xml(network, hosts))

    def create_transient(self, network: Network) -> None:
        with _starting(f"create the network {network.name}"):
            self._connection.networkCreateXML(network_xml(network, {}))

    def start(self, uuid: UUID) -> bool:
        """Return False if the network was running already."""
        with _starting("start the cluster's network"):
            network = self._connection.networkLookupByUUIDString(str(uuid))
            if network.isActive():
                return False
            network.create()
            return True

    def has_local_apps_zone(self, uuid: UUID) -> bool:
        """Whether dnsmasq answers every type of query under `apps`, as the network runs or would start."""
        with calling("read the cluster's network"):
            root = ET.fromstring(self._connection.networkLookupByUUIDString(str(uuid)).XMLDesc())
        options = root.iterfind("{*}options/{*}option")
        return any(option.get("value", "").startswith("local=/apps.") for option in options)

    def is_in_use(self, uuid: UUID) -> bool:
        """Whether any VM is attached to the network, be it the cluster's or not."""
        with calling("list the network's ports"):
            network = self._connection.networkLookupByUUIDString(str(uuid))
            return bool(network.isActive() and network.listAllPorts())

    def set_autostart(self, uuid: UUID, wanted: bool) -> bool:
        """Return whether that changed anything."""
        with calling("set the network's autostart"):
            network = self._connection.networkLookupByUUIDString(str(uuid))
            if bool(network.autostart()) == wanted:
                return False
            network.setAutostart(wanted)
            return True

    def set_hosts(self, uuid: UUID, hosts: Hosts) -> bool:
        """Make these the network's DNS names, both in its stored definition and while it runs."""
        changed = False
        with calling("update the network's DNS names"):
            network = self._connection.networkLookupByUUIDString(str(uuid))
            views = [(libvirt.VIR_NETWORK_XML_INACTIVE, libvirt.VIR_NETWORK_UPDATE_AFFECT_CONFIG)]
            if network.isActive():
                views.append((0, libvirt.VIR_NETWORK_UPDATE_AFFECT_LIVE))
            wanted = set(hosts.items())
            for view, affect in views:
                entries = ET.fromstring(network.XMLDesc(view)).iterfind("dns/host")
                present = {
                    (ip_address(entry.attrib["ip"]), entry.findtext("hostname", "")) for entry in entries
                }
                for command, pairs in (
                    # With its name, an entry would also match the one for the name's other family.
                    (libvirt.VIR_NETWORK_UPDATE_COMMAND_DELETE, {(old, "") for old, _ in present - wanted}),
                    (libvirt.VIR_NETWORK_UPDATE_COMMAND_ADD_LAST, wanted - present),
                ):
                    for address, name in sorted(pairs, key=lambda pair: int(pair[0])):
                        entry = render("dns-host", address=address, name=name)
                        network.update(command, libvirt.VIR_NETWORK_SECTION_DNS_HOST, -1, entry, affect)
                        changed = True
        return changed

    def stop(self, uuid: UUID) -> None:
        with calling("stop the network"):
            network = unless_gone(self._connection.networkLookupByUUIDString, str(uuid))
            if network and network.isActive():
                network.destroy()

    def remove(self, uuid: UUID) -> None:
        self.stop(uuid)
        with calling("remove the network"):
            if network := unless_gone(self._connection.networkLookupByUUIDString, str(uuid)):
                network.undefine()


@contextmanager
def _starting(action: str) -> Iterator[None]:
    try:
        with calling(action):
            yield
    except HypervisorError as error:
        if "failed to create listening socket" in error.cause:
            error.hint = (
                "another DNS server takes port 53 of each new address, as `sudo ss -ltnp sport :53` shows; "
                f"keep it off the interfaces {names.BRIDGE_PREFIX}*, with dnsmasq's `interface` or "
                "BIND's `listen-on`"
            )
        raise


def _stored_xml(network: libvirt.virNetwork) -> str:
    try:
        return str(network.XMLDesc(libvirt.VIR_NETWORK_XML_INACTIVE))
    except libvirt.libvirtError as error:
        # Some of libvirt's drivers keep a single definition, and reject the flag.
        if error.get_error_code() != libvirt.VIR_ERR_INVALID_ARG:
            raise
        return str(network.XMLDesc())


def _describe(network: libvirt.virNetwork) -> SeenNetwork:
    root = ET.fromstring(_stored_xml(network))
    uuid = UUID(root.findtext("uuid"))
    cluster, _ = metadata.from_xml(root)
    bridge = root.find("bridge")
    entries = [*root.iterfind("ip"), *root.iterfind("route")]
    return SeenNetwork(
        name=root.findtext("name", ""),
        uuid=uuid,
        bridge=None if bridge is None else bridge.get("name"),
        ranges=tuple(cidr for entry in entries if (cidr := _range(entry))),
        active=bool(network.isActive()),
        cluster=cluster if cluster and cluster.uuid == uuid else None,
        here=metadata.here(root),
        autostart=bool(network.autostart()),
        ranges6=tuple(cidr6 for entry in entries if (cidr6 := _range6(entry))),
    )


def _range(entry: ET.Element) -> IPv4Network | None:
    """The range that an <ip> or <route> element claims. None for IPv6 and for a default route."""
    address = entry.get("address", "")
    if "." not in address or ":" in address:
        return None
    first = int(address.partition(".")[0])
    # With neither a prefix nor a netmask, libvirt goes by the address's class: A, B or C.
    classful = 8 if first < 128 else 16 if first < 192 else 24
    cidr = IPv4Network(f"{address}/{entry.get('prefix') or entry.get('netmask') or classful}", strict=False)
    return cidr if cidr.prefixlen > 1 and first else None


def _range6(entry: ET.Element) -> IPv6Network | None:
    """The same for IPv6. An address without a prefix has a /64."""
    if ":" not in (address := entry.get("address", "")):
        return None
    cidr = IPv6Network(f"{address}/{entry.get('prefix') or 64}", strict=False)
    return cidr if cidr.prefixlen > DEFAULT_LIKE_PREFIX and int(cidr.network_address) else None
