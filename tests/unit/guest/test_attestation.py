"""The attested join: the host's real code and the node's real program, against real swtpm."""

import base64
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from uuid import UUID

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization as ser
from cryptography.hazmat.primitives.asymmetric import ec

from provisioner.cluster import folder_files
from provisioner.cluster.credentials import attestation, node_files
from provisioner.cluster.remote.vms import vm_of, vms_of
from provisioner.deploy.phases import join
from provisioner.errors import ConfigError, ConflictError, GuestError
from provisioner.guest import certificates, kubeadm
from provisioner.guest.tpm import orders, sealing
from provisioner.plan.changes import Change
from provisioner.plan.model.records import Role
from provisioner.state.credentials import keys, pins, pki, renewal
from provisioner.state.folder import Folder
from tests.support.plans import REQUEST, plan, replan
from tests.support.tpms import Swtpm, TpmNode, needs_swtpm
from tests.unit.guest.sandbox import Sandbox, changes, needs_namespaces

pytestmark = needs_swtpm
needs_tools = pytest.mark.skipif(not shutil.which("tpm2_createek"), reason="needs tpm2-tools")

WITH_TPM = {"workers": [{"name": "worker", "count": 1, "tpm": True}]}


class Cluster:
    """cp1 has no TPM, and worker1 has one."""

    def __init__(self, path, node, uuid=REQUEST.uuid):
        request = replace(REQUEST, folder=path, uuid=uuid)
        self.plan, self.node, self.folder = plan(request=request, **WITH_TPM), node, Folder(path)
        self.vms, self.warnings = vms_of(self.plan.nodes), []
        keys.ssh_key(self.folder.key)
        pki.ensure(self.folder.pki)
        self.guests = SimpleNamespace(
            folder=self.folder,
            tuning=self.plan.tuning,
            report=SimpleNamespace(warn=self.warnings.append),
            on_each=lambda vms, step: {vm: step({"worker1": node}[vm.name], vm) for vm in vms},
        )
        self.pin = self.folder.endorsement_key("worker1")

    def attest(self):
        return list(
            join.attest(SimpleNamespace(plan=self.plan, new_nodes=self.plan.nodes, guests=self.guests))
        )

    def verify(self):
        attestation.verify(self.guests, self.plan.spec, self.vms)

    def issue(self):
        return folder_files.kubelet_files(self.plan, self.plan.nodes[1])


@pytest.fixture
def node(tmp_path):
    made = TpmNode("worker1", tmp_path / "node")
    yield made
    made.tpm.cut_power()


@pytest.fixture
def cluster(tmp_path, node):
    made = Cluster(tmp_path / "test1", node)
    assert made.attest() == [Change("attest", "node", "worker1")]
    return made


def pair(pem):
    """The certificate and the key's number, which must belong together."""
    certificate, key = x509.load_pem_x509_certificate(pem), ser.load_pem_private_key(pem, None)
    assert certificate.public_key() == key.public_key()
    return certificate, key.private_numbers().private_value


def forms_of(pem):
    number = pair(pem)[1].to_bytes(32, "big")
    in_base64 = [base64.b64encode(bytes(shift) + number)[4:-4] for shift in range(3)]
    return [number, number.hex().encode(), *in_base64, b"PRIVATE KEY"]


def rotate_as_the_kubelet(node, name, pem):
    (node.memory / f"{name}-2030-01-01.pem").write_bytes(pem)
    (node.memory / "updated").symlink_to(node.memory / f"{name}-2030-01-01.pem")
    (node.memory / "updated").replace(node.memory / f"{name}-current.pem")


def test_the_keys_are_open_in_memory_and_nowhere_else(cluster, node):
    client, server = node.opened(), node.opened("kubelet-server")
    assert pair(client)[0].subject.rfc4514_string() == "CN=system:node:worker1,O=system:nodes"
    assert renewal.signer(cluster.folder.pki, pair(server)[0]) == "ca"
    assert node.memory.stat().st_mode & 0o777 == 0o700
    folder_files.prepare_roles(cluster.plan, None, (), cluster.plan.nodes)
    elsewhere = [*node.disk.iterdir(), cluster.folder.variables("worker1")]
    text = b"".join(path.read_bytes() for path in elsewhere) + "".join(node.sent).encode()
    assert [form for pem in (client, server) for form in forms_of(pem) if form in text] == []
    assert "kubelet-client.pem" in cluster.folder.variables("cp1").read_text()


def test_the_node_opens_them_by_itself_after_any_number_of_power_cuts(cluster, node):
    first = node.opened(), node.opened("kubelet-server")
    # swtpm locks an object that is guarded against dictionary attacks after three.
    for _ in range(5):
        node.reboot()
        node.run_program("open")
        assert (node.opened(), node.opened("kubelet-server")) == first


