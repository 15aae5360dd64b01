"""What a deploy makes in libvirt, and what it refuses to make."""

import os
import re
import socket
import threading
import xml.etree.ElementTree as ET
from contextlib import ExitStack
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import provisioner
from provisioner.cluster.remote import guests
from provisioner.cluster.remote.waiter import Waiter
from tests.support import host as lab
from tests.support.partial_deploy import deploy_until
from tests.support.programs import HOSTILE, cli, cli_json, run, virsh


def resolve(server, name):
    question = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.settimeout(10)
        link.sendto(
            bytes.fromhex("000101000001000000000000") + question + bytes.fromhex("0000010001"), (server, 53)
        )
        reply = link.recv(512)
    return socket.inet_ntoa(reply[-4:]) if reply[7] else None


def test_the_network_answers_for_nodes_api_and_apps_and_learns_new_nodes(host, spec):
    network = {"cidr": "10.77.3.0/24"}
    deploy_until("host-dns", spec("named", network=network))
    names = ["cp1", "api", "demo.apps", "worker1"]
    assert [resolve("10.77.3.1", f"{name}.named.k8s.internal") for name in names] == [
        *("10.77.3.10", "10.77.3.2", "10.77.3.3", None)
    ]
    deploy_until("host-dns", spec("named", workers=1, tags=["grown"]))
    assert resolve("10.77.3.1", "worker1.named.k8s.internal") == "10.77.3.11"
    assert [cluster.name for cluster in host.clusters(tags=["grown"])] == ["named"]


def test_fifty_workers_get_fifty_overlays_and_addresses(host, spec):
    deploy_until("machines", spec("large", workers=50))
    nodes = host.cluster("large").status().nodes
    assert len({node.address for node in nodes}) == len({node.vm for node in nodes}) == 51
    disk = ET.fromstring(virsh("vol-dumpxml", "--pool", "provisioner.large", "worker50.qcow2"))
    assert "/node-images/" in disk.findtext("backingStore/path")
    assert int(disk.findtext("allocation")) < 1 << 20


def test_free_text_survives_libvirt_and_an_awkward_folder(host, spec, home, idle):
    state = home / "é <&> \"q\" 'a' {{ 7*7 }} $(x)".ljust(150, "x")
    with provisioner.connect(state_dir=state) as elsewhere:
        elsewhere.deploy(spec("text", tags=[HOSTILE]))
    status = host.cluster("text").status()
    assert (status.tags, status.folder) == ((HOSTILE,), state / "text")
    assert HOSTILE in [
        tag.get("name") for tag in ET.fromstring(virsh("dumpxml", "text.cp1")).iterfind(".//{*}tag")
    ]
    assert "nothing removed" not in cli("cleanup", "--tag", HOSTILE).stdout
    assert list(state.iterdir()) == []


def test_a_second_deploy_changes_nothing_and_starts_a_node_that_is_off(host, spec, idle):
    assert host.deploy(spec("twice")).deployment.changed
    before = lab.fingerprint("twice", "clusterconfigs/twice")
    assert host.plan(spec("twice")).changes == ()
    assert not host.deploy(spec("twice")).deployment.changed
    assert lab.fingerprint("twice", "clusterconfigs/twice") == before
    host.cluster("twice").kill()
    assert [change.action for change in host.plan(spec("twice")).changes] == ["start"]
    assert host.deploy(spec("twice")).deployment.changed
    assert virsh("domstate", "twice.cp1") == "running"


def test_an_edit_to_the_folders_own_file_is_noticed(host, spec, idle, home):
    host.deploy(spec("edited"))
    own = home / "clusterconfigs/edited/cluster.yml"
    own.write_text(own.read_text().replace("20GiB", "15GiB"))
    assert "a smaller disk for cp1 (from 20GiB to 15GiB)" in cli("deploy", own, status=2).stderr


