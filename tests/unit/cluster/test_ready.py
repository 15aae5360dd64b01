"""Ready needs fresh evidence. The API server and the nodes here are stand-ins that can lie by being stale."""

import itertools
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from provisioner import DeadlineError, GuestError
from provisioner.cluster.health import expiry, kubelets, leaders, ready
from provisioner.cluster.health.evidence import DnsProbe, Leases
from provisioner.cluster.remote.vms import vms_of
from provisioner.guest import balancer, kubeadm, probes
from provisioner.kube import coredns, serving
from provisioner.kube.etcd import EtcdMember
from provisioner.kube.https import ApiError
from provisioner.state.folder import Folder
from provisioner.waiting import Deadline
from tests.support.plans import NOW, plan


class Cluster:
    def __init__(self, *, stale=(), condition="True", boot="now", dns="now", etcd=True, certified=True):
        self.healthy, self.certified = etcd, certified
        self.stale, self.condition, self.boot, self.dns = set(stale), condition, boot, dns
        self.ticks, self.deleted, self.asked, self.slow_dns = itertools.count(1), [], [], 0
        self.looks, self.unready, self.said = 0, False, []
        self.answering, self.leaders_asked = set(), []
        self.addresses = ["fd00:1::10", "fd00:1::11"]

    def leases(self, namespace):
        def lease(name):
            at = NOW + timedelta(seconds=-60 if name in self.stale else next(self.ticks))
            return {
                "metadata": {"resourceVersion": "7"},
                "spec": {"renewTime": at.isoformat(), "holderIdentity": "cp1_x"},
            }

        return {
            name: lease(name)
            for name in (kubeadm.elected({}) if namespace == "kube-system" else ("cp1", "worker1"))
        }

    def nodes(self):
        self.looks += 1
        status = {
            "conditions": [{"type": "Ready", "status": self.condition}],
            "nodeInfo": {"bootID": self.boot},
            "addresses": [{"address": address} for address in self.addresses],
        }
        return {"cp1": {"status": status}, "worker1": {"status": status}}

    def items(self, path, **query):
        return []

    def members(self, addresses):
        if self.healthy is None:
            raise ApiError("etcd is not running")
        return [EtcdMember("1", "cp1", str(addresses[0]), self.healthy, True, False)]

    def leading(self, pki, shell, components, _):
        self.leaders_asked.append((shell.name, components))
        return self.answering & set(components)

    def ask(self, vms, call):
        if call.__name__ != "_query":
            return {vm: call(vm) for vm in vms}
        self.asked += [[vm.name for vm in vms]] if vms else []
        return dict.fromkeys(vms, GuestError("not yet") if len(self.asked) <= self.slow_dns else self.dns)

    def check_ready(self, server):
        if self.unready:
            raise ApiError("informer-sync failed")

    def delete(self, path, version):
        self.deleted.append(version)
        self.stale.remove(path.rpartition("/")[2])

    def say(self, *words):
        self.said.append(words)

    def wait(self, dead=(), seconds=0.2, new=False, **keys):
        found = plan(workers=1, **keys)
        deadline = Deadline().within(seconds + 9 * self.slow_dns)
        guests = SimpleNamespace(
            clients=SimpleNamespace(kube=self, etcd=self),
            folder=Folder(Path("/nonexistent")),
            site=None,
            report=SimpleNamespace(say=self.say, done=self.say, warn=self.say),
            tuning=replace(found.tuning, poll=0.05),
            shells=SimpleNamespace(of=lambda _: SimpleNamespace(ask=lambda script, root: ""), each=self.ask),
            waiter=SimpleNamespace(deadline=deadline, check_alive=lambda _: None),
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(expiry, "check_not_expired", lambda *_: None)
            patch.setattr(serving, "is_certified", lambda *_: self.certified)
            patch.setattr(leaders, "leading", self.leading)
            patch.setattr(kubelets, "in_touch", lambda *a: {vm for vm in a[2] if vm.name in self.answering})
            patch.setattr(balancer, "name_at", lambda *_: "cp1")
            ready.reach(guests, found.spec, vms_of(found.nodes), stopped_at=dict.fromkeys(dead, NOW), new=new)


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        (Cluster(stale=["worker1"]), "node worker1: timed out: its Lease is not being renewed"),
        (Cluster(stale=["kube-scheduler"]), "no kube-scheduler is leading"),
        (Cluster(condition="False"), "NotReady"),
        (Cluster(boot="earlier"), "earlier boot"),
        (Cluster(dns=GuestError("no DNS")), "no DNS"),
        (Cluster(etcd=False), "not a healthy member"),
        (Cluster(certified=False), "no valid serving certificate"),
    ],
)
def test_stale_or_missing_evidence_is_not_ready(cluster, cause):
    with pytest.raises(DeadlineError, match=cause):
        cluster.wait(dead=["worker1"])
    assert cluster.deleted == []