def test_the_same_disk_is_of_no_use_on_another_tpm_and_the_true_node_comes_back(cluster, node, tmp_path):
    first, pin, record = node.opened(), cluster.pin.read_bytes(), (node.disk / "sealed.json").read_bytes()
    own = node.boot_with(Swtpm(tmp_path / "other"))
    for verb in ("open", "credential"):
        with pytest.raises(GuestError, match="sealed to another TPM; `provisioner replace`"):
            node.run_program(verb)
    for command in (cluster.verify, cluster.attest):
        with pytest.raises(ConflictError, match="the TPM of worker1 is not the one") as refusal:
            command()
        assert "`provisioner replace test1 worker1`" in refusal.value.hint
    assert list(node.memory.iterdir()) == []
    assert (cluster.pin.read_bytes(), (node.disk / "sealed.json").read_bytes()) == (pin, record)

    node.boot_with(own)
    cluster.verify()
    assert node.opened() == first


def test_it_is_the_tpm_that_refuses_and_not_just_the_program(cluster, node, tmp_path):
    node.boot_with(Swtpm(tmp_path / "other"))
    record = json.loads((node.disk / "sealed.json").read_bytes())
    record["endorsement_key"] = json.loads(node.run_program("answer", "{}"))["endorsement_key"]
    (node.disk / "sealed.json").write_text(json.dumps(record))
    with pytest.raises(GuestError, match="the TPM refuses ActivateCredential"):
        node.run_program("open")
    assert list(node.memory.iterdir()) == []


def test_in_an_unfinished_rotation_the_remedy_is_one_that_works_then(cluster, node, tmp_path):
    node.boot_with(Swtpm(tmp_path / "other"))
    cluster.folder.rotation.mkdir()
    with pytest.raises(ConflictError) as refusal:
        cluster.verify()
    assert "finish the rotation of the CAs, and run `provisioner replace" in refusal.value.hint


def test_to_name_the_pinned_key_is_no_proof(cluster, node, monkeypatch):
    said = node.run_program("answer", node.sent[0])
    monkeypatch.setattr(node, "feed", lambda *_: said)
    with pytest.raises(ConflictError, match="is not the one"):
        cluster.verify()


@pytest.mark.parametrize("said", ["", "[]", "{}", '{"proof": "", "endorsement_key": "03", "sealed_to": ""}'])
def test_an_answer_that_makes_no_sense_pins_nothing(tmp_path, said):
    cluster = Cluster(tmp_path / "test1", SimpleNamespace(name="worker1", feed=lambda *_: said))
    with pytest.raises(GuestError, match="cannot be read"):
        cluster.attest()
    assert not cluster.pin.exists()


def test_a_deploy_that_is_run_again_keeps_the_pin(cluster, node):
    pin, first = cluster.pin.read_bytes(), node.opened()
    cluster.attest()
    second = node.opened()
    node.reboot()
    node.run_program("open")
    assert (cluster.pin.read_bytes(), cluster.warnings) == (pin, [])
    assert first != second == node.opened()


@pytest.mark.parametrize("name", ["kubelet-client", "kubelet-server"])
def test_what_the_kubelet_has_rotated_outlasts_a_reboot(cluster, node, name):
    rotated = cluster.issue()[f"{name}.pem"]
    rotate_as_the_kubelet(node, name, rotated)
    node.run_program("keep")
    node.reboot()
    node.run_program("open")
    assert pair(node.opened(name)) == pair(rotated)
    assert [form for form in forms_of(rotated) if form in (node.disk / "sealed.json").read_bytes()] == []


def test_a_key_that_starts_with_zeros_is_kept_whole(cluster, node):
    key = ec.derive_private_key(0x100, ec.SECP256R1())
    certificate = cluster.issue()["kubelet-client.pem"].partition(b"-----BEGIN EC")[0]
    attestation.seal(cluster.guests, {cluster.vms[1]: {"kubelet-client.pem": certificate + pki.pem_of(key)}})
    assert ser.load_pem_private_key(node.opened(), None).private_numbers() == key.private_numbers()


def test_a_key_that_cannot_be_sealed_is_reported_and_the_old_one_stays(cluster, node):
    first, other = node.opened(), pki.pem_of(ec.generate_private_key(ec.SECP384R1()))
    certificate = cluster.issue()["kubelet-client.pem"].partition(b"-----BEGIN EC")[0]
    rotate_as_the_kubelet(node, "kubelet-client", certificate + other)
    with pytest.raises(GuestError, match="not on the curve P-256"):
        cluster.verify()
    node.reboot()
    cluster.verify()
    assert node.opened() == first


