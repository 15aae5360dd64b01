"""PCI passthrough against libvirt's test driver, which plays a host with a GPU."""

import xml.etree.ElementTree as ET
from contextlib import closing
from dataclasses import replace
from unittest.mock import MagicMock

import libvirt
import pytest

import provisioner
from provisioner.host import facts, pci_use
from provisioner.hypervisor import Hypervisor
from provisioner.hypervisor.domains import domain_xml
from provisioner.hypervisor.hardware import pci
from provisioner.plan.model import names
from provisioner.plan.model.hardware import PciDevice
from provisioner.session import hardware
from tests.support.plans import spec
from tests.unit.hypervisor.test_xml import CLUSTER, VM

GPU, AUDIO, NIC, CONSOLE, CROWDED = (
    f"0000:{n}" for n in ("1a:00.0", "1a:00.1", "02:00.0", "00:02.0", "03:00.0")
)


def device(address, pci_class, group, driver="vfio-pci", more=""):
    domain, bus, slot, function = (int(part, 16) for part in address.replace(".", ":").split(":"))
    member = f"<address domain='{domain}' bus='{bus}' slot='{slot}' function='{function}'/>"
    return f"""<device><name>pci_{address.replace(":", "_").replace(".", "_")}</name>
      <driver><name>{driver}</name></driver>
      <capability type='pci'><class>{pci_class}</class>
        <domain>{domain}</domain><bus>{bus}</bus><slot>{slot}</slot><function>{function}</function>
        <product id='0x2204'>{"GA102" if address == GPU else ""}</product><vendor id='0x10de'/>{more}
        <iommuGroup number='{group}'>{member}</iommuGroup>
      </capability></device>"""


FUNCTIONS = (
    "<capability type='virt_functions'><address domain='0' bus='2' slot='16' function='0'/></capability>"
)
OTHERS = f"""<domain type='test'><name>router</name><memory>1024</memory><os><type>hvm</type></os><devices>
  <interface type='hostdev'><source><address type='pci' bus='2' slot='0' function='0'/></source></interface>
</devices></domain>
{device(GPU, "0x030000", 1)}{device(AUDIO, "0x040300", 1, "snd_hda_intel")}
{device("0000:00:01.0", "0x060400", 1, "pcieport", "<capability type='pci-bridge'/>")}
{device(NIC, "0x020000", 2, "igb", FUNCTIONS)}{device(CROWDED, "0x030200", 2)}
{device(CONSOLE, "0x030000", 3, "i915")}"""


@pytest.fixture
def uri(tmp_path, monkeypatch):
    monkeypatch.setattr(pci_use, "uses", lambda _: {CONSOLE: "its console"})
    (tmp_path / "host.xml").write_text(f"<node><memory>16777216</memory>{OTHERS}</node>")
    return f"test://{tmp_path}/host.xml"


@pytest.fixture
def hypervisor(uri):
    with closing(Hypervisor(uri)) as opened:
        yield opened


def define(hypervisor, machine):
    """The test driver has only i686 guests of its own type."""
    root = ET.fromstring(domain_xml(machine))
    root.set("type", "test")
    root.find("os/type").attrib.clear()
    xml = ET.tostring(root, encoding="unicode")
    return hypervisor._connection.defineXMLFlags(xml, libvirt.VIR_DOMAIN_DEFINE_VALIDATE)


def test_the_hosts_devices_are_read_from_libvirt(hypervisor):
    found = hypervisor.inventory.devices()
    assert replace(found[GPU], driver=None) == PciDevice(GPU, "GA102", 1, is_gpu=True)
    assert replace(found[AUDIO], driver=None) == PciDevice(AUDIO, "10de:2204", 1)
    assert (found["0000:00:01.0"].is_bridge, found[NIC].host_use) == (True, "its virtual functions")


@pytest.mark.parametrize(
    ("driver", "uses", "is_used"),
    [("i915", {GPU: "its console"}, True), ("vfio-pci", {GPU: "its console"}, False), ("i915", None, True)],
)
def test_only_a_device_that_is_bound_to_vfio_is_surely_free(monkeypatch, driver, uses, is_used):
    """The test driver forgets a device's driver, so this goes without it."""
    monkeypatch.setattr(pci_use, "uses", lambda _: uses)
    host = MagicMock()
    host.inventory.devices.return_value = {
        GPU: pci.device_of(ET.fromstring(device(GPU, "0x030000", 1, driver)))
    }
    assert bool(hardware.devices(host, facts.run).devices[GPU].host_use) == is_used


