"""On a host with a firewall, a deploy stops with a remedy, and reaches Ready once that has been followed."""

import re

import pytest
from packaging.version import Version

from provisioner.host.firewalls import FIRST_WITH_NFTABLES
from tests.support import hosts, outside
from tests.support.programs import cli, cli_json, virsh

pytestmark = pytest.mark.long


@pytest.fixture
def admin(tmp_path):
    return hosts.Admin(tmp_path)


@pytest.fixture
def nftables_backend():
    if Version(virsh("version", "--daemon").split()[-1]) < FIRST_WITH_NFTABLES:
        pytest.skip("needs PROVISIONER_LAB_LIBVIRT=11.3")


@pytest.fixture
def baked():
    cli("image", "build")


@pytest.fixture
def mirror_elsewhere(monkeypatch):
    with outside.mirror() as url:
        monkeypatch.setenv("PROVISIONER_MIRROR", url)
        yield


def warned():
    findings = cli_json("doctor", status=None)
    return {each["check"] for each in findings if each["level"] != "ok" and "policy" in each["check"]}


def stops_and_is_cured(live, admin, cause, figure):
    [failed] = live.json("deploy", "cluster.yml", status=1)
    message = failed["error"]["message"]
    assert cause in message
    figure(f"{cause}: named after {sum(phase['seconds'] for phase in failed['phases']):.0f} s of the deploy")
    admin.follow(message)
    assert warned() == set()
    assert "cannot reach" not in live.deploy().stderr
    live.cli("check", live.name)
    live.cli("cleanup", live.name)


@pytest.mark.usefixtures("nftables_backend", "mirror_elsewhere")
def test_dockers_policy_is_named_by_the_builder(unbaked, own, admin, figure):
    with hosts.docker(admin):
        assert warned() == {"FORWARD policy"}
        cause = "node builder: cannot reach 203.0.113.2:8080, because Docker's FORWARD policy"
        stops_and_is_cured(own("docked", os=unbaked), admin, cause, figure)


@pytest.mark.usefixtures("nftables_backend", "baked", "mirror_elsewhere")
def test_dockers_policy_is_named_by_a_node_whose_image_was_cached(own, admin, figure):
    with hosts.docker(admin):
        stops_and_is_cured(own("docked", workers=1), admin, "because Docker's FORWARD policy", figure)


@pytest.mark.usefixtures("nftables_backend", "baked")
def test_ufw_is_opened_for_dns_forwarding_and_the_hosts_mirror(own, admin, figure):
    with hosts.ufw(admin):
        assert warned() == {"FORWARD policy", "INPUT policy"}
        stops_and_is_cured(own("walled", workers=1), admin, "cannot reach its name server", figure)


@pytest.mark.usefixtures("baked", "mirror_elsewhere")
def test_the_hosts_own_nftables_rules_are_named(own, admin, figure):
    with hosts.nftables_conf():
        assert warned() == {"FORWARD policy", "INPUT policy"}
        stops_and_is_cured(own("hard"), admin, "the nftables chain inet hardened input", figure)


@pytest.mark.usefixtures("baked", "mirror_elsewhere")
@pytest.mark.parametrize("culprit", ["ufw's IPV6=no", "the nftables chain inet hardened input"])
def test_a_firewall_that_drops_ipv6_is_named_before_a_dual_stack_deploy(own, admin, culprit):
    def doctors_warnings():
        findings = cli_json("doctor", status=None)
        return [
            each for each in findings if each["level"] != "ok" and re.search("IPv6|policy", each["check"])
        ]

    live = own("six", workers=1, network={"ip_family": "dual"})
    with hosts.ufw(admin) if "ufw" in culprit else hosts.nftables_conf():
        assert culprit in live.cli("plan", "cluster.yml").stderr
        for finding in doctors_warnings():
            admin.follow(finding["remedy"])
        assert doctors_warnings() == []
        assert "drops a dual-stack" not in live.deploy().stderr
        live.cli("check", live.name)
        live.cli("cleanup", live.name)


@pytest.mark.usefixtures("baked")
def test_a_dns_server_on_every_address_is_refused_before_any_change(own, admin):
    live = own("named")
    with hosts.dnsmasq(admin):
        refusal = live.deploy(status=2).stderr
        assert "dnsmasq has port 53 of every address" in refusal
        assert not live.folder.exists()
        admin.follow(refusal)
        live.deploy()
        assert live.is_ready
