"""The project's Ansible module, on a folder. test_roles.py runs it under Ansible itself."""

import importlib.util
import json
import os
import subprocess

import pytest

from provisioner.guest.playbooks.ansible import PLAYBOOKS
from tests.unit.guest.sandbox import ANSIBLE_PLAYBOOK


def load(folder):
    spec = importlib.util.spec_from_file_location("file_set", PLAYBOOKS / folder / "file_set.py")
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


@pytest.fixture
def module(tmp_path):
    loaded = load("library")
    loaded.PENDING = tmp_path / "pending"
    return loaded


@pytest.fixture
def converge(module, tmp_path):
    defaults = {name: option.get("default") for name, option in load("action_plugins").FILE_OPTIONS.items()}

    def call(*files, remove=(), check=False):
        entries = [module.File(defaults | {"folder": str(tmp_path)} | file) for file in files]
        return module.converge(entries, [f"{tmp_path}/{pattern}" for pattern in remove], check)

    return call


def test_files_get_their_text_and_mode_and_a_second_call_changes_nothing(converge, tmp_path):
    files = [
        {"path": "a b:5000/plain", "content": "é\r\n"},
        {"path": "program", "content": "", "executable": True},
        {"path": "key", "secret": "sesame"},
    ]
    assert converge(*files)["changed"]
    paths = [tmp_path / file["path"] for file in files]
    assert [path.read_bytes().decode() for path in paths] == ["é\r\n", "", "sesame"]
    assert [path.stat().st_mode & 0o700 for path in paths] == [0o600, 0o700, 0o600]
    assert not converge(*files)["changed"]


def test_a_secret_that_others_may_read_is_made_private(converge, tmp_path):
    (tmp_path / "key").write_text("sesame")
    (tmp_path / "key").chmod(0o644)
    assert "has the mode 644" in str(converge({"path": "key", "secret": "sesame"})["diff"])
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600


def test_check_mode_shows_the_difference_and_no_secret_and_touches_nothing(converge, tmp_path):
    for name, text in {"plain": "old", "key": "old sesame", "log": ""}.items():
        (tmp_path / name).write_text(text)
    files = {"path": "plain", "content": "new", "handlers": ["x"]}, {"path": "key", "secret": "new sesame"}
    result = converge(*files, remove=["lo*"], check=True)
    assert (result["changed"], result["diff"][1]["before"], result["diff"][1]["after"]) == (
        True,
        "old",
        "new",
    )
    assert "sesame" not in str(result)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "plain": "old",
        "key": "old sesame",
        "log": "",
    }


def test_a_change_is_reported_until_its_handler_has_deleted_the_marker(converge, tmp_path):
    file = {"path": "a", "content": "1", "handlers": ["haproxy"]}
    converge(file)
    again = converge(file)
    assert (again["changed"], again["ansible_facts"]) == (True, {"pending_handlers": ["haproxy"]})
    assert not converge(file | {"handlers": ["another"]})["changed"]
    (tmp_path / "pending/haproxy").unlink()
    assert not converge(file)["changed"]


def test_the_marker_and_the_text_are_on_the_disk_before_the_file_is_replaced(converge, tmp_path, monkeypatch):
    synced = []

    def note(descriptor):
        synced.append((os.readlink(f"/proc/self/fd/{descriptor}"), (tmp_path / "a").exists()))  # noqa: PTH115

    (tmp_path / "pending").mkdir()
    monkeypatch.setattr(os, "fsync", note)
    converge({"path": "a", "content": "1", "handlers": ["x"]})
    assert synced == [
        (f"{tmp_path}/pending", False),
        (f"{tmp_path}/.a.partial", False),
        (str(tmp_path), True),
    ]


def test_a_file_that_leaves_an_index_is_deleted_and_no_other(converge, tmp_path):
    for name in ("stays", "goes", "theirs"):
        (tmp_path / name).touch()
    converge({"path": "index", "index": True, "content": f"{tmp_path}/stays\n{tmp_path}/goes\n"})
    converge({"path": "index", "index": True, "content": f"{tmp_path}/stays\n"})
    assert {path.name for path in tmp_path.iterdir()} == {"index", "stays", "theirs"}


def test_a_link_that_leads_to_the_same_file_by_another_way_stays(converge, tmp_path):
    (tmp_path / "usr/lib").mkdir(parents=True)
    converge({"path": "lib", "link": f"{tmp_path}/usr/lib"}, {"path": "unit", "link": f"{tmp_path}/lib/unit"})
    assert not converge({"path": "unit", "link": f"{tmp_path}/usr/lib/unit"})["changed"]
    assert converge({"path": "unit", "link": "/dev/null"})["changed"]


def test_patterns_delete_folders_and_do_not_follow_links(converge, tmp_path):
    converge({"path": "cache/folder/file", "content": ""}, {"path": "kept/file", "content": ""})
    (tmp_path / "cache/link").symlink_to(tmp_path / "kept")
    assert converge(remove=["cache/*", "absent"])["changed"]
    assert (list((tmp_path / "cache").iterdir()), (tmp_path / "kept/file").exists()) == ([], True)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ({"path": "file/a", "secret": "sesame"}, "File exists: '{folder}/file'"),
        ({"path": "a", "secret": "sesame", "content": ""}, "mutually exclusive"),
        ({"path": "a", "secret": "sesame", "mode": "0600"}, "Unsupported parameters"),
    ],
)
def test_under_ansible_a_failure_names_its_cause_and_no_secret(tmp_path, file, cause):
    (tmp_path / "file").touch()
    task = {"file_set": {"files": [file | {"folder": str(tmp_path)}]}}
    (tmp_path / "play.yml").write_text(
        json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}])
    )
    environment = {
        "PATH": os.defpath,
        "HOME": str(tmp_path),
        "LC_ALL": "C.UTF-8",
        "ANSIBLE_ACTION_PLUGINS": str(PLAYBOOKS / "action_plugins"),
        "ANSIBLE_LIBRARY": str(PLAYBOOKS / "library"),
    }
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    done = subprocess.run(
        [ANSIBLE_PLAYBOOK, "-vvv", "play.yml"], cwd=tmp_path, env=environment, text=True, **streams
    )
    failure = done.stdout[done.stdout.index("fatal: ") :]
    assert cause.format(folder=tmp_path) in failure
    assert "sesame" not in failure