@pytest.mark.parametrize("wanted", [True, False])
def test_autostart_decides_whether_a_cluster_comes_up_with_the_host(host, spec, wanted):
    deploy_until("machines", spec("auto", autostart=not wanted))
    deploy_until("machines", spec("auto", autostart=wanted))
    lab.stop_network_and_pool("auto")
    # libvirtd autostarts once for each boot of the host, and keeps these to know that it has.
    for marker in Path("/run/libvirt").glob("*/autostarted"):
        marker.unlink()
    lab.restart_libvirtd()
    assert (virsh("domstate", "auto.cp1") == "running") is wanted
    assert ("provisioner.auto" in virsh("net-list", "--name")) is wanted


def refused(*arguments):
    before = lab.inventory(), sorted(os.listdir())  # noqa: PTH208
    error = cli_json(*arguments, status=2)["error"]
    assert (lab.inventory(), sorted(os.listdir())) == before  # noqa: PTH208
    return error["message"]


def test_a_subnet_of_a_stopped_network_or_a_route_is_refused(host, file):
    other = "<network><name>theirs</name><ip address='10.78.0.1' netmask='255.255.0.0'/></network>"
    virsh("net-define", "/dev/stdin", input=other)
    run("ip", "route", "add", "blackhole", "10.79.0.0/16")
    try:
        assert "libvirt network theirs" in refused("deploy", file("a", network={"cidr": "10.78.4.0/24"}))
        assert "10.79.0.0/16 of the host's route" in refused(
            "deploy", file("a", network={"cidr": "10.79.4.0/24"})
        )
        assert "no /24 is free" in refused("deploy", file("a"), "--subnets", "10.78.0.0/15")
    finally:
        virsh("net-undefine", "theirs")
        run("ip", "route", "del", "blackhole", "10.79.0.0/16")


@pytest.mark.parametrize("network", [{}, {"cidr": "192.168.7.0/24"}])
def test_behind_a_vpn_that_routes_all_private_ranges_the_remedies_work_as_printed(host, file, idle, network):
    private = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
    with ExitStack() as stack:
        for each in private:
            run("ip", "route", "add", "blackhole", each)
            stack.callback(run, "ip", "route", "del", "blackhole", each)
        hint = refused("deploy", file("a", network=network)).rpartition("next: ")[2]
        assert ("write `cidr: auto`" in hint) == bool(network)
        flags = re.search(r"`(--subnets \S+)`", hint)[1].split()

        warnings = cli("plan", file("a"), *flags).stderr
        ranges = dict(re.findall(r"set network\.(\w+) to ([\d./]+), which is free", warnings))
        assert set(ranges) == {"pods", "services"}
        assert "overlaps" not in cli("plan", file("a", network=ranges), *flags).stderr

        with provisioner.connect(subnets=flags[1]) as connected:
            connected.deploy(provisioner.load(file("a", network=ranges))).kill()
        gateway = ET.fromstring(virsh("net-dumpxml", "provisioner.a")).find("ip").get("address")
        assert IPv4Address(gateway) in IPv4Network(flags[1])


def test_deploy_warns_of_a_range_that_covers_the_mirror(host, spec, idle):
    mirror, events = urlsplit(os.environ["PROVISIONER_MIRROR"]).hostname, []
    services = IPv4Network((mirror, 24), strict=False)
    host.deploy(spec("a", network={"services": str(services)}), on_event=events.append).kill()
    warning = f"network.services: {services} overlaps {mirror} of the mirror"
    assert [event.kind for event in events if warning in event.message] == ["warning"]


def test_a_strangers_vm_with_a_nodes_name_is_refused_and_never_removed(host, file):
    lab.define_stranger("taken.cp1")
    try:
        assert "VM taken.cp1 exists, and is not this cluster's" in refused("deploy", file("taken"))
        assert "nothing removed" in cli("cleanup", "taken").stdout
    finally:
        virsh("undefine", "taken.cp1")


def test_a_name_with_another_folder_is_refused_naming_it(host, spec, file, home):
    deploy_until("network", spec("first"))
    assert str(home / "clusterconfigs/first") in refused("deploy", file("first"), "--state-dir", "other")


def test_someones_folder_is_neither_used_nor_removed(host, file, home):
    notes = home / "clusterconfigs/mine/notes.txt"
    notes.parent.mkdir(parents=True)
    notes.write_text("keep")
    assert "is not this cluster's folder" in refused("deploy", file("mine"))
    cli("cleanup", "mine")
    assert notes.read_text() == "keep"


