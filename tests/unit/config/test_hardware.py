"""The keys `firmware`, `tpm` and `devices`, as people type them."""

import pytest
import yaml

from provisioner.config import ClusterSpec
from provisioner.errors import ConfigError
from tests.support.plans import spec

GPU = "0000:0a:00.0"


@pytest.mark.parametrize(
    "typed",
    [
        "0a:00.0",
        "0000:0A:00.0",
        "pci_0000_0a_00_0",
        "PCI_0000_0A_00_0",
        "pci@0000:0a:00.0",
        "00000000:0A:00.0",
    ],
)
def test_an_address_is_read_as_any_tool_prints_it(file, typed):
    for value in (typed, f"[{typed}]", f"\n    - ' {typed} '"):
        assert file.load_with(f"workers:\n  count: 1\n  devices: {value}").workers[0].devices == (GPU,)


def test_an_address_that_looks_like_a_number_to_yaml_stays_an_address(file):
    found = file.load_with("workers:\n  count: 1\n  firmware: EFI\n  tpm: yes\n  devices: 01:00.0, 01:00.1")
    written = yaml.safe_load(found.to_yaml())["workers"][0]
    assert (written["firmware"], written["tpm"]) == ("uefi", True)
    assert written["devices"] == ["0000:01:00.0", "0000:01:00.1"]
    assert ClusterSpec.as_deployed(found.to_json()) == found


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"devices": yaml.safe_load("[01:00.0]")}, "put it in quotes"),
        ({"devices": ["10de:2204"]}, "lspci -D -d 10de:2204"),
        ({"devices": ["01:00"]}, "with its function"),
        ({"devices": ["01:20.0"]}, "must be a PCI address"),
        ({"devices": ["01:00.8"]}, "must be a PCI address"),
        ({"devices": ['01:00.0"/><x']}, "must be a PCI address"),
        ({"devices": ["0a:00.0", "pci_0000_0A_00_0"]}, f"lists {GPU} twice"),
        ({"devices": [GPU] * 257}, "more than 256"),
        ({"devices": [GPU], "count": 2}, "too few devices for 2 nodes"),
        ({"firmware": "ovmf"}, "one of bios, uefi"),
        ({"tpm": "2.0"}, "true or false"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(keys, cause):
    with pytest.raises(ConfigError, match=cause):
        spec(workers={"count": 1, **keys})


def test_two_groups_cannot_list_one_device_unless_one_has_no_node():
    plane = {"count": 1, "devices": GPU}
    with pytest.raises(ConfigError, match=f"lists {GPU}, as control_plane does"):
        spec(control_plane=plane, workers={"count": 1, "devices": "0a:00.0"})
    assert spec(control_plane=plane, workers={"count": 0, "devices": GPU}).workers[0].devices == (GPU,)
