"""All the XML that we send to libvirt, against the files in golden/ and against libvirt's own schemas."""

import io
import shutil
import subprocess
import xml.etree.ElementTree as ET
from dataclasses import replace
from datetime import timedelta
from ipaddress import IPv4Network
from pathlib import Path
from unittest.mock import MagicMock
from uuid import UUID

import libvirt
import pytest

from provisioner.config.values.ranges import span
from provisioner.hypervisor import Hypervisor
from provisioner.plan.model.machines import Machine, Network
from provisioner.plan.model.mounts import Share
from provisioner.plan.model.records import ClusterRecord, Exposure, NodeRecord, Role, Segment, SnapshotPart
from tests.support import golden
from tests.support.plans import NOW
from tests.support.programs import HOSTILE

GOLDEN = Path(__file__).parent / "golden"
CIDR = IPv4Network("10.5.0.0/24")
CLUSTER = ClusterRecord(
    UUID(int=1), "test1", Path("/c/test1"), "ana", NOW, "k8s.internal", CIDR, "kvm", "1.34.3"
)
HOSTS = ("qemu:///system", "qemu+ssh://b.example/system")
BRIDGED = replace(CLUSTER, segment=Segment("br0", CIDR[1], span("10.5.0.100-10.5.0.139")), hosts=HOSTS)
FULL = replace(
    BRIDGED,
    tags=("class", "week-1"),
    expires=NOW + timedelta(days=1),
    exposure=Exposure(CIDR[200], 6443, ((8080, 80),), ingress=True),
    pace="slow",
)
NODE = NodeRecord("cp1", Role.CONTROL_PLANE, 0, "0123456789abcdef", "a", True, 20 << 30, "1.33.4")
VM = Machine(
    *("test1.cp1", UUID(int=2), "kvm", 2, 2 << 30, "provisioner.test1", CIDR[10]),
    *(("/p/cp1.qcow2",), "/p/cp1.iso", CLUSTER, NODE),
)
MACHINES = {
    "kvm": VM,
    "tcg": replace(VM, accel="tcg", code_cache=2 << 30, cluster=replace(CLUSTER, accel="tcg", pace="auto")),
    "builder": replace(VM, name="builder", accel="tcg", cluster=None, node=None),
    "extra-disks": replace(VM, disks=(*VM.disks, "/p/cp1-1.qcow2", "/p/cp1-2.qcow2")),
    "shares": replace(VM, shares=(Share("provisioner-0f", "/home/ana/a <b> & 'c' \"{{ 7*7 }}\""),)),
    "uefi-tpm": replace(VM, firmware="uefi", tpm=True),
    "devices": replace(VM, devices=("0000:01:00.0", "0000:01:00.1", "10000:af:1f.7")),
    "hostile": replace(
        VM,
        disks=("/p/a <b> & 'c' \"{{ 7*7 }}\".qcow2",),
        seed="/p/é <&>.iso",
        cluster=replace(CLUSTER, tags=(HOSTILE,), folder=Path("/é <&>"), owner='a"b'),
    ),
}
NAMES = {CIDR[2]: "api.test1.k8s.internal", CIDR[10]: "cp1.test1.k8s.internal"}
NETWORK = Network("provisioner.test1", CLUSTER.uuid, CIDR, CLUSTER)
NETWORKS = {
    "nat": (NETWORK, NAMES),
    "builder": (Network("builder", UUID(int=3), IPv4Network("10.6.0.0/25")), {}),
    "bridged": (replace(NETWORK, cluster=BRIDGED, here=HOSTS[1]), {}),
}
# libvirt takes any XML as metadata.
WITH_A_SCHEMA = sorted(path for path in GOLDEN.glob("*.xml") if path.stem != "metadata")
# The virsh command that validates each kind of document, with `test` as the test driver's own VM.
VALIDATORS = {
    "domain": ["define"],
    "network": ["net-define"],
    "pool": ["pool-define"],
    "volume": ["vol-create", "default-pool"],
    "domainsnapshot": ["snapshot-create", "test"],
}


@pytest.fixture
def connection(monkeypatch):
    """Stands in for libvirt, which would give back only its own rewriting of the XML that it was sent."""
    recorder = MagicMock()
    monkeypatch.setattr(libvirt, "open", lambda _: recorder)
    return recorder


