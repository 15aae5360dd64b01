"""What is made of a host's IPv6 settings and routes. The kernel's files are made up."""

import subprocess
from ipaddress import IPv6Network

import pytest

from provisioner import RefusedError
from provisioner.host import facts
from provisioner.host.checks import ipv6

# The flags of a default route that the kernel has learnt, and of one that a program has added.
LEARNT, ADDED = 0x450003, 0x3


def host(routes=(), settings=None, *, has_ipv6=True):
    settings = {"all/accept_ra": 1, "all/disable_ipv6": 0, "default/disable_ipv6": 0, **(settings or {})}

    def line(cidr, flags, device):
        network, zeros = IPv6Network(cidr), "0" * 32
        start = f"{int(network.network_address):032x} {network.prefixlen:02x}"
        return f"{start} {zeros} 00 {zeros} 00000400 00000001 00000000 {flags:08x} {device:>8}\n"

    def run(program, *_):
        if not has_ipv6:
            raise subprocess.CalledProcessError(2, program)
        if program == "cat":
            return "".join(line(*route) for route in routes)
        return "".join(f"/proc/sys/net/ipv6/conf/{key}:{value}\n" for key, value in settings.items())

    return run


@pytest.mark.parametrize(
    "run",
    [
        pytest.param(host(settings={"eth0/accept_ra": 1}), id="no router"),
        pytest.param(host([("::/0", LEARNT, "eth0")], {"eth0/accept_ra": 2}), id="accept_ra 2"),
        pytest.param(host([("::/0", ADDED, "eth0")], {"eth0/accept_ra": 0}), id="NetworkManager or networkd"),
        pytest.param(host([("::/0", ADDED, "eth0")], {"eth0/accept_ra": 1}), id="a static route"),
        pytest.param(host(settings={"eth0/disable_ipv6": 1}), id="off on one interface"),
    ],
)
def test_a_host_that_loses_no_route_passes(run):
    ipv6.require_usable(run)
    assert ipv6.finding(run).level == "ok"


@pytest.mark.parametrize(
    ("run", "cause", "remedy"),
    [
        (
            host([("::/0", LEARNT, "enp129s0f0.100")], {"enp129s0f0.100/accept_ra": 1}),
            "the routes that routers advertise on enp129s0f0.100",
            "echo 'net/ipv6/conf/enp129s0f0.100/accept_ra = 2' | sudo tee -a /etc/sysctl.d/",
        ),
        (host([("::/0", LEARNT, "eth0")], {"eth0/accept_ra": 0}), "on eth0", "eth0/accept_ra = 2"),
        (host(settings={"all/disable_ipv6": 1}), "IPv6 is turned off", "all/disable_ipv6 = 0"),
        (host(settings={"default/disable_ipv6": 1}), "IPv6 is turned off", "default/disable_ipv6 = 0"),
        (host(has_ipv6=False), "kernel has no IPv6", "ipv6.disable=1"),
    ],
)
def test_any_other_is_refused_with_doctors_remedy(run, cause, remedy):
    with pytest.raises(RefusedError, match=cause) as refusal:
        ipv6.require_usable(run)
    finding = ipv6.finding(run)
    assert (finding.level, finding.remedy) == ("warning", refusal.value.hint)
    assert remedy in finding.remedy


def test_a_vpns_stand_ins_for_a_default_route_take_no_range():
    wide = [(cidr, ADDED, "tun0") for cidr in ("::/0", "2000::/3", "fc00::/7", "fd00::/8")]
    routes = facts.routes6(host([("fd7a::1/128", ADDED, "wg0"), ("fd7a::/48", ADDED, "wg0"), *wide]))
    assert [(str(each.network), each.device) for each in routes] == [
        ("fd7a::/48", "wg0"),
        ("fd7a::1/128", "wg0"),
    ]
    assert facts.routes6(host(has_ipv6=False)) == ()
