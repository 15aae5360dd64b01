from datetime import timedelta

import pytest

from provisioner import ConfigError
from provisioner.plan import access
from tests.support.plans import NOW


def rights(users=("ana",), role=None, namespace=None, quota=None, ttl="8h"):
    return access.plan_rights(users, role, namespace, quota or {}, ttl, NOW)


def test_the_default_role_depends_on_the_namespace():
    assert [each.role for each in (*rights(), *rights(namespace="a"))] == ["cluster-admin", "edit"]


def test_each_user_gets_a_namespace_of_her_name_once():
    found = rights(["Ana", "ben", "ana "], namespace="lab-{user}", ttl="90m")
    assert [(each.user, each.namespace) for each in found] == [("ana", "lab-ana"), ("ben", "lab-ben")]
    assert found[0].expires == NOW + timedelta(minutes=90)


def test_a_quota_is_written_as_kubernetes_reads_it():
    typed = {"Memory": "2GB", "limits.memory": "512m", "cpu": "500m", "pods": 10, "count/jobs.batch": "3"}
    typed |= {"hugepages-2Mi": "1Gi", "requests.storage": 5}
    assert rights(namespace="a", quota=typed)[0].quota == {
        "memory": "2Gi",
        "limits.memory": "512Mi",
        "cpu": "500m",
        "pods": "10",
        "count/jobs.batch": "3",
        "hugepages-2Mi": "1Gi",
        "requests.storage": "5Gi",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"users": []}, "no user"),
        ({"users": ["ana,ben"]}, "one --user for each"),
        ({"users": ["../ana"]}, "cannot be a user's name"),
        ({"users": ["system:masters"]}, "cannot be a user's name"),
        ({"users": ["a.b"], "namespace": "{user}"}, "write a-b"),
        ({"role": "edt"}, "did you mean edit"),
        ({"role": "cluster-admin", "namespace": "a"}, "could lift the quota"),
        ({"namespace": "kube-system"}, "Kubernetes' own"),
        ({"namespace": ""}, "--namespace"),
        ({"quota": {"pods": 1}}, "belongs to a namespace"),
        ({"namespace": "a", "quota": {"pod": 1}}, "did you mean pods"),
        ({"namespace": "a", "quota": {"memory": 2048}}, "write 2048MiB"),
        ({"namespace": "a", "quota": {"cpu": "two"}}, "number of cores"),
        ({"ttl": "8"}, "with a unit"),
        ({"ttl": "2020-01-01"}, "must lie ahead"),
    ],
)
def test_what_cannot_be_kept_is_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        rights(**arguments)


def test_the_longest_name_fits_in_a_certificate_and_only_ours_are_taken_for_grants():
    longest = access.identity("a" * access.MAX_USER, "0" * 2 * access.SERIAL_BYTES)
    assert (len(longest), access.is_identity(longest)) == (64, True)
    assert not any(map(access.is_identity, ["ana", "provisioner", "provisioner:probe:" + "0" * 16]))
