"""The files that real Ansible gives a node. After an intended change, run this with UPDATE_GOLDEN=1."""

import base64
import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from provisioner.guest import digests
from provisioner.state.credentials import pki
from tests.support import golden
from tests.support.plans import REQUEST, plan, replan
from tests.support.programs import HOSTILE
from tests.unit.guest.sandbox import Sandbox, changes, needs_namespaces

pytestmark = needs_namespaces

GOLDEN = Path(__file__).with_name("golden")
HAPROXY, PROXY = "/etc/haproxy/haproxy.cfg", "/etc/provisioner/proxy.env"
MIRROR = "http://mirror.test"
EVERY_KIND = {"workers": 1, "etcd": 1, "load_balancer": 1}
PRIVATE = {
    "registry_mirrors": {
        "a.test:5000": {"url": "https://m.test/v2/team", "username": "ana", "password": HOSTILE}
    },
    "proxy": {"http": "http://ana:sesame@proxy.test:3128"},
}


@pytest.fixture
def node(tmp_path):
    """A sandbox with one control-plane node, which is also the balancer, configured."""
    sandbox = Sandbox(tmp_path, plan())
    sandbox.play("configure.yml")
    sandbox.give(replan(plan()))
    sandbox.nodes["cp1"].calls()
    return sandbox, sandbox.nodes["cp1"]


@pytest.mark.parametrize(("kind", "accel"), [("normal", "kvm"), ("emulated", "tcg")])
def test_each_kind_of_node_gets_its_files_and_a_second_run_changes_nothing(tmp_path, kind, accel):
    sandbox = Sandbox(tmp_path, plan(request=replace(REQUEST, accel=accel), **EVERY_KIND))
    sandbox.play("configure.yml")
    for name, node in sandbox.nodes.items():
        text = "".join(f"==> {path} {content}\n" for path, content in node.files().items())
        calls = "".join(f"systemctl {call}\n" for call in node.calls())
        golden.check(GOLDEN / f"{kind}-{name}.txt", f"{text}==> handlers\n{calls}")
    assert changes(sandbox.play("configure.yml")) == 0
    assert [call for node in sandbox.nodes.values() for call in node.calls()] == []


def test_a_node_of_a_fresh_image_has_run_every_handler_and_has_not_drifted(tmp_path):
    emulated = replace(REQUEST, accel="tcg")
    sandbox = Sandbox(tmp_path, plan())
    sandbox.play("configure.yml")  # This stands in for the bake.
    sandbox.give(plan(request=emulated), new=True, base_image_is_fresh=True)
    sandbox.play("configure.yml")
    sandbox.give(plan(request=emulated))
    assert changes(sandbox.play("configure.yml", "--check", "--diff")) == 0


def test_drift_is_shown_and_then_repaired_with_only_its_own_handler(node):
    sandbox, cp1 = node
    assert changes(sandbox.play("configure.yml", "--check", "--diff")) == 0
    before = cp1.files()
    (cp1 / HAPROXY).write_text((cp1 / HAPROXY).read_text().replace("maxconn 8192", "maxconn 7"))
    edited = cp1.files()
    assert "-    maxconn 7\n+    maxconn 8192\n" in sandbox.play("configure.yml", "--check", "--diff")
    assert (cp1.files(), cp1.calls()) == (edited, [])
    sandbox.play("configure.yml")
    assert (cp1.files(), cp1.calls()) == (before, ["reload-or-restart haproxy"])


def test_a_file_whose_handler_never_ran_is_put_into_effect_by_the_next_run(node):
    sandbox, cp1 = node
    (cp1 / HAPROXY).write_text("edited")
    cp1.broken.touch()
    sandbox.play("update-balancers.yml", status=2)
    assert "maxconn" in (cp1 / HAPROXY).read_text()
    cp1.broken.unlink()
    sandbox.play("update-balancers.yml")
    assert cp1.calls() == ["reload-or-restart haproxy"]
    assert changes(sandbox.play("configure.yml")) == 0


