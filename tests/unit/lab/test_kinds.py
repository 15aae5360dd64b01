import pytest

from tests.lab.labkit import kinds
from tests.lab.labkit.native import requirements
from tests.lab.labkit.shell import LabError


def test_a_machine_that_cannot_run_native_nodes_is_told_all_that_it_lacks(tmp_path, monkeypatch):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/filesystems").write_text("nodev\tsysfs\nnodev\tcgroup\n\text4\n")
    (tmp_path / "proc/mounts").write_text("tmpfs /dev tmpfs rw 0 0\n")
    obstacles = list(requirements.obstacles(tmp_path, "5.4.0-216-generic", str(tmp_path)))
    assert obstacles[:5] == [
        "Linux 5.4.0-216-generic cannot kill a cgroup, which takes 5.14",
        "there is no /dev/fuse, so the kernel offers no FUSE",
        "there is no /dev/loop-control, so the kernel offers no loop devices",
        "/dev is not a devtmpfs, so new loop devices would not appear in it",
        "the kernel has no cgroup2 file system",
    ]
    monkeypatch.setattr(requirements, "obstacles", lambda: obstacles)
    with pytest.raises(LabError, match=r"cannot run native nodes: .*bsdtar is not installed"):
        kinds.require("native")
    kinds.require("emulated")


def test_an_unknown_kind_of_node_is_refused_with_those_that_exist():
    with pytest.raises(LabError, match="PROVISIONER_LAB_NODES is 'nativ': set it to emulated or native"):
        kinds.require("nativ")
