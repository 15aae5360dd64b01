"""Dual-stack clusters: IPv6 between pods, to Services and from the host, through a cluster's whole life."""

import socket
import ssl
from ipaddress import ip_address, ip_network
from itertools import combinations

import pytest

from tests.e2e.live import shop
from tests.support import host
from tests.support.programs import eventually, run

PAIR = {"control_plane": {"count": 1, "schedulable": True}, "workers": {"count": 1}}
DUAL = {**PAIR, "network": {"ip_family": "dual"}}
RANGES = ("cidr6", "pods6", "services6")


def open_shop(live):
    """The shop's Service has IPv6 alone, so its name leads nowhere else."""
    deployment, service, client = shop()
    service["spec"]["ipFamilies"] = ["IPv6"]
    deployment["spec"]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "worker1"}
    live.kubectl("create", "namespace", "shop")
    eventually(lambda: live.get("serviceaccounts", "-n", "shop")["items"], "the namespace takes pods")
    live.create(deployment, service, client)
    live.await_shop()


@pytest.fixture
def dual(shared):
    return shared("dual", DUAL, open_shop)


def serves_over_ipv6(live):
    """The client on cp1 reaches the pod on worker1 at its own address, and through the Service's name."""
    status = live.status()
    live.await_shop()
    [address] = live.get("service", "-n", "shop", "web")["spec"]["clusterIPs"]
    assert ip_address(address) in ip_network(status["services6"])

    def reaches_the_pod():
        pods = live.running("shop", "web")
        own = [ip_address(each["ip"]) for pod in pods for each in pod["status"].get("podIPs", ())[1:]]
        return (
            own and own[0] in ip_network(status["pods6"]) and live.fetch(f"http://[{own[0]}]:8080") == "hello"
        )

    eventually(reaches_the_pod, "the pod on worker1 answers over IPv6")


def is_certified_in_both_families(live):
    """Each handshake verifies the address that it goes to."""
    status, context = live.status(), ssl.create_default_context(cafile=live.folder / "pki/ca.crt")
    servers = [(str(ip_network(status[key])[2]), 8443) for key in ("cidr", "cidr6")]
    for node in status["nodes"]:
        ports = (10250, 6443) if node["role"] == "control-plane" else (10250,)
        servers += [(node[key], port) for key in ("address", "address6") for port in ports]
        listed = live.get("node", node["name"])["status"]["addresses"]
        assert [a["address"] for a in listed if a["type"] == "InternalIP"] == [
            node["address"],
            node["address6"],
        ]
    for address, port in servers:
        with socket.create_connection((address, port), 60) as link:
            context.wrap_socket(link, server_hostname=address).close()


def test_a_pod_reaches_a_pod_on_the_other_node_and_a_service_by_name_in_two_clusters_at_once(dual, own):
    second = own("dual2", **DUAL)
    second.deploy()
    open_shop(second)
    ranges = [ip_network(status[key]) for status in (dual.status(), second.status()) for key in RANGES]
    assert not any(first.overlaps(other) for first, other in combinations(ranges, 2))
    for live in (dual, second):
        serves_over_ipv6(live)
        is_certified_in_both_families(live)
    second.cli("cleanup", second.name)
    assert str(ranges[3]) not in run("ip", "-6", "route").stdout + run("ip6tables-save").stdout
    serves_over_ipv6(dual)


@pytest.mark.long
def test_names_resolve_nothing_drifts_and_check_tries_both_families(dual):
    worker = dual.status()["nodes"][1]["address6"]
    assert dual.ssh("cp1", "getent ahostsv6 worker1.dual.k8s.internal").split()[0] == worker
    assert dual.ssh("worker1", "ip -6 -brief address show eth0 scope global").split()[2:] == [f"{worker}/64"]
    assert "nothing changed" in dual.deploy().stdout
    dual.has_not_drifted()
    dual.deploy_with(addons=[{"preset": "traefik", "version": "1.0.0"}])
    found = {each["check"]: each for each in dual.json("check", dual.name)}
    assert all("over IPv4 and IPv6" in found[name]["message"] for name in ("pod-network", "service", "dns"))
    assert dual.status()["ingress"]["address6"] in found["ingress"]["message"]

    status = dual.status()
    route = f"{next(ip_network(status['pods6']).subnets(new_prefix=64))} via {status['nodes'][0]['address6']}"
    dual.ssh("worker1", f"sudo ip -6 route delete {route}")
    found = {each["check"]: each for each in dual.json("check", dual.name, status=1)}
    dual.ssh("worker1", f"sudo ip -6 route add {route}")
    assert "worker1 has no route to the pods of cp1" in found["pod-network"]["message"]
    assert "fail over IPv6" in found["pod-network"]["message"]


@pytest.mark.long
def test_both_families_outlast_a_reboot_of_the_host_a_new_node_and_new_keys(dual):
    dual.cli("stop", dual.name)
    host.stop_network_and_pool(dual.name)
    dual.cli("start", dual.name)
    serves_over_ipv6(dual)
    dual.cli("replace", dual.name, "worker1", "--yes")
    # Without its certificate, the kubelet asks for one with both addresses.
    dual.ssh("worker1", "sudo sh -c 'rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet'")
    dual.cli("start", dual.name)
    is_certified_in_both_families(dual)
    dual.cli("certs", dual.name, "--rotate-ca", "--yes")
    is_certified_in_both_families(dual)
    serves_over_ipv6(dual)


@pytest.mark.long
def test_a_clone_has_an_ipv6_subnet_of_its_own(dual, own):
    clone = own("dual-copy")
    clone.home = dual.home
    [made], source = dual.json("clone", dual.name, "--name", clone.name), dual.status()
    assert [made[key] == source[key] for key in RANGES] == [False, True, True]
    assert source["nodes"][0]["address6"] not in clone.kubectl("get", "nodes,configmaps", "-A", "-o", "json")
    is_certified_in_both_families(clone)
    serves_over_ipv6(clone)


@pytest.mark.long
def test_the_apis_ipv6_address_moves_to_a_survivor(own):
    live = own("dual-ha", control_plane={"count": 3}, network={"ip_family": "dual"})
    live.deploy()
    is_certified_in_both_families(live)
    status = live.status()
    live.cli("kill", live.name, "--node", status["api_holder"])
    arguments = ("--server", status["endpoint6"], "--request-timeout=5s", "get", "--raw", "/readyz")
    eventually(lambda: live.kubectl(*arguments, status=None) == "ok", "the API answers over IPv6")