def test_libvirt_takes_a_nodes_devices_and_gives_them_back_after_a_resize(hypervisor):
    uuid = names.vm_uuid(CLUSTER.uuid, "cp1")
    domain = define(hypervisor, replace(VM, uuid=uuid, devices=(GPU, AUDIO), tpm=True))
    hypervisor.domains.set_size(uuid, 4, 4 << 30)
    [seen] = (each for each in hypervisor.domains.all() if each.uuid == uuid)
    assert (seen.cpus, seen.devices, seen.tpm, seen.firmware) == (4, (GPU, AUDIO), True, "bios")
    assert {each.get("managed") for each in ET.fromstring(domain.XMLDesc()).iter("hostdev")} == {"yes"}
    users = {user.address: user.vm for user in hypervisor.inventory.users()}
    assert users == {GPU: "test1.cp1", AUDIO: "test1.cp1", NIC: "router"}


def test_a_device_that_a_running_vm_gets_at_its_next_start_is_in_use(hypervisor):
    define(hypervisor, VM).create()
    define(hypervisor, replace(VM, devices=(GPU,)))
    assert GPU in {user.address for user in hypervisor.inventory.users()}


def test_doctor_tells_which_gpu_a_node_can_have(uri, monkeypatch):
    monkeypatch.setattr(Hypervisor, "domain_types", lambda _: {"qemu"})
    free, crowded = sorted((f for f in provisioner.doctor(uri) if f.check == "GPU"), key=lambda f: f.level)
    assert free.message == f"{GPU} (GA102) is free: devices: [{GPU}, {AUDIO}]"
    assert f"{CROWDED} (10de:2204) shares the IOMMU group 2 with {NIC}" in crowded.message
    assert (crowded.level, "another slot" in crowded.remedy) == ("warning", True)


def test_doctor_gives_the_remedy_for_a_host_without_an_iommu():
    [finding] = (each for each in provisioner.doctor("test:///default") if each.check == "PCI passthrough")
    assert (finding.level, "intel_iommu=on" in finding.remedy) == ("warning", True)


@pytest.mark.parametrize(
    ("listed", "cause"),
    [([GPU], "shares the IOMMU group 1"), ([CONSOLE], "for its console"), (["77:00.0"], "has no PCI device")],
)
def test_plan_refuses_by_what_libvirt_tells(uri, tmp_path, listed, cause):
    with provisioner.connect(uri, accel="tcg", state_dir=tmp_path) as host:
        found = host.plan(spec(control_plane={"count": 1, "devices": [GPU, AUDIO]}), overcommit=True)
        assert found.nodes[0].devices == (GPU, AUDIO)
        with pytest.raises(provisioner.RefusedError, match=cause):
            host.plan(spec(control_plane={"count": 1, "devices": listed}), overcommit=True)


def test_a_command_for_several_clusters_is_refused_before_any_is_deployed(uri, tmp_path):
    specs = [spec(name=name, workers={"count": 1, "devices": [GPU, AUDIO]}) for name in ("a", "b")]
    with provisioner.connect(uri, accel="tcg", state_dir=tmp_path) as host:
        for verb in (host.plan_all, host.deploy_all):
            with pytest.raises(provisioner.ConflictError, match="a and b both list"):
                verb(specs)
            with pytest.raises(provisioner.RefusedError, match="a could not be suspended"):
                verb(specs[:1], suspend=True)


@pytest.fixture
def recorder(monkeypatch):
    connection = MagicMock()
    monkeypatch.setattr(libvirt, "open", lambda _: connection)
    return connection


@pytest.mark.parametrize(
    ("firmware", "backend", "versions", "expected"),
    [
        ("efi", "emulator", "<value>2.0</value>", {"uefi", "tpm"}),
        ("bios", "emulator", "", {"tpm"}),
        ("efi", "emulator", "<value>1.2</value>", {"uefi"}),
        ("bios", "passthrough", "", set()),
    ],
)
def test_the_features_follow_from_the_domain_capabilities(recorder, firmware, backend, versions, expected):
    recorder.getDomainCapabilities.return_value = f"""<domainCapabilities>
      <os><enum name='firmware'><value>{firmware}</value></enum></os>
      <devices><tpm><enum name='backendModel'><value>{backend}</value></enum>
      <enum name='backendVersion'>{versions}</enum></tpm></devices></domainCapabilities>"""
    assert Hypervisor("").inventory.features() == expected


@pytest.mark.parametrize(("version", "has_tpm_flag"), [(8_000_000, False), (8_009_000, True)])
def test_a_vm_is_removed_with_its_nvram_and_its_tpm(recorder, version, has_tpm_flag):
    recorder.getLibVersion.return_value = version
    Hypervisor("").domains.remove(VM.uuid)
    [flags] = recorder.lookupByUUIDString().undefineFlags.call_args.args
    assert flags & libvirt.VIR_DOMAIN_UNDEFINE_NVRAM
    assert bool(flags & libvirt.VIR_DOMAIN_UNDEFINE_TPM) == has_tpm_flag
