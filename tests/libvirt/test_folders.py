"""A cluster's folder that is elsewhere, moved, damaged or read-only."""

import os
import shutil

import pytest

import provisioner
from tests.support.programs import cli, run, virsh


@pytest.fixture
def folder(host, spec, idle, home):
    host.deploy(spec("homed"))
    return home / "clusterconfigs/homed"


def deploy(spec, **settings):
    with provisioner.connect(**settings) as host:
        return host.deploy(spec("homed")).deployment


def test_a_deploy_from_another_directory_uses_the_recorded_folder(spec, folder, home, monkeypatch):
    (home / "other").mkdir()
    monkeypatch.chdir(home / "other")
    done = deploy(spec)
    assert (done.changed, done.status.folder, list((home / "other").iterdir())) == (False, folder, [])


@pytest.mark.parametrize("linked", [False, True], ids=["moved", "linked"])
def test_a_folder_is_adopted_at_its_new_place(host, spec, folder, home, linked):
    new = home / "moved/homed"
    host.cluster("homed").kill()
    host.cluster("homed").create_snapshot("before")
    folder.parent.rename(new.parent)
    if linked:
        folder.parent.symlink_to(new.parent)
    else:
        assert "deploy with its new parent as --state-dir" in cli("kubeconfig", "homed", status=2).stderr
    assert deploy(spec, state_dir=None if linked else new.parent).status.folder == new
    host.cluster("homed").restore_snapshot("before")
    for name in ("ssh_config", "inventory.yml"):
        assert str(new) in (new / name).read_text()
    assert str(folder) not in virsh("dumpxml", "homed.cp1")
    host.cluster("homed").cleanup()
    assert not new.exists()


def test_a_copy_is_not_adopted_while_the_folder_is_still_there(spec, folder, home):
    shutil.copytree(folder, home / "copy/homed")
    with pytest.raises(provisioner.ConflictError, match="is a copy of the cluster's folder"):
        deploy(spec, state_dir=home / "copy")


def test_a_truncated_state_is_called_damaged_by_every_command(file, folder):
    state = folder / "state.json"
    state.write_bytes(state.read_bytes()[:100])
    for arguments in (
        ["deploy", file("homed")],
        ["snapshot", "create", "homed", "--label", "a"],
        ["kubeconfig", "homed"],
        ["certs", "homed"],
    ):
        assert f"{state} is damaged" in cli(*arguments, status=2).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_kill_works_with_a_read_only_folder(folder):
    run("mount", "--bind", "-o", "ro", folder, folder)
    try:
        assert "no log is kept" in cli("kill", "homed").stderr
    finally:
        run("umount", folder)
    assert virsh("domstate", "homed.cp1") == "shut off"
