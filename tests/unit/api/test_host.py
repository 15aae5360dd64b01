"""The library's handles, on libvirt's test driver."""

import inspect
import os

import pytest

import provisioner
from tests.support.programs import ROOT

EXAMPLE = ROOT / "docs/examples/cluster.yml"


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVISIONER_CONFIG", os.devnull)
    with provisioner.connect("test:///default", state_dir=tmp_path, accel="auto") as connected:
        yield connected


@pytest.mark.parametrize("file", [EXAMPLE, str(EXAMPLE)], ids=["path", "text"])
def test_a_files_path_stands_for_its_spec(host, file):
    assert host.plan(file, overcommit=True).spec.name == "test1"


def test_what_is_neither_is_refused_by_name(host):
    with pytest.raises(provisioner.ConfigError, match="a dict is neither a ClusterSpec nor the path"):
        host.deploy({"name": "a"})


def test_a_closed_host_takes_no_more_calls(host):
    host.close()
    for call in (host.statuses, host.images, lambda: host.cluster("a"), lambda: host.deploy(EXAMPLE)):
        with pytest.raises(provisioner.RefusedError, match="has been closed"):
            call()


def test_whatever_changes_a_cluster_and_waits_can_be_cancelled():
    methods = inspect.getmembers(provisioner.Cluster, inspect.isfunction)
    keywords = {name: inspect.signature(method).parameters for name, method in methods}
    waiting = {name for name in keywords if "timeout" in keywords[name]}
    assert {"upgrade", "restore_snapshot", "restore_etcd"} <= waiting
    assert [name for name in waiting if "cancel" not in keywords[name]] == []
