"""The node's script around kubeadm, in a folder, with a stand-in for kubeadm that fails on cue."""

import re
import subprocess

import pytest

from provisioner.guest import probes
from provisioner.guest.playbooks.ansible import PLAYBOOKS

SLOW = "request canceled (Client.Timeout exceeded while awaiting headers)"
KUBEADM = """
kubeadm() {
    echo "$1 $2" >>calls
    [ "$1" = reset ] || [ ! -s errors ] || { head -n 1 errors; sed -i 1d errors; return 1; }
}
sync() { :; }
systemctl() { echo "systemctl $*" >>calls; }
"""


def confined(script):
    """The text of a role's script, with each of its paths inside the working directory."""
    text = re.sub(r"(?<=[ =])/(var|etc|run)/", r"./\1/", (PLAYBOOKS / "roles" / script).read_text())
    assert not re.search(r"[ =]/(?!dev/null)[a-z]", text), "the script must stay inside the folder"
    return text


@pytest.fixture
def run_script(tmp_path):
    for folder in ("var/log", "run", "etc/provisioner/pki", "etc/provisioner/kubelet", "etc/kubernetes"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("kubelet-client.pem", "kubelet-server.pem", "kubelet.conf"):
        (tmp_path / "etc/provisioner/kubelet" / name).write_text(name)
        (tmp_path / "etc/provisioner/kubelet" / name).chmod(0o600)

    def run(*errors, action="init", etcd="./var/lib/etcd"):
        settings = f"ACTION={action}\nETCD_FOLDER='{etcd}'\nKUBELET_PKI='{tmp_path}/var/kubelet pki'\n"
        (tmp_path / "etc/provisioner/kubeadm.env").write_text(settings)
        script = confined("kubeadm/files/kubeadm.sh")
        (tmp_path / "errors").write_text("".join(f"error: {error}\n" for error in errors))
        (tmp_path / "calls").write_text("")
        with (tmp_path / "var/log/provisioner-kubeadm.log").open("w") as log:
            status = subprocess.run(["sh", "-c", KUBEADM + script], cwd=tmp_path, stdout=log).returncode
        return status, (tmp_path / "calls").read_text().splitlines()

    return run


def test_a_failed_run_is_reset_before_the_next_and_a_finished_one_is_never_repeated(run_script):
    assert run_script("bad setting") == (1, ["init --config"])
    assert run_script() == (0, ["reset --force", "init --config"])
    assert run_script() == (0, [])


def test_a_reset_empties_etcds_folder_wherever_that_is(run_script, tmp_path):
    run_script("bad setting", etcd="./var/fast disk/etcd")
    (tmp_path / "var/fast disk/etcd/member/wal").mkdir(parents=True)
    assert run_script(etcd="./var/fast disk/etcd") == (0, ["reset --force", "init --config"])
    assert list((tmp_path / "var/fast disk/etcd").iterdir()) == []


def test_slow_add_ons_are_tried_again_without_a_reset(run_script):
    assert run_script(f"error execution phase addon/coredns: {SLOW}") == (0, ["init --config", "init phase"])


def test_a_slow_api_server_earns_a_few_more_tries(run_script):
    status, calls = run_script(*[SLOW] * 9)
    assert (status, calls.count("init --config")) == (1, 4)


def test_a_member_that_has_peers_keeps_its_data_for_the_next_try(run_script, tmp_path):
    run_script("bad setting", etcd="")
    (tmp_path / "var/lib/etcd/member").mkdir(parents=True)
    assert run_script(etcd="")[0] == 0
    assert (tmp_path / "var/lib/etcd/member").exists()


@pytest.mark.parametrize("action", ["init", "join"])
def test_the_kubelet_finds_its_certificates_where_it_will_rotate_them(run_script, tmp_path, action):
    assert run_script(action=action)[0] == 0
    for use in ("client", "server"):
        current = tmp_path / f"var/kubelet pki/kubelet-{use}-current.pem"
        assert current.is_symlink()
        assert (current.read_text(), current.stat().st_mode & 0o777) == (f"kubelet-{use}.pem", 0o600)
    # kubeadm refuses to join a node that has this file already.
    assert (tmp_path / "etc/kubernetes/kubelet.conf").exists() == (action == "init")


def test_a_control_plane_node_tries_a_join_once_and_only_when_invited(run_script, tmp_path):
    assert run_script(action="join-control-plane") == (1, [])
    (tmp_path / probes.INVITATION.lstrip("/")).touch()
    assert run_script(SLOW, action="join-control-plane") == (1, ["join --config"])
    assert run_script(action="join-control-plane") == (1, [])


def test_a_worker_tries_a_slow_join_again_by_itself(run_script):
    assert run_script(SLOW, action="join") == (0, ["join --config", "reset --force", "join --config"])


def test_a_vm_for_etcd_gets_its_manifest_and_starts_its_own_kubelet(run_script, tmp_path):
    (tmp_path / "etc/provisioner/kubelet.yaml").write_text("standalone")
    assert run_script(action="etcd") == (0, ["init phase", "systemctl start kubelet"])
    assert (tmp_path / "var/lib/kubelet/config.yaml").read_text() == "standalone"
