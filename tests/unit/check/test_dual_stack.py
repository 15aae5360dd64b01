"""In a dual-stack cluster, a fault of IPv6 alone fails the check that it belongs to."""

import socket
import threading
from ipaddress import IPv6Address

import pytest

from provisioner.cluster.check import agent
from provisioner.guest import certificates
from provisioner.state.credentials import pki

NETWORK = {"ip_family": "dual", "cidr6": "fd00:1::/64"}


@pytest.fixture
def cluster(world, monkeypatch):
    made = world(network=NETWORK)
    leaf = pki.Leaf("api", "ca", "api", addresses=(IPv6Address("fd00:1::2"),))
    made.served = pki.issue(made.folder / "pki", leaf)["crt"].decode()
    monkeypatch.setattr(certificates, "served", lambda *_: made.served)
    return made


def test_each_check_of_the_network_tries_both_families(cluster):
    found = cluster.run()
    for name in ("pod-network", "service", "dns"):
        assert (found[name].result, found[name].message[-18:]) == ("passed", "over IPv4 and IPv6")
    assert found["api"].message.endswith("https://[fd00:1::2]:8443 answers too")


@pytest.mark.parametrize(
    ("check", "action", "target", "words"),
    [
        ("pod-network", "fetch", "::web-worker1", "2 of 6 requests between pods fail over IPv6"),
        ("service", "fetch", "fd00:96::7", "broken (IPv6)"),
        ("dns", "resolve", "fd00:96::7", "broken (IPv6)"),
    ],
)
def test_a_fault_of_ipv6_alone_is_found(cluster, check, action, target, words):
    slices, labels = (
        cluster.trial.path("endpointslices", "discovery.k8s.io"),
        {"kubernetes.io/service-name": "web"},
    )
    cluster.api.add(slices, "web", endpoints=[{}], metadata={"labels": labels})
    cluster.error_of = lambda _, probe: "broken" if probe[0] == action and target in probe else None
    found = cluster.run()
    assert [name for name, each in found.items() if each.result == "failed"] == [check]
    assert words in found[check].message


def test_a_node_that_does_not_forward_ipv6_is_named(cluster):
    cluster.error_of = lambda _, probe: "timed out" if "::web-worker1" in probe else None
    cluster.not_forwarding = {"worker1"}
    assert "as net.ipv6.conf.all.forwarding is 0" in cluster.run()["pod-network"].message


def test_a_pod_network_without_ipv6_is_named(cluster):
    def start_pod(path, pod):
        cluster.start_pod(path, pod)
        del pod["status"]["podIPs"][1]

    cluster.api.controllers["pods"] = start_pod
    assert "has no IPv6 address" in cluster.run()["pod-network"].message


def test_an_api_address_that_does_not_answer_fails(cluster):
    cluster.served = None
    assert "does not answer at https://[fd00:1::2]:8443" in cluster.run()["api"].message


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
def test_the_agent_serves_both_families_on_one_port():
    listener = agent.listen(0)
    threading.Thread(target=agent.serve, args=("ns/web", listener), daemon=True).start()
    port = listener.getsockname()[1]
    assert [agent.fetch(60, address, port, "ns/web") for address in ("127.0.0.1", "::1")] == [None, None]
