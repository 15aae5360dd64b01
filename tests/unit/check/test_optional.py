"""The checks of what only some clusters have."""

import pytest

from provisioner.cluster.check.agent import PORT

CLASSES, VOLUMES = "/apis/storage.k8s.io/v1/storageclasses", "/api/v1/persistentvolumes"
METRICS = "/apis/metrics.k8s.io/v1beta1/nodes"


def with_storage(cluster, provisioner="disks.test"):
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    cluster.api.add(CLASSES, "other", provisioner="other.test")
    cluster.api.add(CLASSES, "fast", metadata=default, provisioner=provisioner)
    return cluster


def test_a_volume_is_tried_on_a_node_without_taints(world):
    cluster = with_storage(world())
    cluster.api.objects["/api/v1/nodes/cp1"]["spec"]["taints"] = [{"key": "a", "effect": "NoSchedule"}]
    assert cluster.run()["volume"].result == "passed"
    [claim], writer = cluster.api.created["persistentvolumeclaims"], cluster.api.created["pods"][-1]["spec"]
    assert (claim["spec"]["storageClassName"], writer["nodeName"]) == ("fast", "worker1")
    assert writer["volumes"][-1]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]


@pytest.mark.parametrize(
    ("phase", "cause"),
    [("Pending", "gets no volume: it went wrong"), ("Bound", "cannot use a volume of fast")],
)
def test_a_volume_that_is_not_made_or_not_mounted_is_explained(world, phase, cause):
    cluster = with_storage(world())

    def stall(_, claim):
        claim["status"] = {"phase": phase}
        cluster.api.controllers["pods"] = lambda _, pod: pod.update(status={"phase": "Pending"})
        cluster.warn("it went wrong")

    cluster.api.controllers["persistentvolumeclaims"] = stall
    found = cluster.run()["volume"]
    assert (found.result, cause in found.message, "disks.test" in found.message) == ("failed", True, True)


@pytest.mark.parametrize("provisioner", ["disks.test", "kubernetes.io/no-provisioner"])
def test_no_claim_is_made_that_could_take_a_users_volume(world, provisioner):
    cluster = with_storage(world(), provisioner)
    if provisioner == "disks.test":
        cluster.api.add(VOLUMES, "mine", spec={"storageClassName": "fast"})
    assert cluster.run()["volume"].result == "skipped"
    assert "persistentvolumeclaims" not in cluster.api.created


def with_balancer(cluster, given):
    def assign(path, service):
        cluster.allocate(path, service)
        if service["spec"]["type"] == "LoadBalancer":
            service["status"] = {"loadBalancer": {"ingress": given}}

    cluster.api.controllers["services"] = assign
    return cluster


@pytest.mark.parametrize(
    ("given", "page", "result", "words"),
    [
        ([{"ip": "192.0.2.9"}], "{}/web-cp1", "passed", "LoadBalancer at 192.0.2.9"),
        ([{"ip": "192.0.2.9"}], "welcome", "failed", "not from the check's pod"),
        ([{"ip": "192.0.2.8"}], "", "failed", "no node announces the address"),
        ([], "", "failed", "gets no address"),
        ([{"hostname": "a.test"}], "", "skipped", "no IP address"),
    ],
)
def test_a_load_balancer_must_give_an_address_that_leads_to_the_pods(world, given, page, result, words):
    cluster = with_balancer(world(addons=["metallb"]), given)
    cluster.serve("192.0.2.9", PORT, lambda _: (200, page.format(cluster.namespace)))
    found = cluster.run()["load-balancer"]
    assert (found.result, words in found.message) == (result, True), found


def test_a_load_balancer_of_the_users_own_is_known_by_a_service_that_has_an_address(world):
    cluster = world()
    cluster.api.add("/api/v1/services", "shop", status={"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}})
    assert "gets no address" in cluster.run()["load-balancer"].message


@pytest.mark.parametrize("port", [80, 443])
def test_the_ingress_is_asked_for_the_checks_own_name_and_may_redirect_to_https(world, port):
    cluster = world(addons=["traefik"])
    default = {"annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}
    cluster.api.add("/apis/networking.k8s.io/v1/ingressclasses", "another", metadata=default)
    cluster.api.add("/apis/networking.k8s.io/v1/ingressclasses", "traefik")

    def route(host):
        [spec] = [each["spec"] for each in cluster.api.created["ingresses"]]
        ours = (spec["ingressClassName"], spec["rules"][0]["host"]) == ("traefik", host)
        return (200, f"{cluster.namespace}/web-cp1") if ours else (404, "")

    cluster.serve(cluster.plan.addresses.ingress, 80, lambda _: (308, ""))
    cluster.serve(cluster.plan.addresses.ingress, port, route)
    assert cluster.run()["ingress"].result == "passed"


@pytest.mark.parametrize(
    ("port", "cause"), [(80, "has not taken up the Ingress"), (81, "traefik is likely down")]
)
def test_an_ingress_that_is_down_is_told_from_one_that_has_no_route(world, port, cause):
    cluster = world(addons=["traefik"])
    cluster.serve(cluster.plan.addresses.ingress, port, lambda _: (404, ""))
    found = cluster.run()["ingress"]
    assert (found.result, cause in found.message) == ("failed", True), found


@pytest.mark.parametrize(
    ("measured", "result", "words"),
    [
        (["cp1", "worker1", "worker2"], "passed", "3 nodes"),
        (["cp1", "worker2"], "failed", "no metrics of worker1;"),
        (None, "failed", "metrics-server is down"),
    ],
)
def test_the_metrics_api_must_have_every_node(world, measured, result, words):
    cluster, spec = world(), {"group": "metrics.k8s.io", "version": "v1beta1"}
    cluster.api.add("/apis/apiregistration.k8s.io/v1/apiservices", "v1beta1.metrics.k8s.io", spec=spec)
    for name in measured or ():
        cluster.api.add(METRICS, name, usage={"cpu": "1m"})
    if measured is None:
        cluster.api.answers["GET", METRICS] = lambda *_: (503, "service unavailable")
    found = cluster.run()["metrics"]
    assert (found.result, words in found.message) == (result, True), found


def test_a_metrics_preset_whose_api_is_missing_fails(world):
    assert world(addons=["metrics-server"]).run()["metrics"].result == "failed"


@pytest.mark.parametrize(
    ("cni", "obeyed", "result", "words"),
    [
        ("calico", 2, "passed", "blocks traffic"),
        ("none", 2, "passed", "blocks traffic"),
        ("cilium", 1, "failed", "what a policy allows is blocked"),
        ("cilium", 0, "failed", "has no effect"),
        ("none", 0, "skipped", "that you installed enforces no"),
        ("flannel", 0, "skipped", "flannel enforces no"),
    ],
)
def test_a_policy_must_block_and_allow_where_the_pod_network_enforces_them(world, cni, obeyed, result, words):
    """The pod network obeys only the first `obeyed` policies."""
    cluster = world(network={"cni": cni})

    def enforce(_, probe):
        specs = [each["spec"] for each in cluster.api.created.get("networkpolicies", [])[:obeyed]]
        applying = [s for s in specs if probe[1].startswith(s["podSelector"]["matchLabels"]["app"])]
        allowed = [rule["from"][0]["podSelector"]["matchLabels"] for s in applying for rule in s["ingress"]]
        return "timed out" if applying and {"app": "web"} not in allowed else None

    cluster.error_of = enforce
    found = cluster.run()["network-policy"]
    assert (found.result, words in found.message) == (result, True), found