def test_too_much_memory_is_refused_unless_overcommitted(host, file):
    huge = file("huge", workers={"count": 8, "memory": "512GiB"})
    assert "--overcommit" in refused("deploy", huge)
    assert "--overcommit" in refused("plan", huge)
    assert "warning: the nodes to start need 4098 GiB" in cli("plan", huge, "--overcommit").stderr


def test_an_unknown_version_fails_before_any_change(host, file, home):
    assert "no Kubernetes release 1.99" in cli("deploy", file("future", kubernetes="1.99"), status=1).stderr
    assert not (home / "clusterconfigs").exists()


def test_a_wrong_checksum_ends_the_deploy_with_its_cause(host, file):
    image = {"image": "https://dl.k8s.io/release/stable.txt", "sha256": "a" * 64, "like": "debian-13"}
    [failed] = cli_json("deploy", file("sum", os=image), status=1)
    assert failed["state"] == "incomplete"
    assert failed["error"]["message"].startswith("cluster sum, phase image: wrong checksum")
    assert "\nnext: " in failed["error"]["message"]
    assert "\nlog: " in failed["error"]["message"]


def test_a_guest_that_never_answers_ends_the_deploy_at_the_deadline(host, file):
    error = cli("deploy", file("mute"), "--timeout", "20", status=1).stderr
    assert "cluster mute, phase boot, node cp1: timed out: the VM does not answer" in error
    assert "cp1-console.log" in error


def test_a_timeout_takes_the_place_of_a_steps_own_deadline(host, spec, monkeypatch):
    def check_alive(*_):
        if next(looks) == 3:
            raise provisioner.CancelledError("it has gone on waiting")

    usual, looks = guests.tuning_for, iter(range(99))
    monkeypatch.setattr(guests, "tuning_for", lambda *given: replace(usual(*given), boot=0))
    with pytest.raises(provisioner.DeadlineError):
        host.deploy(spec("patient"))
    monkeypatch.setattr(Waiter, "check_alive", check_alive)
    with pytest.raises(provisioner.CancelledError, match="gone on waiting"):
        host.deploy(spec("patient"), timeout=7200)


def test_the_library_can_be_cancelled_from_another_thread(host, spec):
    cancel = threading.Event()
    with pytest.raises(provisioner.CancelledError):
        host.deploy(
            spec("called-off"), on_event=lambda e: e.phase == "machines" and cancel.set(), cancel=cancel
        )
    assert host.cluster("called-off").status().state == "incomplete"


def test_one_failure_does_not_stop_the_other_clusters(host, spec, idle):
    busy, most = set(), []

    def count(event):
        ending = event.phase == "ready" or (event.kind, event.state) == ("info", "done")
        (busy.discard if ending else busy.add)(event.cluster)
        most.append(len(busy - {"bad"}))

    specs = [spec("bad", kubernetes="1.99"), spec("good1"), spec("good2")]
    results = host.deploy_all(specs, parallel=1, on_event=count)
    assert [(result.name, bool(result.error)) for result in results] == [
        ("bad", True),
        ("good1", False),
        ("good2", False),
    ]
    assert max(most) == 1


def test_removing_a_worker_that_never_got_ready_needs_a_yes(host, spec, file, idle):
    host.deploy(spec("regret"))
    deploy_until("machines", spec("regret", workers=1))
    assert "removes worker1" in refused("deploy", file("regret"))
    assert [node.name for node in host.deploy(spec("regret"), yes=True).status().nodes] == ["cp1"]
    assert "worker1" not in virsh("vol-list", "provisioner.regret")


def test_a_damaged_folder_breaks_neither_the_list_nor_the_librarys_promise(host, spec, home):
    deploy_until("network", spec("looped"))
    folder = home / "clusterconfigs/looped"
    folder.rename(home / "aside")
    folder.symlink_to(folder)
    assert "looped" in [status.name for status in host.statuses()]
    with pytest.raises(provisioner.ProvisionerError):
        host.deploy(spec("looped"))
