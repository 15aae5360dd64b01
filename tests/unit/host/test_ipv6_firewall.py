"""What is made of a host's rules for IPv6, which are made up. tests/e2e/test_firewalls.py has real ones."""

import json

import pytest
from packaging.version import Version

from provisioner.host.checks import ipv6_firewall
from tests.unit.host.test_firewalls import DOCKER, NFTABLES, SWITCH, UFW, host

RULES, DEFAULTS = "ip6tables -w -S", "cat /etc/default/ufw"
CLOSED = "-P INPUT DROP\n-P FORWARD ACCEPT\n-P OUTPUT DROP\n"


def chain(family, hook, rules="ct state established accept"):
    listed = {"family": family, "table": "own", "name": "c", "hook": hook, "policy": "drop"}
    return {
        "nft --json list chains": json.dumps({"nftables": [{"chain": listed}]}),
        f"nft list chain {family} own c": rules,
    }


def finding(outputs):
    return ipv6_firewall.finding(host(NFTABLES | outputs), Version("11.3"))


@pytest.mark.parametrize(
    "outputs",
    [
        {},
        DOCKER,
        UFW | {DEFAULTS: "IPV6=yes\n"},
        {DEFAULTS: "IPV6=no\n"},
        {"iptables -w -S": CLOSED, RULES: "-P INPUT ACCEPT\n"},
        {RULES: f"{CLOSED}-A ufw6-before-input -p ipv6-icmp -m icmp6 --icmpv6-type 135 -j ACCEPT\n"},
        {RULES: f"{CLOSED}-A INPUT -i k8s-+ -p ipv6-icmp -j ACCEPT\n-A OUTPUT -o k8s-+ -j ACCEPT\n"},
        {RULES: "-P FORWARD DROP\n-A ufw6-user-forward -i k8s-+ -j ACCEPT\n"},
        chain("ip", "input"),
        chain("inet", "input", "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"),
        chain("ip6", "output", 'oifname "k8s-*" accept'),
    ],
)
def test_these_hosts_get_no_warning(outputs):
    assert finding(outputs).level == "ok"
    assert ipv6_firewall.warnings(host(NFTABLES | outputs), Version("11.3")) == []


@pytest.mark.parametrize(
    ("outputs", "culprit", "command"),
    [
        (
            UFW | {DEFAULTS: "#IPV6=yes\nIPV6=no\n", RULES: CLOSED},
            "ufw's IPV6=no",
            "sudo systemctl restart libvirtd",
        ),
        (UFW | {DEFAULTS: "IPV6=no\n"}, "ufw's IPV6=no", "sudo ufw route allow in on k8s-+"),
        (
            {RULES: f"{CLOSED}-A INPUT -p ipv6-icmp -j ACCEPT\n"},
            "ip6tables' OUTPUT policy",
            "sudo ip6tables -I OUTPUT -o k8s-+ -j ACCEPT",
        ),
        (
            {RULES: "-A INPUT -j REJECT --reject-with icmp6-port-unreachable\n"},
            "ip6tables' INPUT policy",
            "sudo ip6tables -I INPUT -i k8s-+ -p ipv6-icmp -j ACCEPT",
        ),
        (DOCKER | {RULES: "-P FORWARD DROP\n"}, "Docker's FORWARD policy", SWITCH),
        (
            chain("inet", "input", 'iifname "k8s-*" meta l4proto { tcp, udp } th dport 53 accept'),
            "the nftables chain inet own c",
            """sudo nft 'insert rule inet own c iifname "k8s-*" meta l4proto ipv6-icmp accept'""",
        ),
        (
            chain("ip6", "forward"),
            "the nftables chain ip6 own c",
            """sudo nft 'insert rule ip6 own c iifname "k8s-*" accept'""",
        ),
    ],
)
def test_what_drops_ipv6_is_named_with_its_remedy(outputs, culprit, command):
    found = finding(outputs)
    assert found.message == f"{culprit} drops a dual-stack cluster's IPv6 packets"
    assert f"  {command}" in found.remedy.splitlines()
    [warning] = ipv6_firewall.warnings(host(NFTABLES | outputs), Version("11.3"))
    assert culprit in warning
    assert command in warning
