"""The checks that every cluster gets, and the causes that they name."""

import pytest

from provisioner.cluster.check.egress import ways_out
from tests.support import plans

BASIC = ["status", "api", "pods", "logs", "exec", "pod-network", "service", "dns", "egress"]
OPTIONAL = ["volume", "load-balancer", "ingress", "metrics", "network-policy"]
COREDNS = "/apis/apps/v1/namespaces/kube-system/deployments"


def having(found, result):
    return [name for name, each in found.items() if each.result == result]


def failing(action, error="timed out", nodes=None):
    return lambda node, probe: error if probe[0] == action and (nodes is None or node in nodes) else None


def cut_off(name):
    """Requests between that node's pod and the others fail, both ways."""
    return lambda node, probe: "timed out" if probe[0] == "fetch" and name in (node, probe[1][4:]) else None


def test_a_plain_cluster_passes_and_skips_what_it_lacks(world):
    cluster = world()
    found = cluster.run()
    assert (having(found, "passed"), having(found, "skipped")) == ([*BASIC, "cleanup"], OPTIONAL)
    assert list(found["dns"].to_json()) == ["check", "result", "message"]
    assert cluster.namespaces == []


def test_each_kubernetes_node_gets_a_pod_that_tolerates_all_and_pulls_nothing(world):
    cluster = world(etcd=1, load_balancer=1)
    assert having(cluster.run(), "failed") == []
    specs = [pod["spec"] for pod in cluster.api.created["pods"]]
    assert [spec["nodeName"] for spec in specs] == ["cp1", "worker1", "worker2"]
    for spec in specs:
        [container] = spec["containers"]
        assert (spec["tolerations"], container["imagePullPolicy"]) == ([{"operator": "Exists"}], "Never")
        assert all(mount["readOnly"] for mount in container["volumeMounts"])


def test_every_pair_of_fifty_nodes_is_tried_with_one_exec_for_each_node(world):
    cluster = world(workers=49)
    assert "all 2450 directions" in cluster.run()["pod-network"].message
    rounds = [(node, probes) for node, probes in cluster.execs if str(probes[0][1]).startswith("web-")]
    assert len(rounds) == 50
    assert len({(node, probe[1]) for node, probes in rounds for probe in probes}) == 2450


def test_a_single_node_gets_a_second_pod_to_talk_to(world):
    cluster = world(workers=0)
    assert cluster.run()["pod-network"].result == "passed"
    assert "peer-cp1" in [probes[0][1] for _, probes in cluster.execs]


def test_a_probe_that_fails_at_first_is_repeated(world):
    cluster, errors = world(), ["Connection refused"]
    cluster.error_of = lambda _, probe: errors.pop() if probe[0] == "resolve" and errors else None
    assert (cluster.run()["dns"].result, errors) == ("passed", [])


def test_a_stopped_cluster_fails_at_once_and_says_how_to_start_it(world):
    cluster = world(off=("cp1", "worker1", "worker2"))
    found = cluster.run()
    assert found.pop("status").message == "the cluster is stopped\nnext: run `provisioner start test1`"
    assert having(found, "skipped") == list(found)
    assert (found["dns"].message, cluster.api.created) == ("the check `status` has failed", {})


def test_without_its_etcd_vm_the_api_is_not_asked(world):
    assert world(etcd=1, off=("etcd1",)).run()["api"].result == "skipped"


def test_a_node_that_is_off_fails_the_status_and_the_others_are_still_checked(world):
    found = world(off=("worker2",)).run()
    assert having(found, "failed") == ["status"]
    assert "worker2 is off" in found["status"].message
    assert found["pods"].message.endswith("left out, as they are down: worker2")
    assert "between 2 nodes" in found["pod-network"].message


def test_without_a_pod_network_the_pods_use_the_nodes_own(world):
    cluster = world(network={"cni": "none"})
    for node in cluster.api.within("/api/v1/nodes"):
        node["status"] = {}
    found = cluster.run()
    assert having(found, "passed") == ["status", "api", "pods", "logs", "exec", "cleanup"]
    assert all("`cni: none`" in found[name].message for name in ["pod-network", "dns", "egress", *OPTIONAL])
    assert all(pod["spec"]["hostNetwork"] for pod in cluster.api.created["pods"])


