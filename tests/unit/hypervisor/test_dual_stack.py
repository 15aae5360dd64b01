"""A dual-stack network in libvirt's test driver, which parses and edits definitions as a real one does."""

import re
from contextlib import closing
from ipaddress import IPv6Network
from pathlib import Path

import libvirt
import pytest

from provisioner.cluster import networks
from provisioner.cluster.remote.vms import vms_of
from provisioner.hypervisor.networks import Networks, network_xml
from tests.support import golden
from tests.support.plans import plan

GOLDEN = Path(__file__).with_name("golden")
PLAN = plan(workers=1, network={"ip_family": "dual", "cidr": "10.5.0.0/24", "cidr6": "fd00:1::/64"})
RECORD, VMS = PLAN.record, vms_of(PLAN.nodes)


@pytest.fixture
def connection(tmp_path):
    (tmp_path / "host.xml").write_text("<node/>")
    with closing(libvirt.open(f"test://{tmp_path}/host.xml")) as opened:
        yield opened


def test_the_definition():
    text = network_xml(networks.definition(RECORD), networks.host_names(RECORD, VMS))
    golden.check(GOLDEN / "network-dual.xml", text + "\n")


def test_the_record_and_the_ranges_are_read_back(connection):
    connection.networkDefineXML(
        "<network><name>theirs</name><bridge name='virbr9'/>"
        "<ip family='ipv6' address='fd00:9::1' prefix='64'/>"
        "<route family='ipv6' address='fd00:a::' prefix='48' gateway='fd00:9::2'/>"
        "<route family='ipv6' address='::' prefix='0' gateway='fd00:9::2'/></network>"
    )
    Networks(connection).define(networks.definition(RECORD), {})
    ours, theirs = sorted(Networks(connection).all(), key=lambda network: network.name)
    assert (ours.cluster, ours.ranges, ours.ranges6) == (RECORD, (RECORD.cidr,), (RECORD.ipv6.cidr,))
    assert theirs.ranges6 == (IPv6Network("fd00:9::/64"), IPv6Network("fd00:a::/48"))


def test_a_name_with_two_addresses_is_added_and_removed(connection, monkeypatch):
    # The test driver has one definition of a network, and rejects the flag that asks for the stored one.
    monkeypatch.setattr(libvirt, "VIR_NETWORK_XML_INACTIVE", 0)
    ours = Networks(connection)
    ours.define(networks.definition(RECORD), networks.host_names(RECORD, VMS[:1]))

    def addresses_after(vms):
        assert ours.set_hosts(RECORD.uuid, networks.host_names(RECORD, vms))
        assert not ours.set_hosts(RECORD.uuid, networks.host_names(RECORD, vms))
        return set(re.findall(r"<host ip='(.+?)'", connection.listAllNetworks()[0].XMLDesc()))

    first = {"10.5.0.2", "fd00:1::2", "10.5.0.10", "fd00:1::10"}
    assert addresses_after(VMS) == first | {"10.5.0.11", "fd00:1::11"}
    assert addresses_after(VMS[:1]) == first
