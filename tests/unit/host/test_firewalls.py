"""What doctor makes of hosts whose files and rules are made up. tests/e2e/test_hosts.py has real ones."""

import json
import subprocess

import pytest
from packaging.version import Version

from provisioner.errors import ConflictError
from provisioner.host import dns_port, firewalls
from provisioner.host.checks import network
from provisioner.host.firewalls import Traffic

RULES, CONF, SS = "iptables -w -S", "cat /etc/libvirt/network.conf", "ss -Hltnep sport = :53"
DOCKER = {"cat /proc/self/net/dev": "    lo: 0\ndocker0: 0\n"}
UFW = {"cat /etc/ufw/ufw.conf": "# Comment\nENABLED=yes\n"}
NFTABLES = {CONF: '#firewall_backend = "nftables"\n'}
DROPPING = {RULES: "-P INPUT DROP\n-P FORWARD DROP\n"}
SWITCH = """echo 'firewall_backend = "iptables"' | sudo tee -a /etc/libvirt/network.conf"""


def host(outputs):
    def run(*command):
        if (line := " ".join(command)) not in outputs:
            raise subprocess.CalledProcessError(1, command)
        return outputs[line]

    return run


def firewall(outputs, libvirt="11.3", bridge=None):
    return firewalls.inspect(host(outputs), Version(libvirt), bridge)


def levels(found, mirror=None):
    return network.forward_policy(found).level, network.input_policy(found, mirror).level


@pytest.mark.parametrize("seen", [DOCKER, UFW, DOCKER | DROPPING, UFW | DROPPING])
@pytest.mark.parametrize(
    ("libvirt", "files"),
    [
        ("9.0", {}),
        ("11.3", {CONF: '#firewall_backend = "iptables"\n'}),
        ("11.3", {CONF: '#firewall_backend = "nftables"\nfirewall_backend = "iptables"\n'}),
        ("10.10", {"cat /etc/os-release": 'ID="rocky"\nPLATFORM_ID="platform:el9"\n'}),
    ],
)
def test_no_policy_is_a_problem_where_libvirt_uses_iptables(seen, libvirt, files):
    assert levels(firewall(seen | files, libvirt)) == ("ok", "ok")


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ({}, ("ok", "ok")),
        (DOCKER, ("warning", "ok")),
        (DOCKER | {"cat /etc/docker/daemon.json": '{"ip-forward-no-drop": true}'}, ("ok", "ok")),
        (DOCKER | {RULES: "-P INPUT ACCEPT\n-P FORWARD ACCEPT\n"}, ("ok", "ok")),
        (DOCKER | {RULES: "-P FORWARD DROP\n-A DOCKER-USER -i k8s-+ -j ACCEPT\n"}, ("ok", "ok")),
        (UFW, ("warning", "warning")),
        (DROPPING, ("warning", "warning")),
        (
            {RULES: "-P INPUT ACCEPT\n-A INPUT -j REJECT --reject-with icmp-host-prohibited"},
            ("ok", "warning"),
        ),
    ],
)
def test_with_nftables_a_policy_that_drops_is_a_problem(outputs, expected):
    assert levels(firewall(outputs | NFTABLES)) == expected


def test_a_mirror_on_the_host_needs_its_port_with_either_backend():
    finding = network.input_policy(firewall(UFW | DROPPING, "9.0"), "http://127.0.0.1:8080")
    assert finding.message == "ufw drops guests' requests for the mirror"
    assert finding.remedy == "run:\n  sudo ufw allow in on k8s-+ to any port 8080 proto tcp"


def test_the_remedy_for_docker_restarts_the_daemon_that_makes_networks():
    modular = DOCKER | {
        "test -S /run/libvirt/virtnetworkd-sock": "",
        "systemctl is-active --quiet firewalld": "",
    }
    remedy = firewall(modular).remedy(Traffic(forwarded=True))
    assert remedy.culprit == "Docker's FORWARD policy"
    assert remedy.commands[1:] == (SWITCH, "sudo systemctl restart virtnetworkd")


def test_rules_that_were_flushed_need_only_a_restart():
    remedy = firewall(DROPPING, "9.0").remedy(Traffic(True, frozenset({53})))
    assert remedy.commands == ("sudo systemctl restart libvirtd",)


def test_libvirt_has_no_rules_for_a_bridge_of_the_hosts_own():
    remedy = firewall(DOCKER | DROPPING, "9.0", "br0").remedy(Traffic(forwarded=True))
    assert remedy.commands == ("sudo iptables -I FORWARD -i br0 -o br0 -j ACCEPT",)


def test_a_chain_of_nftables_is_named_whatever_the_backend():
    chains = [
        {"family": "inet", "table": "filter", "name": "in", "hook": "input", "policy": "drop"},
        {"family": "ip", "table": "filter", "name": "INPUT", "hook": "input", "policy": "drop"},
        {"family": "ip6", "table": "six", "name": "out", "hook": "forward", "policy": "drop"},
    ]
    listing = {"nft --json list chains": json.dumps({"nftables": [{"chain": chain} for chain in chains]})}
    finding = network.input_policy(firewall(listing | {RULES: ""}, "9.0"), None)
    assert finding.message == "the nftables chain inet filter in drops guests' requests for DNS"
    assert levels(firewall(listing | {RULES: ""}, "9.0")) == ("ok", "warning")


@pytest.mark.parametrize(
    ("listener", "program", "remedy"),
    [
        ('0.0.0.0:53 0.0.0.0:* users:(("dnsmasq",pid=7,fd=5)) ino:9', "dnsmasq", "except-interface=k8s-*"),
        ("0.0.0.0:53 0.0.0.0:* ino:9 cgroup:/system.slice/unbound.service <->", "unbound", "unbound.conf"),
        ('0.0.0.0:53 0.0.0.0:* users:(("docker-proxy",pid=7,fd=5))', "docker", "-p 192.0.2.10:53:53"),
        ("*:53 *:* ino:9", "a DNS server", "particular addresses"),
    ],
)
def test_a_server_on_every_address_is_refused_by_name(listener, program, remedy):
    with pytest.raises(ConflictError, match=f"^{program} has port 53") as refusal:
        dns_port.require_free(host({SS: f"LISTEN 0 32 127.0.0.1:53 0.0.0.0:*\nLISTEN 0 32 {listener}\n"}))
    assert remedy in refusal.value.hint


@pytest.mark.parametrize("address", ["127.0.0.53%lo:53", "10.0.0.0:53", "[::]:53", "0.0.0.0%eth0:53"])
def test_a_server_on_some_addresses_is_in_nobodys_way(address):
    assert dns_port.finding(host({SS: f"LISTEN 0 32 {address} 0.0.0.0:* ino:9\n"})).level == "ok"


@pytest.mark.parametrize(("outputs", "libvirt"), [({}, "11.3"), (UFW, "10.0"), (UFW | DROPPING, "10.0")])
def test_nothing_is_blamed_that_cannot_be_the_cause(outputs, libvirt):
    assert firewall(outputs, libvirt).remedy(Traffic(True, frozenset({53}))).culprit == ""