def test_a_renewed_certificate_outlasts_a_reboot(cluster, node):
    def run(script, stdin, root):
        for path in ('"/etc/', '"/var/'):
            script = script.replace(path, f'"{node.home}/none/')
        script = script.replace(kubeadm.SEALED_KUBELET_PKI, str(node.memory))
        script = script.replace("python3", sys.executable, 1)
        return subprocess.run(script, shell=True, input=stdin, capture_output=True, text=True).stdout

    shell, (old, key) = SimpleNamespace(run=run), pair(node.opened())
    found = certificates.read(shell)
    assert len(found) == 2
    new = {path: renewal.renewed(cluster.folder.pki, renewal.parse(pem)) for path, pem in found.items()}
    certificates.write(shell, new)
    cluster.verify()
    node.reboot()
    node.run_program("open")
    assert old != pair(node.opened())[0]
    assert pair(node.opened()) == (renewal.parse(new[f"{node.memory}/kubelet-client-current.pem"]), key)


@pytest.mark.parametrize("content", [None, b"", b"-----BEGIN PUBLIC KEY-----\nxx"])
def test_a_lost_pin_is_fetched_back(cluster, content):
    pin = cluster.pin.read_bytes()
    cluster.pin.unlink() if content is None else cluster.pin.write_bytes(content)
    cluster.verify()
    assert cluster.pin.read_bytes() == pin
    assert cluster.warnings == [f"{cluster.pin} was gone or damaged, and is fetched back from worker1"]


def test_a_lost_pin_lets_no_other_tpm_in(cluster, node, tmp_path):
    pin = cluster.pin.read_bytes()
    node.boot_with(Swtpm(tmp_path / "other"))
    for command in (cluster.verify, cluster.attest):
        cluster.pin.unlink()
        with pytest.raises(ConflictError, match="is not the one"):
            command()
        assert cluster.pin.read_bytes() == pin

    cluster.pin.unlink()
    (node.disk / "sealed.json").unlink()
    with pytest.raises(ConflictError, match="no copy that this folder has vouched for"):
        cluster.verify()
    assert not cluster.pin.exists()


def test_a_voucher_holds_for_one_folder_one_vm_and_one_key(cluster, node, tmp_path):
    key, vm = pins.read(cluster.folder, "worker1"), cluster.vms[1].uuid
    voucher = pins.voucher(cluster.folder, vm, key)
    node.boot_with(Swtpm(tmp_path / "other"))
    assert pins.vouches(cluster.folder, vm, key, voucher)
    assert not pins.vouches(cluster.folder, UUID(int=7), key, voucher)
    assert not pins.vouches(cluster.folder, vm, orders.challenge(node, None, 1).key, voucher)
    assert not pins.vouches(Cluster(tmp_path / "test2", node).folder, vm, key, voucher)


def test_a_clone_pins_its_own_tpm_and_gets_its_own_keys(cluster, node, tmp_path):
    node.boot_with(Swtpm(tmp_path / "other"))
    clone = Cluster(tmp_path / "clone", node, UUID(int=2))
    clone.attest()
    node.reboot()
    clone.verify()
    assert clone.pin.read_bytes() != cluster.pin.read_bytes()
    assert renewal.signer(clone.folder.pki, pair(node.opened())[0]) == "ca"


def test_new_cas_put_no_key_among_the_files_of_a_worker_with_a_tpm(cluster):
    vm, flags = (
        cluster.vms[1],
        {"/var/lib/kubelet/kubeadm-flags.env": 'A="--cert-dir=/run/provisioner-kubelet"'},
    )
    identity = node_files.Identity(cluster.folder.pki, "https://a", Role.CONTROL_PLANE, True, with_tpm=[vm])
    edit = node_files.edit_for(identity, vm, flags)
    assert (sorted(edit.write), edit.link) == (
        ["/etc/kubernetes/kubelet.conf", "/etc/kubernetes/pki/ca.crt"],
        {},
    )
    assert "/run/provisioner-kubelet/kubelet-client-current.pem" in edit.write["/etc/kubernetes/kubelet.conf"]


@pytest.mark.parametrize("content", [None, "", "[]", '{"version": 1}', '{"version": 2}'])
def test_a_damaged_file_on_the_node_names_the_remedy(cluster, node, content):
    path = node.disk / "sealed.json"
    path.unlink() if content is None else path.write_text(content)
    node.reboot()
    with pytest.raises(GuestError, match="is gone or damaged; `provisioner replace`"):
        node.run_program("open")


def test_a_node_without_the_device_says_so(node):
    node.tpm.device = node.home / "none"
    impatient = orders.PROGRAM.read_text().replace("DEVICE_SECONDS = 20", "DEVICE_SECONDS = 0")
    with pytest.raises(GuestError, match=r"the VM has no TPM 2\.0, or its kernel lacks the driver"):
        node.run_program("answer", "{}", impatient)


