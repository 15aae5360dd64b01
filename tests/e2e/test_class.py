"""A class of clusters, and a test suite that uses the pytest plugin."""

import json
import tarfile

import pytest

from tests.support import host
from tests.support.programs import ROOT, cli, cli_json, run

SUITE = """
import os, subprocess

def kubectl(*words):
    return subprocess.run(["kubectl", "--cache-dir", "cache", *words], capture_output=True, text=True)

def change(cluster):
    assert os.environ["KUBECONFIG"] == str(cluster.kubeconfig)
    with open("used", "a") as used:
        print(cluster.name, file=used)
    assert kubectl("create", "configmap", "left-behind").returncode == 0
    assert cluster.grants() == []
    cluster.grant("ana")

def test_one(provisioner_cluster):
    change(provisioner_cluster)

def test_two(provisioner_cluster):
    change(provisioner_cluster)
    raise ValueError("the suite's own failure")
"""


@pytest.fixture
def suite(tmp_path):
    """Runs a project's tests with the pytest beside the installed wheel, and names the clusters used."""
    program = ROOT / "dist/from-wheel/bin/pytest"
    assert program.exists(), "run `make installs` first"
    (tmp_path / "test_app.py").write_text(SUITE)
    (tmp_path / "pytest.ini").write_text("[pytest]\nprovisioner-cluster = app.yml\n")
    (tmp_path / "app.yml").write_text("name: app\ncontrol_plane: 1\n")
    cli("image", "build")
    before = host.inventory()

    def execute(*flags):
        output = run(
            "env", "-u", "PYTHONPATH", "-u", "PYTEST_XDIST_WORKER", program, *flags, cwd=tmp_path, status=1
        ).stdout
        assert host.inventory() == before
        return output, (tmp_path / "used").read_text().split()

    return execute


def test_a_suite_gets_one_cluster_that_is_restored_for_each_test_and_diagnosed_on_a_failure(suite, tmp_path):
    output, used = suite()
    assert "1 failed, 1 passed" in output
    assert "ValueError: the suite's own failure" in output
    assert (len(used), len(set(used))) == (2, 1)
    [archive] = (tmp_path / "provisioner-diagnoses").iterdir()
    assert archive.name.startswith("test_app.py-test_two-")
    assert str(archive) in output
    with tarfile.open(archive) as contents:
        assert any(name.endswith("status.json") for name in contents.getnames())


@pytest.mark.long
def test_each_worker_of_xdist_has_a_cluster_of_its_own(suite):
    output, used = suite("-n", 2)
    assert "1 failed, 1 passed" in output
    assert sorted(name.rpartition("-")[2] for name in used) == ["gw0", "gw1"]


@pytest.mark.long
def test_eight_clusters_are_deployed_handed_out_reset_and_removed_by_one_command_each(own, tmp_path):
    clusters = [own(f"class-{number}") for number in range(1, 9)]
    for live in clusters:
        live.home = tmp_path
    spec = {"name": "class", "control_plane": 1, "tags": ["class"], "expose": {"api": "auto"}}
    (tmp_path / "class.yml").write_text(json.dumps(spec))
    cli("image", "build")
    before = host.inventory()
    table = cli("deploy", "class.yml", "--count", 8, cwd=tmp_path).stdout.splitlines()
    assert [line.split()[:3] for line in table[1:]] == [[live.name, "ready", "1"] for live in clusters]

    granted = cli_json("access", "grant", "--tag", "class", "--user", "student", "--output", tmp_path / "out")
    files = {each["name"]: each["kubeconfig"] for each in granted}
    assert len(list((tmp_path / "out").iterdir())) == 8
    cli("snapshot", "create", "--tag", "class", "--label", "start")
    for live in clusters:
        live.kubectl("create", "configmap", live.name, kubeconfig=files[live.name])
        assert live.get("configmap", live.name)
        elsewhere = "--server", live.status()["endpoint"], "--insecure-skip-tls-verify"
        for other in files.keys() - {live.name}:
            assert "logged in" in live.refusal(*elsewhere, "get", "nodes", kubeconfig=files[other])
    assert [each["memory"] for each in cli_json("usage", "--tag", "class")] == [2 << 30] * 8

    restored = cli_json("snapshot", "restore", "--tag", "class", "--label", "start")
    assert [each["state"] for each in restored] == ["ready"] * 8
    for live in clusters:
        assert "NotFound" in live.refusal("get", "configmap", live.name, kubeconfig=files[live.name])
    cli("cleanup", "--tag", "class")
    assert host.inventory() == before


@pytest.mark.long
def test_a_class_that_does_not_fit_together_is_deployed_in_turns_and_suspended(own, tmp_path, monkeypatch):
    names = [own(f"turn-{number}").name for number in (1, 2, 3)]
    (tmp_path / "settings.yml").write_text("limits: {clusters: 1}\n")
    (tmp_path / "turn.yml").write_text("name: turn\ncontrol_plane: 1\n")
    monkeypatch.setenv("PROVISIONER_CONFIG", str(tmp_path / "settings.yml"))
    done = cli_json("deploy", "turn.yml", "--count", 3, "--suspend", cwd=tmp_path)
    assert [(each["name"], each["state"]) for each in done] == [(name, "suspended") for name in names]
    assert cli_json("resume", "turn-2")[0]["state"] == "ready"
    assert "limit for each user is 1" in cli("resume", "turn-3", status=2).stderr