def state(**body):
    return {"containerStatuses": [{"name": "agent", "state": body}]}


@pytest.mark.parametrize(
    ("scheduled", "status", "cause"),
    [
        (False, {}, "kube-scheduler may be down"),
        (False, {"conditions": [{"type": "PodScheduled", "message": "Too many pods"}]}, "Too many pods"),
        (True, {}, "the kubelet has not taken it up"),
        (True, {"phase": "Failed", "message": "DiskPressure"}, "refused or evicted it: DiskPressure"),
        (
            True,
            state(waiting={"reason": "ErrImageNeverPull"}),
            "lost its sandbox image, example.test/pause:3",
        ),
        (True, state(waiting={"reason": "ContainerCreating"}), "no IP addresses available"),
        (True, state(terminated={"exitCode": 127, "message": "a\nno libc\n"}), "status 127: no libc"),
    ],
)
def test_a_pod_that_does_not_start_is_explained_and_the_other_nodes_go_on(world, scheduled, status, cause):
    cluster = world()

    def start(path, pod):
        cluster.start_pod(path, pod)
        if pod["spec"]["nodeName"] == "worker1":
            pod["status"], pod["spec"]["nodeName"] = status, "worker1" if scheduled else None
            cluster.warn("no IP addresses available")

    cluster.api.controllers["pods"] = start
    found = cluster.run()
    assert having(found, "failed") == ["pods"]
    assert found["pods"].message.startswith("no pod starts on worker1: ")
    assert cause in found["pods"].message
    assert "from 2 nodes" in found["dns"].message


def test_a_webhook_that_denies_the_pods_is_quoted(world):
    cluster, denial = world(), 'admission webhook "a.test" denied the request: no hostPath'
    cluster.api.answers["POST", "/pods"] = lambda *_: (400, {"message": denial})
    found = cluster.run()
    assert f"{denial}\nnext: exempt" in found["pods"].message
    assert (having(found, "passed"), cluster.namespaces) == (["status", "api", "cleanup"], [])


def test_a_kubelet_without_a_certificate_fails_logs_and_exec(world):
    cluster, error = world(), "remote error: tls: internal error"
    cluster.exec_errors["worker2"] = error
    cluster.api.answers = {("GET", "worker2/log"): lambda *_: (500, {"message": error})} | cluster.api.answers
    found = cluster.run()
    assert having(found, "failed") == ["logs", "exec"]
    for name in ("logs", "exec"):
        assert "on worker2: " in found[name].message
        assert "serving certificate" in found[name].message
    assert "all 4 directions" in found["pod-network"].message


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("without_routes", "worker1 has no route to the pods of cp1, worker2; 4 of 6 requests"),
        ("not_forwarding", "worker1 does not forward packets"),
        (None, "every failure involves worker1"),
    ],
)
def test_the_node_that_breaks_the_pod_network_is_named(world, fault, cause):
    cluster = world()
    cluster.error_of = cut_off("worker1")
    if fault:
        getattr(cluster, fault).add("worker1")
    found = cluster.run()
    assert having(found, "failed") == ["pod-network"]
    assert found["pod-network"].message.startswith(cause)
    assert found["dns"].message == "the check `pod-network` has failed"


def test_when_no_pair_works_the_host_is_suspected(world):
    cluster = world()
    cluster.error_of = failing("fetch")
    assert "`provisioner doctor`" in cluster.run()["pod-network"].message


@pytest.mark.parametrize(
    ("endpoints", "cause"), [([], "kube-controller-manager"), ([{}], "on cp1: timed out")]
)
def test_a_service_fails_for_want_of_endpoints_or_of_kube_proxy(world, endpoints, cause):
    cluster = world()
    cluster.error_of = lambda node, probe: "timed out" if (node, probe[1]) == ("cp1", "10.96.0.7") else None
    slices = f"/apis/discovery.k8s.io/v1/namespaces/{cluster.namespace}/endpointslices"
    cluster.api.add(
        slices, "a", metadata={"labels": {"kubernetes.io/service-name": "web"}}, endpoints=endpoints
    )
    assert cause in cluster.run()["service"].message


