"""What a dual-stack cluster's nodes are given."""

import json
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography import x509

from provisioner.cluster.health import kubelets
from provisioner.cluster.remote.vms import vms_of
from provisioner.guest import digests, kubeadm, registries, seed
from provisioner.kube import coredns, serving
from provisioner.state.credentials import pki, renewal
from tests.support import fake_api, golden
from tests.support.plans import plan
from tests.support.requests import serving_request
from tests.unit.guest.sandbox import Sandbox, changes, needs_namespaces

NETWORK = {"ip_family": "dual", "cidr": "10.5.0.0/24"}
NETWORK |= {"cidr6": "fd00:1::/64", "pods6": "fd00:2::/56", "services6": "fd00:3::/112"}
PLAN = plan(workers=1, network=NETWORK)


@needs_namespaces
def test_the_roles_give_a_node_both_families_and_a_second_run_changes_nothing(tmp_path):
    found = plan(network=NETWORK, addons=["traefik"])
    sandbox = Sandbox(tmp_path, found)
    sandbox.play("configure.yml")
    cp1 = sandbox.nodes["cp1"]
    own = {path: text for path, text in cp1.files().items() if "::" in text or "ipv6" in path}
    text = "".join(f"==> {path} {content}\n" for path, content in own.items())
    golden.check(Path(__file__).with_name("golden") / "dual-cp1.txt", text)
    assert "restart systemd-sysctl" in cp1.calls()
    for path, text in digests.balancer_files(found, found.nodes[0]).items():
        assert (cp1 / path).read_text() == text
    assert changes(sandbox.play("configure.yml")) == 0


def test_the_seed_has_static_addresses_and_routes_in_both_families():
    node, routes = PLAN.nodes[1], seed.pod_routes(PLAN.addresses, PLAN.spec.network.pods, 1)
    made = seed.Seed(
        "i", "a", "a.x", node.address, PLAN.addresses, "u", [], "", "", routes, address6=node.address6
    )
    eth0 = json.loads(made.documents()["network-config"])["ethernets"]["eth0"]
    vias = {route["to"]: route["via"] for route in eth0["routes"]}
    assert (eth0["addresses"], eth0["accept-ra"]) == (["10.5.0.11/24", "fd00:1::11/64"], False)
    assert [vias.get(to) for to in ("::/0", "fd00:2::/64", "fd00:2:0:1::/64", "fd00:2:0:bd::/64")] == [
        *("fd00:1::1", "fd00:1::10", None, "fd00:1::199")
    ]
    assert len(vias) == 2 * 190


def test_a_joining_kubelet_is_told_both_addresses():
    flags = kubeadm.configuration(PLAN, PLAN.nodes[1])[0]["nodeRegistration"]["kubeletExtraArgs"]
    assert flags == [{"name": "node-ip", "value": "10.5.0.11,fd00:1::11"}]


def test_the_ipv6_ranges_bypass_the_proxy():
    environment = registries.proxy_environment(
        plan(network=NETWORK, proxy={"https": "http://proxy.test:3128"})
    )
    hosts = ("fd00:1::2", "fd00:2::5", "fd00:3::a", "::1", "fd00:4::1")
    assert [bool(registries.proxy_for(f"https://[{host}]", environment)) for host in hosts] == [
        *[False] * 4,
        True,
    ]


def test_a_kubelets_certificate_holds_both_addresses_also_once_renewed(tmp_path):
    pki.ensure(tmp_path)
    vm = vms_of(PLAN.nodes)[1]
    first = renewal.parse(
        pki.kubelet_files(tmp_path, vm.name, *vm.addresses, serving=True)["kubelet-server.pem"].decode()
    )
    for certificate in (first, renewal.parse(renewal.renewed(tmp_path, first))):
        assert list(map(str, renewal.addresses_in(certificate))) == ["10.5.0.11", "fd00:1::11"]


@pytest.mark.parametrize(
    ("address", "approved"), [("fd00:1::11", True), ("fd00:1::10", False), ("fd00:1::2", False)]
)
def test_a_kubelet_may_ask_only_for_its_own_ipv6_address(address, approved):
    names = [x509.IPAddress(ip_address(each)) for each in ("10.5.0.11", address)]
    requester = {"username": "system:node:worker1", "groups": ["system:nodes"]}
    request = serving_request("csr", "CN=system:node:worker1,O=system:nodes", names, **requester)
    assert (serving.objection(request, kubelets.known(vms_of(PLAN.nodes), "a.test")) is None) == approved


def test_the_dns_service_gets_its_second_address_once(tmp_path):
    with fake_api.running(tmp_path) as (api, kube):
        assert not coredns.add_address(kube, ip_address("fd00:3::a"))
        service = api.add(*coredns.SERVICE.rsplit("/", 1), spec={"clusterIPs": ["10.96.0.10"]})
        assert [coredns.add_address(kube, ip_address("fd00:3::a")) for _ in range(2)] == [True, True]
    assert service["spec"] == {
        "clusterIPs": ["10.96.0.10", "fd00:3::a"],
        "ipFamilies": ["IPv4", "IPv6"],
        "ipFamilyPolicy": "RequireDualStack",
    }
