"""The copies of hooks, and when a hook counts as changed."""

import json
import shutil

import pytest

from provisioner import ConfigError, load
from provisioner.state import hook_files
from provisioner.state.folder import Folder
from tests.support.texts import NOT_YAML, tree

MINE = {
    "site.yml": "- {hosts: all, roles: [web], vars: {a: !vault x}}",
    "roles/web/tasks/main.yml": "[]",
    "corp.crt": "found by a glob",
    "files/state.json": "{}",
    "files/motd": "hello",
    ".profile": "",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cluster").mkdir()
    return Folder(tmp_path / "cluster")


@pytest.fixture
def playbook(tmp_path):
    tree(tmp_path / "mine", MINE)
    return tmp_path / "mine/site.yml"


def files_in(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


def test_the_copy_has_the_whole_folder_and_is_its_own_copy(folder, playbook):
    tree(playbook.parent, {".venv/bin/python": "", ".git/HEAD": "", "site.yml~": ""})
    (playbook.parent / "roles/loop").symlink_to(".")
    hook = hook_files.gather(folder, playbook)
    assert hook_files.store(folder, hook)
    assert files_in(hook.copy.parent) == MINE
    again = hook_files.gather(folder, hook.copy)
    assert (again.copy, hook_files.store(folder, again)) == (hook.copy, False)


def test_an_edit_of_any_file_makes_a_new_copy_and_the_old_one_goes(folder, playbook):
    hook_files.store(folder, old := hook_files.gather(folder, playbook))
    (playbook.parent / "corp.crt").write_text("renewed")
    hook_files.store(folder, new := hook_files.gather(folder, playbook))
    hook_files.keep_only(folder, [str(new.copy)])
    assert (old.copy.exists(), new.copy.exists()) == (False, True)


def test_a_hook_runs_in_its_own_place_until_that_is_edited_or_gone(folder, playbook):
    hook_files.store(folder, hook := hook_files.gather(folder, playbook))
    stored = hook_files.gather(folder, hook.copy)
    assert hook_files.original(folder, hook) == hook_files.original(folder, stored) == playbook
    (playbook.parent / "files/motd").write_text("edited")
    assert hook_files.original(folder, stored) is None
    shutil.rmtree(playbook.parent)
    assert hook_files.original(folder, stored) is None


def test_the_cluster_file_its_folder_and_its_logs_beside_a_hook_do_not_change_it(playbook):
    folder, file = Folder(playbook.parent / "clusterconfigs/a"), playbook.with_name("cluster.yml")
    file.write_text("name: a")
    before = hook_files.gather(folder, playbook, file)
    tree(folder.path, {"id_ed25519": "secret"})
    tree(playbook.parent, {"deploy.log": "", "a-diagnosis-20300101T000000Z.tar.gz": ""})
    file.write_text("{name: a, ttl: 8h}")
    after = hook_files.gather(folder, playbook, file)
    assert (after.copy, b"secret" in after.contents.values()) == (before.copy, False)


def test_a_hook_that_is_kept_in_the_clusters_folder_is_copied_without_the_keys(folder):
    tree(folder.path, MINE | {"pki/ca.key": "secret", "kubeconfig-exposed": "secret", "logs/a": ""})
    hook_files.store(folder, hook := hook_files.gather(folder, folder.path / "site.yml"))
    assert files_in(hook.copy.parent) == MINE
    assert hook_files.gather(folder, hook.playbook).copy == hook.copy


def test_the_file_in_a_moved_folder_finds_the_copies_that_moved_with_it(folder, playbook, tmp_path):
    hook_files.store(folder, hook := hook_files.gather(folder, playbook))
    folder.spec.write_text(json.dumps({"name": "a", "hooks": {"after_deploy": str(hook.copy)}}))
    moved = folder.path.rename(tmp_path / "moved")
    assert load(moved / "cluster.yml").hooks.after_deploy == (
        str(moved / hook.copy.relative_to(folder.path)),
    )


def test_what_is_too_large_for_the_copy_is_named_and_left_out(folder, playbook):
    with playbook.with_name("disk.img").open("wb") as file:
        file.truncate(hook_files.MAX_BYTES + 1)
    hook = hook_files.gather(folder, playbook)
    assert (hook.left_out, set(map(str, hook.contents))) == (("disk.img",), set(MINE))


@pytest.mark.parametrize(
    ("text", "cause"), [("a: b", "is not a playbook"), *NOT_YAML.values()], ids=["mapping", *NOT_YAML]
)
def test_a_hook_that_is_no_playbook_is_refused(folder, playbook, text, cause):
    playbook.write_text(text)
    with pytest.raises(ConfigError, match=cause):
        hook_files.gather(folder, playbook)
