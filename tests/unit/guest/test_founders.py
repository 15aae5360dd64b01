"""The control-plane nodes of a new cluster start together, and each kubelet has its own credentials."""

import json
from ipaddress import IPv4Address

import pytest
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from provisioner.guest import kubeadm, variables
from provisioner.state.credentials import pki
from tests.support.plans import plan, replan


def names(nodes):
    return [node.name for node in nodes]


def inputs(found):
    return {node.name: variables.kubeadm_input(found, node, {}) for node in found.nodes}


def first_document(found, index):
    return kubeadm.configuration(found, found.nodes[index])[0]


def test_each_etcd_knows_its_peers_but_the_stored_configuration_does_not():
    found = plan(control_plane=3, workers=1, network={"cidr": "10.5.0.0/24"})
    *servers, worker = inputs(found).values()
    peers = "cp1=https://10.5.0.10:2380,cp2=https://10.5.0.11:2380,cp3=https://10.5.0.12:2380"
    for server in servers:
        [step] = json.loads(server["kubeadm_patches"]["etcd-founders+json.json"])
        assert (server["kubeadm_action"], step["value"]) == ("init", f"--initial-cluster={peers}")
        assert "initial-cluster" not in server["kubeadm_configuration"]
        assert server["kubeadm_etcd_folder"] == ""
    assert (worker["kubeadm_action"], list(worker["kubeadm_patches"])) == ("join", ["corednsdeployment.json"])


@pytest.mark.parametrize("keys", [{"control_plane": 1}, {"control_plane": 3, "etcd": 3}])
def test_a_lone_etcd_and_one_on_its_own_vms_need_no_list_of_founders(keys):
    first = inputs(plan(**keys))["cp1"]
    assert "etcd-founders+json.json" not in first["kubeadm_patches"]
    assert "DirAvailable" not in first["kubeadm_configuration"]


def test_kept_data_passes_kubeadms_check_wherever_it_is():
    found = plan(control_plane=3, kubeadm={"ClusterConfiguration": {"etcd": {"local": {"dataDir": "/a/b/"}}}})
    assert "DirAvailable--a-b-" in first_document(found, 1)["nodeRegistration"]["ignorePreflightErrors"]


def test_the_files_init_settings_are_for_the_first_node_and_its_join_settings_for_the_others():
    def flag(name):
        return {"nodeRegistration": {"kubeletExtraArgs": {"cert-dir": name}}}

    theirs = {"InitConfiguration": flag("/first"), "JoinConfiguration": flag("/other")}
    found = plan(control_plane=2, workers=1, kubeadm=theirs)
    assert [kubeadm.kubelet_certificate_folder(found, n) for n in found.nodes] == [
        "/first",
        "/other",
        "/other",
    ]
    assert ["addon" in first_document(found, index)["skipPhases"] for index in (0, 1)] == [False, True]


@pytest.mark.parametrize(
    "theirs",
    [
        {"InitConfiguration": {"patches": {"directory": "/mine"}}},
        {"JoinConfiguration": {"patches": {"directory": "/mine"}}},
        {"JoinConfiguration": {"skipPhases": ["control-plane-join/mark-control-plane"]}},
    ],
)
def test_settings_that_need_a_join_get_one(theirs):
    actions = [each["kubeadm_action"] for each in inputs(plan(control_plane=2, kubeadm=theirs)).values()]
    assert actions == ["init", "join-control-plane"]


def test_a_living_cluster_grows_by_joins():
    grown = replan(plan(), control_plane=3)
    assert (grown.founders, inputs(grown)["cp2"]["kubeadm_action"]) == ((), "join-control-plane")


@pytest.mark.parametrize("initialised", [False, True])
def test_an_unfinished_cluster_keeps_its_founders_or_starts_afresh(initialised):
    def again(**changes):
        found = replan(plan(control_plane=3), ready=False, request={"initialised": initialised}, **changes)
        return names(found.founders), [vm.record.name for vm in found.discard]

    three = ["cp1", "cp2", "cp3"]
    assert again(control_plane=3) == again(control_plane=5) == (three, [])
    assert again(control_plane=1) == (["cp1"], three)
    assert again(control_plane=3, lost=["cp3"]) == (three, ["cp1", "cp2"])


def test_an_unfinished_cluster_of_the_first_release_goes_on_with_its_one_founder():
    found = replan(plan(control_plane=3), ready=False, request={"founders": ("cp1",)}, control_plane=3)
    assert (names(found.founders), found.discard) == (["cp1"], ())


def test_a_kubelets_certificates_are_for_its_own_name_and_leave_no_copy(tmp_path):
    pki.ensure(tmp_path)
    before, address = set(tmp_path.rglob("*")), IPv4Address("10.5.0.11")
    issued = pki.kubelet_files(tmp_path, "worker1", address, serving=True)
    client, server = map(x509.load_pem_x509_certificate, issued.values())
    for certificate, use in (
        (client, ExtendedKeyUsageOID.CLIENT_AUTH),
        (server, ExtendedKeyUsageOID.SERVER_AUTH),
    ):
        assert certificate.subject.rfc4514_string() == "CN=system:node:worker1,O=system:nodes"
        assert list(certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value) == [use]
    alternatives = server.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [name.value for name in alternatives] == ["worker1", address]
    assert set(tmp_path.rglob("*")) == before
    assert list(pki.kubelet_files(tmp_path, "worker1", address, serving=False)) == ["kubelet-client.pem"]
