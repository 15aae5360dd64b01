"""Hooks on localhost, under the real Ansible."""

import json
import shutil

import pytest

import provisioner
from provisioner.cluster.remote.playbooks import Playbooks
from tests.support.texts import tree

REAL_PLAY = Playbooks.run
NOTE = {"ansible.builtin.debug": {"msg": "found {{ item }}"}}
LOOKUPS = [
    NOTE | {"with_fileglob": ["*.crt"]},
    NOTE | {"loop": ["{{ lookup('file', playbook_dir ~ '/ca.pem') }}", "{{ lookup('file', 'motd') }}"]},
    NOTE | {"with_fileglob": ["../shared/*"]},
]
PROXY = "http://ana:sesame-1@proxy.test:3128"
FILES = {"corp.crt": "", "ca.pem": "joined", "files/motd": "greeting", "files/state.json": "{}"}


@pytest.fixture
def deploy(host, spec, idle, home, monkeypatch):
    def play(playbooks, playbook, *arguments, **keywords):
        return REAL_PLAY(playbooks, playbook, *arguments, **keywords) if playbook.startswith("/") else None

    def run(hosts, tasks, **keys):
        plays = [{"hosts": hosts, "gather_facts": False, "tasks": tasks}]
        tree(home / "mine", FILES | {"hook.yml": json.dumps(plays)})
        return host.deploy(spec("hooked", hooks={"after_deploy": str(home / "mine/hook.yml")}, **keys))

    monkeypatch.setattr(Playbooks, "run", play)
    return run


def test_a_hook_finds_what_plain_ansible_finds_and_its_copy_all_that_is_beside_it(host, deploy, home):
    tree(home, {"shared/above.txt": ""})
    log, beside = (
        home / "clusterconfigs/hooked/logs/deploy.log",
        ["corp.crt", "found joined", "found greeting"],
    )
    deploy("localhost", LOOKUPS)
    assert [text for text in (*beside, "above.txt") if text not in log.read_text()] == []

    shutil.rmtree(home / "mine")
    log.write_text("")
    host.deploy(provisioner.load("clusterconfigs/hooked/cluster.yml", overrides=["workers=1"]))
    assert [text for text in (*beside, "runs from its copy") if text not in log.read_text()] == []


def test_a_secret_that_a_hook_prints_is_in_neither_the_error_nor_the_log(deploy, home):
    with pytest.raises(provisioner.GuestError, match=r"no such login as \(hidden\)"):
        deploy("localhost", [{"fail": {"msg": "no such login as sesame-1"}}], proxy={"http": PROXY})
    assert "sesame" not in (home / "clusterconfigs/hooked/logs/deploy.log").read_text()


def test_a_hook_that_matches_no_host_fails(deploy):
    with pytest.raises(
        provisioner.GuestError, match="names wrokers, and the cluster has no such node or group"
    ):
        deploy("wrokers", LOOKUPS)
