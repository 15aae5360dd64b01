"""A check removes what it made, and what killed checks left, and nothing else."""

import socket

import pytest

from provisioner import CancelledError, DeadlineError
from provisioner.cluster.check.namespaces import LABEL, MACHINE, NAMESPACES, VOLUMES
from provisioner.waiting import Deadline


def test_only_the_namespaces_of_dead_checks_are_cleared(world):
    cluster = world()

    def add(name, label=None, machine=None, **metadata):
        marks = {"labels": {LABEL: label or name}, "annotations": {MACHINE: machine or socket.gethostname()}}
        cluster.api.add(NAMESPACES, name, metadata=marks | metadata)

    add("provisioner-check-killed")
    add("provisioner-check-old", machine="elsewhere.test", creationTimestamp="2020-01-01T00:00:00Z")
    add("provisioner-check-running", machine="elsewhere.test")
    add("provisioner-check-copy", label="provisioner-check-killed")
    cluster.api.add(NAMESPACES, "provisioner-check-0123abcd")
    assert cluster.run()["cleanup"].message.endswith("provisioner-check-killed, provisioner-check-old")
    assert [name.rpartition("-")[2] for name in cluster.namespaces] == ["running", "copy", "0123abcd"]


@pytest.mark.parametrize("error", [CancelledError, DeadlineError, KeyboardInterrupt])
def test_the_namespace_goes_when_the_check_is_cut_short(world, error):
    cluster = world()

    def cut_short(_):
        assert cluster.namespaces == [cluster.namespace]
        if error is KeyboardInterrupt:
            raise error
        cluster.trial.deadline = Deadline(ends=0)
        if error is CancelledError:
            cluster.trial.deadline.cancelled.set()
        return {}

    cluster.proxy = cut_short
    with pytest.raises(error):
        cluster.run()
    assert cluster.namespaces == []


def test_a_retained_volume_of_the_check_is_deleted_and_a_users_is_not(world):
    cluster = world()
    made = {"annotations": {"pv.kubernetes.io/provisioned-by": "disks.test"}}
    for name, namespace in [("pvc-1", cluster.namespace), ("older", cluster.namespace), ("shop-1", "shop")]:
        spec = {"persistentVolumeReclaimPolicy": "Retain", "claimRef": {"namespace": namespace, "uid": "1"}}
        cluster.api.add(VOLUMES, name, metadata=made, spec=spec)

    def reclaim(namespace):
        cluster.api.purge(namespace)
        for volume in cluster.api.within(VOLUMES):
            if volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
                del cluster.api.objects[f"{VOLUMES}/{volume['metadata']['name']}"]

    cluster.api.controllers["deletion"] = reclaim
    assert cluster.run()["cleanup"].result == "passed"
    assert [volume["metadata"]["name"] for volume in cluster.api.within(VOLUMES)] == ["older", "shop-1"]


@pytest.mark.parametrize(
    ("holdups", "result"),
    [
        (["NamespaceDeletionDiscoveryFailure"], "passed"),
        (["NamespaceDeletionDiscoveryFailure", "NamespaceContentRemaining"], "failed"),
        ([], "failed"),
    ],
)
def test_an_api_that_is_down_holds_up_no_namespace_that_is_empty(world, holdups, result):
    cluster = world()
    status = {"conditions": [{"type": kind, "status": "True", "message": f"{kind}!"} for kind in holdups]}

    def finalize(_, body):
        if body["spec"]["finalizers"] == []:
            cluster.api.purge(body["metadata"]["name"])
        return 200, body

    cluster.api.controllers["deletion"] = lambda name: cluster.api.objects[f"{NAMESPACES}/{name}"].update(
        status=status
    )
    cluster.api.answers["PUT", "/finalize"] = finalize
    found = cluster.run()["cleanup"]
    assert (found.result, bool(cluster.namespaces)) == (result, result == "failed")
    assert result == "passed" or all(words in found.message for words in [cluster.namespace, *holdups])


def test_an_interrupted_check_warns_of_a_namespace_that_it_cannot_remove(world):
    cluster = world()

    def interrupt(_):
        raise KeyboardInterrupt

    cluster.proxy = interrupt
    cluster.api.answers["DELETE", cluster.namespace] = lambda *_: (500, {"message": "etcd is down"})
    with pytest.raises(KeyboardInterrupt):
        cluster.run()
    [warning] = [event.message for event in cluster.events if event.kind == "warning"]
    assert warning.startswith(f"the namespace {cluster.namespace} may be left")
