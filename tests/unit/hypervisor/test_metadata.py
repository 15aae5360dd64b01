"""Records, written to libvirt's metadata and read back."""

import xml.etree.ElementTree as ET
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from ipaddress import IPv4Network
from pathlib import Path
from uuid import UUID

import pytest

from provisioner.hypervisor import Hypervisor, metadata
from provisioner.plan.model.machines import Network
from provisioner.plan.model.records import ClusterRecord, NodeRecord, Role
from tests.support.plans import NOW
from tests.support.programs import HOSTILE

FORMAT_1 = """
<domain><metadata>
  <p:cluster xmlns:p="urn:kvm-cluster-provisioner" version="1" uuid="00000000-0000-0000-0000-000000000001"
      name="test1" folder="/c/test1" owner="ana" created="2030-01-01T00:00:00+00:00" domain="k8s.internal"
      cidr="10.5.0.0/24" accel="kvm" kubernetes="1.34.3" pool="provisioner.test1"
      expires="2030-01-02T00:00:00+00:00">
    <p:tag name="class"/>
    <p:node name="cp1" role="control-plane" slot="0" image="0123456789abcdef" provisioned="yes" zone="a"
        disk="1024" kubernetes="1.33.4"/>
  </p:cluster>
</metadata></domain>
"""
CIDR = IPv4Network("10.5.0.0/24")
CLUSTER = ClusterRecord(
    *(UUID(int=1), "test1", Path("/c/test1"), "ana", NOW, "k8s.internal", CIDR, "kvm", "1.34.3"),
    *(("class",), NOW + timedelta(days=1)),
)
NODE = NodeRecord("cp1", Role.CONTROL_PLANE, 0, "0123456789abcdef", "a", True, 1024, "1.33.4")


def test_format_1_is_read():
    assert metadata.from_xml(ET.fromstring(FORMAT_1)) == (CLUSTER, NODE)


@pytest.mark.parametrize(
    "damage", [('version="1"', 'version="2"'), ('slot="0"', 'slot="x"'), ("owner=", "other=")]
)
def test_what_cannot_be_read_is_a_strangers(damage):
    assert metadata.from_xml(ET.fromstring(FORMAT_1.replace(*damage))) == (None, None)


def test_free_text_comes_back_from_libvirt():
    record = replace(CLUSTER, tags=(HOSTILE,), folder=Path("/é <&>"))
    with closing(Hypervisor("test:///default")) as hypervisor:
        hypervisor.networks.define(Network("text", record.uuid, CIDR, record), {})
        try:
            assert hypervisor.survey().cluster("test1").record == record
        finally:
            hypervisor.networks.remove(record.uuid)


@pytest.mark.parametrize(
    ("accel", "pace", "written"),
    [("kvm", "normal", None), ("kvm", "slow", "slow"), ("tcg", "normal", "normal"), ("tcg", "slow", None)],
)
def test_the_pace_is_written_only_where_auto_would_give_another(accel, pace, written):
    record = replace(CLUSTER, accel=accel, pace=pace)
    root = ET.fromstring(f"<network><metadata>{metadata.to_xml(record)}</metadata></network>")
    assert root.find("metadata/*").get("pace") == written
    assert metadata.from_xml(root) == (record, None)


@pytest.mark.parametrize(("accel", "pace"), [("kvm", "normal"), ("tcg", "slow")])
def test_a_record_without_a_pace_has_autos(accel, pace):
    stored, _ = metadata.from_xml(ET.fromstring(FORMAT_1.replace('"kvm"', f'"{accel}"')))
    built = ClusterRecord(UUID(int=1), "test1", Path("/c"), "ana", NOW, "k8s.internal", CIDR, accel, "1.34.3")
    assert (stored.pace, built.pace) == (pace, pace)
