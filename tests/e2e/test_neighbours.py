import shutil

import pytest

from tests.support import host
from tests.support.programs import ROOT, background, cli, run, virsh


@pytest.fixture(scope="module")
def installs():
    """`make test` installs the packages outside the lab, which has no route to a package index."""
    programs = [ROOT / "dist" / name / "bin" / "provisioner" for name in ("from-wheel", "from-git")]
    if not all(program.exists() for program in programs):
        pytest.fail("run `make installs` first")
    return programs


@pytest.fixture
def stranger():
    host.define_stranger("test1-cp1")
    yield virsh("dumpxml", "test1-cp1")
    virsh("undefine", "test1-cp1")


def test_a_wheel_and_a_git_install_run_two_clusters_side_by_side(installs, stranger, own):
    wheel, git = installs
    cli("image", "build")
    test1, test10 = own("test1"), own("test10")
    before = host.inventory()
    # As under pipx: nothing of the installation, or of the checkout, is on PATH.
    bare = ["env", "-u", "PYTHONPATH", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"]
    with (
        background(*bare, wheel, "deploy", "cluster.yml", cwd=test1.home) as first,
        background(
            *bare, git.with_name("python"), "-m", "provisioner", "deploy", "cluster.yml", cwd=test10.home
        ) as second,
    ):
        assert "export KUBECONFIG=" in first.end()
        assert "export KUBECONFIG=" in second.end()
    assert test1.status()["state"] == test10.status()["state"] == "ready"
    assert test1.status()["cidr"] != test10.status()["cidr"]
    cli("snapshot", "create", "test1", "--label", "gone-with-it")
    neighbour = host.fingerprint("test10", test10.folder)

    cli("cleanup", "test1", cwd="/")
    assert not test1.folder.exists()
    assert host.fingerprint("test10", test10.folder) == neighbour
    test10.runs_a_new_pod("still-here")

    [grown] = test10.json("deploy", "cluster.yml", "--set", "workers.count=1")
    assert [(node["name"], node["ready"]) for node in grown["nodes"]] == [("cp1", True), ("worker1", True)]
    assert test10.running("default", "still-here")

    shutil.rmtree(test10.folder)
    assert test10.status()["state"] == "unknown"
    cli("cleanup", "test10")
    assert host.inventory() == before
    assert run("find", "/var/lib/libvirt/qemu/snapshot", "-path", "*test1.*").stdout == ""
    assert virsh("dumpxml", "test1-cp1") == stranger