def test_a_change_of_mirrors_or_balancers_leaves_the_other_files_alone(node):
    sandbox, cp1 = node
    theirs = "/etc/containerd/certs.d/theirs.test/hosts.toml"
    edited = [
        HAPROXY,
        theirs,
        "/etc/systemd/system/containerd.service",
        "/etc/kubernetes/kubeadm-config.yaml",
    ]
    (cp1 / theirs).parent.mkdir(parents=True)
    for path in edited:
        (cp1 / path).write_text("edited")
    before = cp1.files()

    sandbox.give(replan(plan()), MIRROR)
    sandbox.play("update-registries.yml")
    assert MIRROR in (cp1 / "/etc/containerd/certs.d/docker.io/hosts.toml").read_text()
    assert cp1.calls() == []
    sandbox.give(replan(plan()))
    sandbox.play("update-registries.yml")
    assert cp1.files() == before

    (cp1 / "/usr/local/sbin/provisioner-check-balancer").write_text("edited")
    sandbox.play("update-balancers.yml")
    assert (cp1 / "/usr/local/sbin/provisioner-check-balancer").read_text() == "edited"


def test_text_stays_text_and_no_output_shows_a_secret(tmp_path):
    note = HOSTILE + "\n---\n{% raw %}"
    cluster = {"apiServer": {"extraArgs": {"note": note}}, "etcd": {"local": {"dataDir": "/{{ 7*7 }} $(x)'"}}}
    found = plan(kubeadm={"ClusterConfiguration": cluster}, **PRIVATE)
    sandbox = Sandbox(tmp_path, found, MIRROR)
    output, cp1 = sandbox.play("configure.yml", "--diff", "-vvv"), sandbox.nodes["cp1"]

    _, written, *_ = yaml.safe_load_all((cp1 / "/etc/kubernetes/kubeadm-config.yaml").read_text())
    assert written["apiServer"]["extraArgs"][-1]["value"] == note
    assert "ETCD_FOLDER='/{{ 7*7 }} $(x)'\"'\"''\n" in (cp1 / "/etc/provisioner/kubeadm.env").read_text()
    assert json.loads((cp1 / "/etc/cni/net.d/10-provisioner.conflist").read_text())["name"] == "provisioner"

    login = base64.b64encode(f"ana:{HOSTILE}".encode()).decode()
    for secret in (login, "sesame", "in two lines"):
        [holder] = [content for content in cp1.files().values() if secret in content]
        assert holder.startswith("600\n")
        assert secret not in output

    # The digests must be of the very text that Ansible writes.
    for path, text in (
        digests.registry_files(found, MIRROR) | digests.balancer_files(found, found.nodes[0])
    ).items():
        assert (cp1 / path).read_text() == text


def test_cas_come_and_go_and_the_users_own_stay(node, tmp_path):
    sandbox, cp1 = node
    pki.ensure(tmp_path / "pki")
    first, second = ((tmp_path / "pki" / name).read_text() for name in ("ca.crt", "etcd/ca.crt"))
    store = {"trust_folder": "/etc/anchors", "trust_command": "systemctl rebuilt"}
    (cp1 / "/etc/anchors").mkdir()
    (cp1 / "/etc/anchors/theirs.crt").write_text("theirs")
    for playbook, cas in (
        ("configure.yml", [first]),
        ("update-trust.yml", [second]),
        ("update-trust.yml", []),
    ):
        sandbox.give(replan(plan(), trusted_cas=cas), **store)
        sandbox.play(playbook)
        assert {path.read_text() for path in (cp1 / "/etc/anchors").iterdir()} == {"theirs", *cas}
        assert cp1.calls() == ["rebuilt", "--quiet is-active containerd", "restart containerd"]


def test_a_node_of_a_released_rocky_image_forgets_the_builders_name_server(tmp_path):
    found = plan(os="rocky-9")
    sandbox, gateway = Sandbox(tmp_path, found), found.addresses.gateway
    resolver = sandbox.nodes["cp1"] / "/etc/resolv.conf"
    resolver.write_text(f"; cloud-init\nnameserver {gateway}1\nnameserver {gateway}\nsearch a.test\n")
    sandbox.play("configure.yml")
    assert resolver.read_text() == f"; cloud-init\nnameserver {gateway}\nsearch a.test\n"
