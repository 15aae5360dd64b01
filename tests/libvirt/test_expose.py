"""Real forwarders, and the kubeconfig in the user's home."""

import socket
from contextlib import closing
from pathlib import Path
from uuid import UUID

import pytest
import yaml

from provisioner import ConfigError, ConflictError
from provisioner.host import forwarders
from provisioner.host.site import Site
from tests.support.host import inventory
from tests.support.programs import cli, cli_json, run, virsh


def listening():
    return {line.split()[3] for line in run("ss", "-Hltn").stdout.splitlines()}


def test_ports_open_change_come_back_and_close_and_a_neighbours_stay(host, spec, idle, monkeypatch):
    monkeypatch.setattr("provisioner.cluster.exposing.certify", lambda *_: False)
    before = listening()
    theirs = host.deploy(spec("other", expose={"api": "auto"})).status().exposed
    ours = host.deploy(spec("shown", expose={"address": "127.0.0.7", "api": 16000, "ports": {16001: 30080}}))
    neighbours = {f"127.0.0.1:{theirs.api}"}

    def opened():
        return {socket for socket in listening() - before if not socket.endswith(":53")}

    assert opened() == {"127.0.0.7:16000", "127.0.0.7:16001", *neighbours}
    printed = yaml.safe_load(cli("kubeconfig", "shown", "--exposed", "--print").stdout)
    assert printed["clusters"][0]["cluster"]["server"] == "https://127.0.0.7:16000"

    with pytest.raises(ConflictError, match="belongs to the cluster other"):
        host.deploy(spec("shown", expose={"api": theirs.api}))
    changed = spec("shown", expose={"address": "127.0.0.7"})
    host.deploy(changed)
    assert opened() == {"127.0.0.7:16000", *neighbours}
    assert not host.deploy(changed).deployment.changed

    # As after a reboot of the host.
    ours.kill()
    forwarders.converge(Site(), UUID(virsh("net-uuid", "provisioner.shown")), ())
    with (
        closing(socket.create_server(("127.0.0.7", 16000))),
        pytest.raises(ConflictError, match="listens on"),
    ):
        ours.start()
    ours.start()
    assert opened() == {"127.0.0.7:16000", *neighbours}
    ours.cleanup()
    assert opened() == neighbours
    host.deploy(spec("other"))
    assert opened() == set()


def test_a_taken_port_and_a_strange_address_are_refused_before_any_change(host, spec, home):
    before = inventory()
    with closing(socket.create_server(("", 16002))), pytest.raises(ConflictError, match="ss -ltnp"):
        host.deploy(spec("shown", expose={"ports": {16002: 80}}))
    with pytest.raises(ConfigError, match=r"does not have the address 192\.0\.2\.99"):
        host.deploy(spec("shown", expose={"address": "192.0.2.99"}))
    assert (inventory(), list(home.iterdir())) == (before, [])


def test_an_installed_kubeconfig_goes_with_its_cluster_and_never_replaces_anothers(
    host, spec, idle, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    first, second = host.deploy(spec("a-b", domain="c.test")), host.deploy(spec("a", domain="b-c.test"))
    assert list(tmp_path.iterdir()) == []
    path = Path(cli_json("kubeconfig", "a-b", "--install")["kubeconfig"])
    assert (path, path.stat().st_mode & 0o777) == (tmp_path / ".kube/a-b-c.test.config", 0o600)
    assert yaml.safe_load(path.read_text()) == yaml.safe_load(first.kubeconfig.read_text())
    with pytest.raises(ConflictError, match="not this cluster's"):
        second.install_kubeconfig()
    second.cleanup()
    run("kubectl", "--kubeconfig", path, "config", "set-context", "--current", "--namespace=x")
    host.deploy(spec("a-b", domain="c.test"))
    assert "namespace: x" in path.read_text()
    first.cleanup()
    assert list(path.parent.iterdir()) == []


def test_of_two_clusters_that_race_for_a_port_one_is_refused_and_leaves_nothing(
    host, spec, idle, monkeypatch
):
    monkeypatch.setattr("provisioner.cluster.exposing.certify", lambda *_: False)
    done = host.deploy_all([spec(name, expose={"api": 16003}) for name in ("one", "two")])
    [winner], [loser] = ([each for each in done if bool(each.error) == lost] for lost in (False, True))
    assert (loser.error.kind, f"provisioner.{loser.name}" in virsh("net-list", "--all")) == (
        "conflict",
        False,
    )
    assert not host.deploy(spec(winner.name, expose={"api": 16003})).deployment.changed
