"""The commands against libvirt's test driver, with network namespaces for the nodes."""

import json
import re
from dataclasses import replace
from ipaddress import IPv4Address
from pathlib import Path
from uuid import UUID

import pytest
from typer.testing import CliRunner

from provisioner import ClusterSpec
from provisioner.cli import Invocation, app
from provisioner.cluster import key_recovery, power
from provisioner.cluster.health import probe, ready, status
from provisioner.guest import balancer
from provisioner.guest.ssh import Shell
from provisioner.host import facts
from provisioner.plan.model import names
from provisioner.state import saved
from provisioner.state.folder import Folder
from provisioner.state.model import State
from tests.support import plans
from tests.support.crowd import crowded_host
from tests.unit.drills.wire import Wire, needs_wire

pytestmark = needs_wire

NODES = ("cp1", "cp2", "cp3", "worker1", "worker2")
ADDRESSES = {name: IPv4Address("10.0.0.10") + slot for slot, name in enumerate(NODES)}
MACS = {name: names.mac(address) for name, address in ADDRESSES.items()}
SWITCHED_OFF = '<test:runstate xmlns:test="http://libvirt.org/schemas/domain/test/1.0">5</test:runstate>'


class Site:
    def __init__(self, home, wire):
        self.wire, self.folder, self.waits = wire, Folder(home / "c0"), []
        self._uri = crowded_host(home, 1)
        self._host = Path(self._uri.removeprefix("test://"))
        self._all_on = self._host.read_text()

    def switch_off(self, *nodes):
        text = self._all_on
        for node in nodes:
            text = text.replace(f"<name>c0.{node}</name>", f"<name>c0.{node}</name>{SWITCHED_OFF}")
        self._host.write_text(text)

    def cli(self, *words, status=0):
        arguments = [*words, "--connect", self._uri]
        done = CliRunner().invoke(app, arguments, obj=Invocation(arguments), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    def status(self):
        return json.loads(self.cli("status", "c0", "--json").stdout)

    def is_clean(self):
        return not (self.folder.network_fault.exists() or any(map(self.wire.traces, NODES)))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Nothing here leaves the namespaces: all that would call a node's address is replaced."""
    monkeypatch.setattr(plans, "REQUEST", replace(plans.REQUEST, owner=facts.user()))
    with Wire(tmp_path / "nodes", MACS, {**ADDRESSES, "host": IPv4Address("10.0.0.1")}) as wire:
        wire.build()
        made = Site(tmp_path, wire)
        made.folder.path.mkdir()
        spec = ClusterSpec(name="c0", workers=2)
        places = {node.name: node.place for node in plans.plan(control_plane=3, workers=2).nodes}
        made.folder.write(
            State(UUID(int=1), "c0", (), spec.to_json(), joined=frozenset(NODES), places=places)
        )
        monkeypatch.setattr(
            Shell, "run", lambda self, script, stdin, root: wire.run(self.name, script, stdin)
        )
        monkeypatch.setattr(Shell, "set_clock", lambda _: None)
        monkeypatch.setattr(Shell, "connect", lambda _: None)
        monkeypatch.setattr(key_recovery, "recover_ssh", lambda *_: False)
        monkeypatch.setattr(key_recovery, "try_recover_pki", lambda *_: None)
        monkeypatch.setattr(power, "check_startable", lambda *_, **__: None)
        monkeypatch.setattr(power, "start_network", lambda *_: None)
        monkeypatch.setattr(balancer, "name_at", lambda *_: "cp3")
        monkeypatch.setattr(probe, "ask", lambda *_: probe.Health())
        monkeypatch.setattr(status, "_node_fault", lambda *_: None)
        monkeypatch.setattr(ready, "reach", lambda *_, **__: made.waits.append("Ready"))
        yield made


def test_a_partition_splits_the_nodes_and_spares_the_host(site):
    wire = site.wire
    site.cli("partition", "c0", "--node", "cp1", "--node", "worker1")
    assert wire.reached_from("cp1") == {"worker1", "host"}
    assert wire.reached_from("worker2") == {"cp2", "cp3", "host"}
    assert wire.reached_from("host") == set(NODES)
    assert wire.systemctl() == ["cp1 stop"]
    assert "set " not in wire.run("cp1", "nft list ruleset")
    found = site.status()
    assert found["fault"] == {
        "partitioned": ["cp1", "worker1"],
        "degraded": [],
        "delay_ms": 0,
        "loss_percent": 0,
    }
    assert found["state"] == "degraded"
    assert found["notes"] == ["a partition cuts cp1, worker1 off; `provisioner heal c0` ends it"]
    assert re.search(r"^fault +a partition cuts cp1, worker1 off$", site.cli("status", "c0").stdout, re.M)

    site.cli("partition", "c0", "--node", "cp2")
    assert wire.reached_from("cp1") == {"cp3", "worker1", "worker2", "host"}
    assert wire.systemctl() == ["cp2 stop", "cp1 start"]

    [healed] = json.loads(site.cli("heal", "c0", "--json").stdout)
    assert (healed["state"], healed["fault"], site.waits) == ("ready", None, ["Ready"])
    assert wire.systemctl() == ["cp2 start"]
    assert wire.reached_from("cp2") == {"cp1", "cp3", "worker1", "worker2", "host"}
    assert site.is_clean()


def test_the_holder_tells_the_host_where_the_api_address_is(site):
    site.wire.run("cp3", "ip address add 10.0.0.2/32 dev eth0")
    site.wire.run("host", f"ip neighbour add 10.0.0.2 dev eth0 lladdr {MACS['cp1']} nud stale")
    site.cli("partition", "c0", "--node", "cp1")
    assert MACS["cp3"] in site.wire.run("host", "ip neighbour show 10.0.0.2")


def test_a_delay_takes_the_links_of_the_chosen_node_alone(site):
    wire = site.wire
    site.cli("degrade", "c0", "--delay", "1s")
    done = site.cli("degrade", "c0", "--node", "worker1", "--delay", "100ms")
    assert "ready\n  warning: the links of worker1 have 100ms of delay each way" in done.stdout
    assert wire.reached_from("worker1") == {"host"}
    assert wire.reached_from("cp1") == {"cp2", "cp3", "worker2", "host"}
    assert MACS["worker1"] in wire.run("cp1", f"ip neighbour show {ADDRESSES['worker1']}")

    def held_back(protocol):
        send = f"import socket as s; s.socket(2, s.SOCK_RAW, {protocol}).sendto(b'x', ('10.0.0.13', 0))"
        count = "tc -s qdisc show dev eth0 | grep -A1 pfifo | grep -o 'dropped [0-9]*'"
        before, after = wire.run("cp1", f'{count}; python3 -c "{send}"; {count}').splitlines()
        return before != after

    wire.run("cp1", "ip -6 address flush dev eth0; ip -6 neighbour flush all")
    assert (held_back(112), held_back(113)) == (False, True)
    site.cli("start", "c0", "--overcommit")
    assert site.is_clean()


def test_a_loss_takes_its_share_each_way_and_lasts_beside_a_partition(site):
    site.cli("degrade", "c0", "--loss", "30%")
    site.cli("partition", "c0", "--node", "worker2")
    back = site.wire.echoes("cp1", [str(ADDRESSES["cp2"]), str(ADDRESSES["worker2"]), "10.0.0.1"], 100)
    # 49 are to be expected, and these bounds are six standard deviations away.
    assert 19 < back[0] < 79
    assert back[1:] == [0, 100]
    assert site.status()["fault"]["loss_percent"] == 30


def test_a_node_without_netem_is_named_and_nothing_changes(site):
    site.wire.stand_in(
        "worker1", "tc", '[ "$1" = qdisc ] || ! echo Error: Specified qdisc kind is unknown. >&2'
    )
    error = site.cli("degrade", "c0", "--delay", "100ms", "--loss", "1%", status=2).stderr
    assert "sch_netem, and tc fails on worker1: Error: Specified qdisc kind is unknown." in error
    assert "provisioner ssh c0 worker1 -- 'sudo apt-get update && sudo apt-get install" in error
    assert site.is_clean()
    site.cli("degrade", "c0", "--loss", "1%")


def test_a_fault_outlasts_a_reboot_and_a_copy_of_the_disk_drops_it(site):
    wire = site.wire
    site.cli("partition", "c0", "--node", "cp1")
    site.cli("degrade", "c0", "--node", "cp2", "--delay", "5ms")
    for node in ("cp1", "cp2"):
        before = sorted(re.sub(r"qdisc pfifo \w+:|direct_packets_stat \d+", "", t) for t in wire.traces(node))
        wire.reboot(node)
        after = sorted(re.sub(r"qdisc pfifo \w+:|direct_packets_stat \d+", "", t) for t in wire.traces(node))
        assert after == before
    assert {"provisioner-standby", "table netdev provisioner"} <= set(wire.traces("cp1"))
    wire.run("cp1", "ip link set eth0 address 52:54:0a:00:01:0a")
    wire.reboot("cp1")
    assert wire.traces("cp1") == []


def test_a_node_that_was_off_catches_up_when_it_is_back(site):
    site.switch_off("cp1")
    assert "not running and connected: cp1" in site.cli("partition", "c0", "--node", "cp1").stderr
    site.switch_off()
    assert "may not have reached cp1" in site.status()["notes"][1]
    assert "cannot be Ready, as a partition cuts cp1 off" in site.cli("reconnect", "c0").stderr
    assert (site.wire.systemctl(), site.waits) == (["cp1 stop"], [])

    site.switch_off("cp1")
    assert "not healed yet: cp1" in site.cli("heal", "c0").stderr
    site.switch_off()
    found = site.status()
    assert (found["state"], found["fault"]) == ("degraded", None)
    assert found["notes"] == ["a network fault may be left on cp1; `provisioner heal c0` ends it"]
    site.cli("reconnect", "c0")
    assert site.is_clean()


@pytest.mark.parametrize("record", [None, '{"version": 1, "pending": 5}'])
def test_heal_needs_no_record(site, record):
    site.cli("partition", "c0", "--node", "worker1")
    site.folder.network_fault.unlink()
    if record:
        site.folder.network_fault.write_text(record)
        assert "a network fault may be left on cp1" in site.status()["notes"][0]
    site.cli("heal", "c0")
    assert site.is_clean()


def test_a_snapshot_keeps_the_record_of_its_fault(site):
    site.cli("partition", "c0", "--node", "worker1")
    saved.save(site.folder, "split")
    site.cli("heal", "c0")
    saved.load(site.folder, "split")
    assert site.status()["fault"]["partitioned"] == ["worker1"]


def test_what_needs_every_node_names_heal_at_once(site):
    site.cli("partition", "c0", "--node", "cp1")
    for command, exit_status in {
        "deploy --name c0": 2,
        "plan --name c0": 2,
        "upgrade c0 1.35.0 --yes": 2,
        "replace c0 cp1 --yes": 2,
        "certs c0 --renew --yes": 2,
        "certs c0 --rotate-ca --yes": 2,
        "etcd restore c0 etcd.db --yes": 2,
        "status c0 --wait": 1,
        "check c0": 1,
    }.items():
        site.folder.spec.write_text("name: c0\nworkers: 2\n")
        output = site.cli(*command.split(), status=exit_status).output
        assert "a partition cuts cp1 off" in output, command
        assert "`provisioner heal c0`" in output, command


def test_bad_input_changes_nothing(site):
    everyone = " ".join(f"--node {node}" for node in NODES)
    for command, cause in {
        "partition c0": "no node was chosen",
        "partition c0 --node cp9": "there is no node cp9",
        "partition c0 --zone a": "no node is in the zone a",
        f"partition c0 {everyone}": "every node was chosen",
        "degrade c0": "neither a delay nor a loss",
        "degrade c0 --node cp9 --loss 1%": "there is no node cp9",
        "degrade c0 --delay 100": "write 100ms",
        "degrade c0 --loss 150%": "below 100%",
        "degrade c0 --loss 1,5%": "has a comma",
    }.items():
        assert cause in site.cli(*command.split(), status=2).stderr
    site.switch_off(*NODES)
    assert "no node is running" in site.cli("partition", "c0", "--node", "cp1", status=2).stderr
    assert site.is_clean()


def test_no_node_is_added_under_a_loss(site):
    site.cli("degrade", "c0", "--loss", "1%")
    site.folder.spec.write_text("name: c0\nworkers: 3\n")
    error = site.cli("plan", "--name", "c0", "--overcommit", status=2).stderr
    assert "worker3 cannot be added, replaced or removed while the links of cp1" in error