def test_kubeadm_gets_the_credential_from_a_plugin(cluster, node):
    first = node.opened()
    node.reboot()
    user = kubeadm.kubeconfig(cluster.plan, cluster.plan.nodes[1], "the CA")["users"][0]["user"]
    assert list(user) == ["exec"]
    answer = json.loads(node.run_program(*user["exec"]["args"]))
    assert (answer["apiVersion"], answer["kind"]) == (user["exec"]["apiVersion"], "ExecCredential")
    assert (answer["status"]["clientCertificateData"] + answer["status"]["clientKeyData"]).encode() == first


@needs_tools
def test_the_pin_is_the_standard_endorsement_key_and_tpm2_tools_open_what_the_host_seals(cluster, node):
    state, secret = node.tpm.state, bytes(range(32))
    node.tpm.tools(
        "tpm2_createek -G rsa -c 0x81010001; tpm2_readpublic -c 0x81010001 -f pem -o ek.pem;"
        "tpm2_createak -C 0x81010001 -G ecc -c ak.ctx -n ak.name; tpm2_flushcontext -t;"
        "tpm2_evictcontrol -c ak.ctx 0x81010002"
    )
    assert (state / "ek.pem").read_bytes() == cluster.pin.read_bytes()
    key, name = pins.read(cluster.folder, "worker1"), (state / "ak.name").read_bytes()
    (state / "sealed").write_bytes(
        bytes.fromhex("badcc0de00000001") + sealing.make_credential(key, name, secret)
    )
    node.tpm.tools(
        "tpm2_startauthsession --policy-session -S session; tpm2_policysecret -S session -c e;"
        "tpm2_activatecredential -c 0x81010002 -C 0x81010001 -P session:session -i sealed -o opened"
    )
    assert (state / "opened").read_bytes() == secret


@needs_tools
def test_a_workload_that_clears_the_tpm_costs_the_node_nothing(cluster, node):
    first = node.opened()
    node.tpm.tools("tpm2_clear")
    node.reboot()
    cluster.verify()
    assert node.opened() == first


def test_only_the_kubelets_of_nodes_with_a_tpm_keep_their_keys_in_memory():
    def folder(documents):
        flags = documents[0]["nodeRegistration"]["kubeletExtraArgs"]
        return [flag["value"] for flag in flags if flag["name"] == "cert-dir"]

    keys = {"control_plane": {"count": 1, "tpm": True}, "workers": 1}
    new, old = plan(**keys), replan(plan(**keys), **keys)
    expected = [[kubeadm.SEALED_KUBELET_PKI], []]
    assert [folder(kubeadm.configuration(new, node)) for node in new.nodes] == expected
    assert [folder(kubeadm.reconfiguration(old, node)) for node in old.nodes] == expected
    founder = kubeadm.kubeconfig(new, new.nodes[0], "the CA")["users"][0]["user"]
    assert founder["client-key"] == f"{kubeadm.SEALED_KUBELET_PKI}/kubelet-client-current.pem"
    assert attestation.with_tpm(new.spec, vms_of(new.nodes)) == [vm_of(new.nodes[0])]
    assert [c.name for c in new.changes if c.action == "attest"] == ["cp1"]


@pytest.mark.parametrize(
    "keys",
    [
        {"workers": [{"name": "worker", "count": 1, "tpm": True, "kubelet": {"cert-dir": "/pki"}}]},
        WITH_TPM
        | {
            "kubeadm": {"JoinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": {"cert-dir": "/pki"}}}}
        },
    ],
)
def test_a_folder_for_the_kubelets_keys_is_refused(keys):
    with pytest.raises(ConfigError, match=r"worker1 has a TPM, so .* cert-dir cannot be set"):
        plan(**keys)


@needs_namespaces
def test_only_a_node_with_a_tpm_gets_the_roles_files(tmp_path):
    sandbox = Sandbox(tmp_path, plan(**WITH_TPM))
    sandbox.play("configure.yml")
    ours = {name: sorted(path for path in n.files() if "tpm" in path) for name, n in sandbox.nodes.items()}
    assert ours == {
        "cp1": [],
        "worker1": [
            "/etc/systemd/system/kubelet.service.d/tpm.conf",
            "/etc/systemd/system/provisioner-tpm.path",
            "/etc/systemd/system/provisioner-tpm.service",
            "/usr/local/sbin/provisioner-tpm",
        ],
    }
    files = sandbox.nodes["worker1"].files()
    assert files["/usr/local/sbin/provisioner-tpm"] == f"755\n{orders.PROGRAM.read_text()}"
    opened = f"{kubeadm.SEALED_KUBELET_PKI}/kubelet-client-opened.pem"
    assert files["/etc/provisioner/kubelet/kubelet-client.pem"] == f"-> {opened}\n"
    assert "daemon-reload" in sandbox.nodes["worker1"].calls()
    sandbox.give(replan(plan(**WITH_TPM), **WITH_TPM))
    assert changes(sandbox.play("configure.yml", "--check", "--diff")) == 0
