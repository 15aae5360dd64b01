import json
import resource
import threading

import pytest
from typer.testing import CliRunner

from provisioner import ClusterSpec
from provisioner.cli import Invocation, app
from provisioner.cluster.health import probe
from provisioner.operations import status
from provisioner.state.folder import Folder
from provisioner.state.model import State
from tests.support.crowd import crowded_host

CLUSTERS = 200


@pytest.fixture
def usual_file_limit():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    if before[1] < CLUSTERS * status.FILES_PER_PROBE:
        pytest.skip("the hard limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_silent_clusters_are_all_asked_at_once(tmp_path, monkeypatch, usual_file_limit):
    everyone = threading.Barrier(CLUSTERS, timeout=60)

    def silence(*_):
        everyone.wait()
        return probe.Health(fault="timed out")

    monkeypatch.setattr(probe, "ask", silence)
    monkeypatch.setattr(Folder, "state_of", lambda _, uuid: State(uuid, "any", ()))
    arguments = ["list", "--json", "--connect", crowded_host(tmp_path, CLUSTERS)]
    done = CliRunner().invoke(app, arguments, obj=Invocation(arguments))
    listed = [(cluster["state"], len(cluster["nodes"])) for cluster in json.loads(done.stdout)]
    assert listed == [("degraded", 5)] * CLUSTERS


def test_a_stored_spec_that_cannot_be_read_makes_its_cluster_unknown_and_fails_no_list(tmp_path, monkeypatch):
    spec = ClusterSpec(name="any").to_json()
    spec["network"]["pods"] = "10.244.0.0/16,fd00::/56"
    monkeypatch.setattr(probe, "ask", lambda *_: probe.Health())
    monkeypatch.setattr(Folder, "state_of", lambda _, uuid: State(uuid, "any", (), spec))
    arguments = ["list", "--json", "--connect", crowded_host(tmp_path, 2)]
    listed = json.loads(CliRunner().invoke(app, arguments, obj=Invocation(arguments)).stdout)
    assert [cluster["state"] for cluster in listed] == ["unknown"] * 2
    assert "cannot read the spec" in listed[0]["notes"][0]