@pytest.mark.parametrize(
    ("replicas", "ready", "cause"),
    [
        (None, False, "the cluster has no CoreDNS"),
        (0, False, "CoreDNS is scaled to 0"),
        (2, False, "no pod of CoreDNS is Ready"),
        (2, True, "CoreDNS runs, so its Corefile"),
    ],
)
def test_a_dns_failure_says_how_coredns_is_and_skips_a_registry_that_has_a_name(
    world, replicas, ready, cause
):
    cluster = world()
    cluster.error_of = failing("resolve")
    if replicas is not None:
        cluster.api.add(COREDNS, "coredns", spec={"replicas": replicas})
    status = {"podIP": "a", "conditions": [{"type": "Ready", "status": str(ready)}]}
    labels = {"labels": {"k8s-app": "kube-dns"}}
    cluster.api.add("/api/v1/namespaces/kube-system/pods", "coredns-a", metadata=labels, status=status)
    found = cluster.run()
    assert found["dns"].message.startswith(cause)
    assert (having(found, "failed"), found["egress"].result) == (["dns"], "skipped")


@pytest.mark.parametrize(
    ("on_node", "cause"),
    [
        (None, "worker1 itself does, so its pods' packets are likely not masqueraded"),
        ("timed out", "nor does worker1 itself"),
        ("the proxy answers 407", "the proxy refuses the login"),
    ],
)
def test_a_blocked_way_out_is_laid_to_the_pods_the_host_or_the_proxy(world, on_node, cause):
    cluster = world()
    cluster.variables = {"HTTPS_PROXY": "http://ana:s3cret@proxy.test:3128"}
    cluster.error_of, cluster.error_on_node = failing("reach", nodes=["worker1"]), lambda *_: on_node
    message = cluster.run()["egress"].message
    assert f"through the proxy http://proxy.test:3128 on worker1: timed out; {cause}" in message
    assert "s3cret" not in message


@pytest.mark.parametrize(
    ("mirror", "own", "urls"),
    [
        (None, {}, ["https://registry.k8s.io/v2/"]),
        ("http://m.test", {}, ["http://m.test/registry.k8s.io/v2/"]),
        (None, {"docker.io": "https://a.test", "quay.io": "https://a.test"}, ["https://a.test/v2/"]),
        (
            "http://m.test",
            {"docker.io": "https://a.test/v2/hub"},
            ["http://m.test/registry.k8s.io/v2/", "https://a.test/v2/hub/"],
        ),
    ],
)
def test_the_way_out_is_what_the_nodes_pull_from(mirror, own, urls):
    assert [way.url for way in ways_out(plans.spec(registry_mirrors=own), mirror, {})] == urls


@pytest.mark.parametrize(
    ("mirror", "no_proxy", "proxy"),
    [
        ("http://a.b.test", "", "plain"),
        ("https://a.b.test", "localhost,10.0.0.0/8", "secure"),
        ("https://a.b.test", "b.test", None),
        ("https://a.b.test", "*.b.test", None),
        ("https://b.test", ".b.test", "secure"),
        ("https://ab.test", "b.test", "secure"),
        ("https://b.test", "b.test:443", None),
        ("https://b.test:5000", "b.test:443", "secure"),
        ("http://10.1.2.3:8080", "10.0.0.0/8", None),
        ("http://10.1.2.3:8080", "10.1.2.3:8080", None),
        ("http://10.1.2.3:8080", "*", None),
    ],
)
def test_the_proxy_is_chosen_by_scheme_and_no_proxy(mirror, no_proxy, proxy):
    variables = {"HTTP_PROXY": "plain", "HTTPS_PROXY": "secure", "NO_PROXY": no_proxy}
    assert [way.proxy for way in ways_out(plans.spec(), mirror, variables)] == [proxy]