def test_an_api_server_that_is_not_ready_is_named_and_said_once():
    cluster = Cluster()
    cluster.unready = True
    with pytest.raises(DeadlineError, match="node cp1: timed out: informer-sync failed"):
        cluster.wait(seconds=1)
    assert cluster.looks > 2
    assert cluster.said[2:] == [("waiting for the API server", "cp1"), ("Ready", "worker1")]


def test_a_silent_etcd_is_not_blamed_on_the_api_server():
    cluster = Cluster(etcd=None)
    with pytest.raises(DeadlineError, match="etcd is not running"):
        cluster.wait(seconds=1)
    assert cluster.said[2:] == [("Ready", "cp1"), ("Ready", "worker1")]


def test_while_dns_is_starting_only_a_worker_asks_and_in_the_end_all_have():
    cluster = Cluster()
    cluster.slow_dns = 2
    cluster.wait()
    assert cluster.asked == [["cp1", "worker1"], ["worker1"], ["worker1"], ["cp1"]]


def test_while_dns_is_starting_the_api_server_is_asked_seldom_but_not_never():
    cluster = Cluster()
    cluster.slow_dns = 11
    cluster.wait()
    assert cluster.looks == 4


def test_after_a_boot_a_dead_leaders_lease_is_not_waited_out():
    cluster = Cluster(stale=["kube-scheduler"])
    cluster.wait(dead=["cp1"])
    assert cluster.deleted == ["7"]


def test_without_a_pod_network_joined_nodes_are_enough_but_must_be_alive():
    Cluster(condition="False", dns=GuestError("no DNS")).wait(network={"cni": "none"})
    with pytest.raises(DeadlineError):
        Cluster(stale=["cp1"]).wait(network={"cni": "none"})


def test_a_component_that_holds_no_election_is_not_waited_for():
    overrides = {"ClusterConfiguration": {"scheduler": {"extraArgs": {"leader-elect": "false"}}}}
    cluster = Cluster(stale=["kube-scheduler"])
    cluster.wait(dead=["cp1"], kubeadm=overrides)
    assert cluster.deleted == []


def test_a_lease_that_appears_during_the_wait_needs_no_renewal():
    leases, lease = Leases(), {"spec": {"renewTime": "2030-01-01T00:00:00.000000Z"}}
    leases.update({"cp1": lease})
    leases.update({"cp1": lease, "worker1": lease})
    assert [leases.advanced(name) for name in ("cp1", "worker1", "worker2")] == [False, True, False]


def test_in_a_new_cluster_no_lease_needs_a_renewal_but_the_kubelet_must_answer():
    Cluster(stale=["worker1", "kube-scheduler"]).wait(new=True, seconds=60)
    with pytest.raises(DeadlineError, match="no valid serving certificate"):
        Cluster(stale=["worker1"], certified=False).wait(new=True)


def test_kubelets_and_leaders_that_answer_spare_the_wait_for_their_leases():
    everything = ["cp1", "worker1", "kube-controller-manager", "kube-scheduler"]
    cluster = Cluster(stale=everything)
    cluster.answering = set(everything)
    cluster.wait()
    assert cluster.looks == 1
    assert cluster.leaders_asked == [("cp1", everything[2:])]


def test_a_holder_that_does_not_lead_is_asked_once_and_is_never_taken_for_a_leader():
    cluster = Cluster(stale=["kube-scheduler"])
    cluster.answering = {"cp1", "worker1", "kube-controller-manager"}
    with pytest.raises(DeadlineError, match="no kube-scheduler is leading"):
        cluster.wait(seconds=1)
    assert (cluster.looks > 2, len(cluster.leaders_asked)) == (True, 1)


DUAL = {"ip_family": "dual", "cidr6": "fd00:1::/64", "services6": "fd00:3::/112"}


def test_a_dual_stack_cluster_is_ready_only_with_its_ipv6_addresses(monkeypatch):
    cluster, given, silent = Cluster(), [], set()
    monkeypatch.setattr(coredns, "add_address", lambda _, address: not given.append(str(address)))
    monkeypatch.setattr(probes, "greets", lambda _, address, __: str(address) not in silent)
    cluster.wait(network=DUAL, seconds=60)
    assert given == ["fd00:3::a"]
    silent.add("fd00:1::11")
    with pytest.raises(DeadlineError, match="the host does not reach it at fd00:1::11"):
        cluster.wait(network=DUAL)
    cluster.addresses.remove("fd00:1::10")
    with pytest.raises(DeadlineError, match="its Node lacks the address fd00:1::10"):
        cluster.wait(network=DUAL)


def test_a_dual_stack_clusters_dns_is_asked_in_both_families(monkeypatch):
    found, asked = plan(network=DUAL), []
    monkeypatch.setattr(probes, "ask_dns", lambda _, server, *__: asked.append(str(server)) or "boot")
    shells = SimpleNamespace(each=lambda vms, call: {vm: call(None) for vm in vms})
    assert DnsProbe(shells, found.spec, vms_of(found.nodes), 1).ask() == {}
    assert asked == ["10.96.0.10", "fd00:3::a"]