@pytest.fixture
def hypervisor(connection):
    return Hypervisor("test:///default")


def check(name, call, position=0):
    golden.check(GOLDEN / f"{name}.xml", call.call_args.args[position] + "\n")


@pytest.mark.parametrize("name", MACHINES)
def test_a_domain(hypervisor, connection, name):
    hypervisor.domains.define(MACHINES[name])
    check(f"domain-{name}", connection.defineXML)


def test_the_domain_that_is_a_lock(hypervisor, connection):
    connection.createXML.return_value.UUIDString.return_value = str(VM.uuid)
    hypervisor.domains.try_lock("provisioner-lock", "boot pid:[1] 42")
    check("domain-lock", connection.createXML)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network(hypervisor, connection, name):
    hypervisor.networks.define(*NETWORKS[name])
    check(f"network-{name}", connection.networkDefineXML)


def test_a_dns_name_added_to_a_network(hypervisor, connection):
    network = connection.networkLookupByUUIDString()
    network.XMLDesc.return_value = "<network/>"
    hypervisor.networks.set_hosts(NETWORK.uuid, {CIDR[20]: "worker1.test1.k8s.internal"})
    check("dns-host", network.update, 3)


def test_a_pool(hypervisor, connection):
    connection.storagePoolLookupByUUIDString.return_value = None
    hypervisor.storage.ensure("provisioner.test1", UUID(int=4), Path("/images/a <b> & c/test1"))
    check("pool", connection.storagePoolDefineXML)


def test_volumes(hypervisor, connection):
    pool, create = hypervisor.storage.find(UUID(int=4)), connection.storagePoolLookupByUUIDString().createXML
    pool.create_disk("cp1.qcow2", 20 << 30, "/images/a <b> & c/node.qcow2")
    check("volume-overlay", create)
    pool.create_disk("cp1-1.qcow2", 1 << 30)
    check("volume-empty", create)
    pool.upload("cp1.iso", io.BytesIO(), 0)
    check("volume-upload", create)


def test_a_snapshot(hypervisor, connection):
    hypervisor.snapshots.create(VM.uuid, SnapshotPart("clean", "0f", NOW, ("cp1", "worker1"), True))
    check("snapshot", connection.lookupByUUIDString().snapshotCreateXML)


def test_a_hot_plugged_disk(hypervisor, connection):
    domain = connection.lookupByUUIDString()
    domain.XMLDesc.return_value = "<domain/>"
    hypervisor.hotplug.attach(VM.uuid, "/images/a <b> & c/node.qcow2")
    check("hotplug-disk", domain.attachDeviceFlags)


def test_metadata_with_every_field(hypervisor, connection):
    domain = connection.lookupByUUIDString()
    domain.isActive.return_value = 1
    hypervisor.domains.set_records(VM.uuid, FULL, NODE)
    check("metadata", domain.setMetadata, 1)


def whole_document(path):
    """libvirt has schemas only for whole documents, so a fragment is put into one."""
    text = path.read_text()
    frames = {"disk": ("domain-kvm", "</devices>"), "host": ("network-nat", "</dns>")}
    if frame := frames.get(ET.fromstring(text).tag):
        return (GOLDEN / f"{frame[0]}.xml").read_text().replace(frame[1], text + frame[1])
    return text


@pytest.mark.skipif(not shutil.which("virsh"), reason="needs libvirt's tools")
@pytest.mark.parametrize("path", WITH_A_SCHEMA, ids=lambda path: path.stem)
def test_libvirts_schema_accepts_it(path, tmp_path):
    document = whole_document(path)
    (tmp_path / "x.xml").write_text(document)
    validator = VALIDATORS[ET.fromstring(document).tag]
    command = ["virsh", "-c", "test:///default", *validator, tmp_path / "x.xml", "--validate"]
    done = subprocess.run(command, capture_output=True, text=True)
    # libvirt checks the schema first. Afterwards the test driver says that it has no x86-64 guests, and
    # some releases stumble over their own validation flag when they parse a volume.
    later_errors = ("could not find capabilities", "in function virStorageVolDefParseXML")
    assert done.returncode == 0 or any(error in done.stderr for error in later_errors), done.stderr
