"""A dual-stack cluster's network on a real libvirt, and the hosts that cannot have one."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from ipaddress import IPv6Address
from pathlib import Path

import pytest

import provisioner
from tests.support import host as lab
from tests.support.partial_deploy import deploy_until
from tests.support.programs import eventually, run, virsh

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("idle")]

PTR, AAAA = 12, 28
DUAL = {"ip_family": "dual"}
SETTINGS = Path("/proc/sys/net/ipv6/conf")
# A router advertisement with no options, for a default route that lasts 1,800 s.
ADVERTISEMENT = bytes.fromhex("8600 0000 4000 0708 00000000 00000000")


@pytest.fixture(autouse=True)
def _no_api_server(monkeypatch):
    monkeypatch.setattr("provisioner.cluster.exposing.certify", lambda *_: False)


def answer(status, name, kind):
    """Returns the first answer's data, or nothing. The answer follows the question, and 12 bytes lead it."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    query = bytes.fromhex("000101000001000000000000") + labels + bytes([0, 0, kind, 0, 1])
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.settimeout(30)
        link.sendto(query, (str(status.cidr[1]), 53))
        reply = link.recv(512)
    return reply[len(query) + 12 :] if reply[7] else b""


@contextmanager
def advertised_route():
    """The lab's namespace learns a default route on `uplink`, from a router at the other end of it."""
    (SETTINGS / "all/forwarding").write_text("0")
    run("ip", "link", "add", "uplink", "type", "veth", "peer", "name", "router")
    try:
        (SETTINGS / "uplink/accept_ra").write_text("1")
        (SETTINGS / "router/accept_ra").write_text("0")
        run("ip", "address", "add", "fe80::1/64", "dev", "router", "nodad")
        for name in ("uplink", "router"):
            run("ip", "link", "set", name, "up")
        index = socket.if_nametoindex("router")
        with socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as router:
            router.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
            router.bind(("fe80::1", 0, 0, index))

            def is_learnt():
                with suppress(OSError):  # The link has no multicast route until it has a carrier.
                    router.sendto(ADVERTISEMENT, ("ff02::1", 0, 0, index))
                return has_default_route()

            eventually(is_learnt, "the host learns its route", 60, 0.2)
        yield
    finally:
        run("ip", "link", "delete", "uplink")


def has_default_route():
    return "dev uplink" in run("ip", "-6", "route", "show", "default").stdout


def test_names_have_both_records_as_nodes_come_and_go(host, spec):
    status = host.deploy(spec("a", network=DUAL, workers=1)).status()
    worker = status.nodes[1].address6
    for name, address in {"api": status.cidr6[2], "shop.apps": status.cidr6[3], "worker1": worker}.items():
        assert IPv6Address(answer(status, f"{name}.a.k8s.internal", AAAA)) == address
    assert answer(status, worker.reverse_pointer, PTR).startswith(b"\x07worker1\x01a")
    assert "<nat ipv6='yes'" in virsh("net-dumpxml", "provisioner.a")
    assert host.plan(spec("a", network=DUAL, workers=1)).changes == ()
    host.deploy(spec("a", network=DUAL), yes=True)
    assert "worker1" not in virsh("net-dumpxml", "provisioner.a")
    with pytest.raises(provisioner.RefusedError, match="ip_family cannot be changed"):
        host.deploy(spec("a"))


def test_a_host_that_would_lose_its_default_route_is_refused_and_keeps_it_with_the_remedy(host, spec):
    with advertised_route():
        before = lab.inventory()
        [finding] = (each for each in provisioner.doctor() if each.check == "IPv6")
        with pytest.raises(provisioner.RefusedError, match="routers advertise on uplink") as refusal:
            host.deploy(spec("a", network=DUAL))
        assert (finding.remedy, lab.inventory(), has_default_route()) == (refusal.value.hint, before, True)
        assert "net/ipv6/conf/uplink/accept_ra = 2" in finding.remedy
        (SETTINGS / "uplink/accept_ra").write_text("2")
        host.deploy(spec("a", network=DUAL))
        assert ((SETTINGS / "all/forwarding").read_text(), has_default_route()) == ("1\n", True)


def test_a_stopped_cluster_whose_subnet_is_taken_does_not_start(host, spec):
    cidr6 = str(host.deploy(spec("a", network=DUAL)).status().cidr6)
    host.cluster("a").kill()
    lab.stop_network_and_pool("a")
    run("ip", "-6", "route", "add", "blackhole", cidr6)
    try:
        with pytest.raises(provisioner.ConflictError, match="of the host's route"):
            host.cluster("a").start()
    finally:
        run("ip", "-6", "route", "delete", "blackhole", cidr6)
    host.cluster("a").start()
    assert cidr6 in run("ip", "-6", "route").stdout


def test_of_two_clusters_that_race_for_an_ipv6_subnet_at_most_one_gets_it(host, spec):
    planned = threading.Barrier(2)

    def deploy(name):
        def meet(event):
            return event.kind == "phase" and event.phase == "network" and planned.wait(60)

        return deploy_until("network", spec(name, network={**DUAL, "cidr6": "fd00:81::/64"}), meet)

    with ThreadPoolExecutor() as pool:
        attempts = [pool.submit(deploy, name) for name in ("one", "two")]
    assert any(isinstance(attempt.exception(), provisioner.ConflictError) for attempt in attempts)
    assert len([status for status in host.statuses() if status.name in ("one", "two")]) <= 1
