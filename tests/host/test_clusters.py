"""The life of one cluster for each case, on the host's own libvirt. Only `make test-host` runs this."""

import pytest

from tests.host import cases, clusters
from tests.support.programs import ROOT

LOGS = ROOT / "test-host-logs"
NOTE = "/var/lib/test-host-note"


def pytest_generate_tests(metafunc):
    options = metafunc.config.option
    try:
        metafunc.parametrize("case", cases.select(options.distributions, options.presets), ids=str)
    except ValueError as error:
        pytest.fail(str(error), pytrace=False)


def passes_check(cluster, case):
    report = cluster.json("check", cluster.name, status=None)
    assert isinstance(report, list), report
    for each in report:
        print("{result:8} {check:15} {message}".format_map(each))
    assert [each for each in report if each["result"] == "failed"] == []
    assert case.checks <= {each["check"] for each in report if each["result"] == "passed"}


def on_worker(cluster, script):
    return cluster.run("ssh", cluster.name, "worker1", "--", script).strip()


def test_a_cluster_serves_when_new_when_restarted_and_when_restored(case):
    with clusters.cluster(case.keys(), LOGS) as cluster:
        name = cluster.name
        [deployed] = cluster.json("deploy", cluster.home / "cluster.yml")
        assert deployed["state"] == "ready"
        passes_check(cluster, case)

        assert [status["state"] for status in cluster.json("stop", name)] == ["stopped"]
        assert [status["state"] for status in cluster.json("start", name)] == ["ready"]
        passes_check(cluster, case)

        on_worker(cluster, f"echo before | sudo tee {NOTE}")
        cluster.run("snapshot create", name, "--label", "good")
        on_worker(cluster, f"echo after | sudo tee {NOTE}")
        restored = cluster.json("snapshot restore", name, "--label", "good")
        assert [status["state"] for status in restored] == ["ready"]
        assert on_worker(cluster, f"cat {NOTE}") == "before"
        passes_check(cluster, case)

        cluster.run("cleanup", name)
        assert cluster.json("status", name, status=2)["error"]["kind"] == "not-found"
        assert not (cluster.home / "clusters" / name).exists()
