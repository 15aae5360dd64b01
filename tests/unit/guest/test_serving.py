from ipaddress import IPv4Address

import pytest
from cryptography import x509

from provisioner.kube.serving import KnownNodes, objection
from tests.support.requests import serving_request

OWN, OTHER = IPv4Address("10.5.0.11"), IPv4Address("10.5.0.10")
KNOWN = KnownNodes({"worker1": OWN, "cp1": OTHER}, "test1.k8s.internal")
NAMES = (x509.DNSName("worker1"), x509.DNSName("worker1.test1.k8s.internal"), x509.IPAddress(OWN))


def judge(subject="CN=system:node:worker1,O=system:nodes", names=NAMES, **more):
    requester = {"username": "system:node:worker1", "groups": ["system:nodes"], **more}
    return objection(serving_request("csr", subject, list(names), **requester), KNOWN)


def test_a_nodes_own_names_are_approved():
    assert judge() is None


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"names": [*NAMES, x509.IPAddress(OTHER)]}, "'10.5.0.10', which is not worker1's"),
        ({"names": [x509.DNSName("cp1")]}, "which is not worker1's"),
        ({"names": [x509.DNSName("*.test1.k8s.internal")]}, "which is not"),
        ({"names": [x509.UniformResourceIdentifier("worker1")]}, "which is not"),
        ({"names": []}, "no name"),
        ({"subject": "CN=system:node:cp1,O=system:nodes"}, "subject"),
        ({"subject": "CN=system:node:worker1,O=system:nodes,O=system:masters"}, "subject"),
        ({"username": "system:node:worker9"}, "not a node"),
        ({"username": "worker1"}, "not a node"),
        ({"groups": ["system:bootstrappers"]}, "not a node"),
        ({"usages": ["server auth", "client auth"]}, "other uses"),
        ({"request": "bm90IFBFTQ=="}, "cannot be read"),
    ],
)
def test_anything_else_is_not(changes, reason):
    assert reason in judge(**changes)
