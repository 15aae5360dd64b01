"""The node's script around kubeadm, in a folder, with a stand-in for kubeadm that fails on cue."""

import re
import subprocess

import pytest

from provisioner.guest.ansible import PLAYBOOKS

SLOW = "request canceled (Client.Timeout exceeded while awaiting headers)"
FLAGS, KUBECONFIG = "var/lib/kubelet/kubeadm-flags.env", "etc/kubernetes/kubelet.conf"
EMBEDDED = (
    "    certificate-authority-data: Q0E=\n    client-certificate-data: Qw==\n    client-key-data: Sw==\n"
)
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
    for folder in (
        "var/lib/provisioner",
        "var/lib/kubelet",
        "var/log",
        "etc/provisioner/pki",
        "etc/kubernetes",
    ):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / FLAGS).write_text('KUBELET_KUBEADM_ARGS="--node-ip=10.0.0.1"\n')
    (tmp_path / KUBECONFIG).write_text(EMBEDDED)

    (tmp_path / "finalize").write_text(confined("emulation/files/finalize-kubelet.sh"))
    (tmp_path / "finalize").chmod(0o755)

    def run(*errors, action="init", etcd="./var/lib/etcd", emulated=False):
        (tmp_path / "etc/provisioner/kubeadm.env").write_text(f"ACTION={action}\nETCD_FOLDER='{etcd}'\n")
        script = ("AFTER_INIT=./finalize\n" if emulated else "") + confined("kubeadm/files/kubeadm.sh")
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


@pytest.mark.parametrize(("flag", "folder"), [("", "./var/lib/kubelet/pki"), ("--cert-dir=./mine", "./mine")])
def test_the_first_kubelet_is_pointed_at_the_certificate_that_it_rotates(run_script, tmp_path, flag, folder):
    (tmp_path / FLAGS).write_text(f'KUBELET_KUBEADM_ARGS="--node-ip=10.0.0.1 {flag}"\n')
    rotated = f"{folder}/kubelet-client-current.pem"
    (tmp_path / folder).mkdir()
    (tmp_path / rotated).touch()
    assert run_script(emulated=True)[0] == 0
    assert (tmp_path / KUBECONFIG).read_text().split() == [
        *("certificate-authority-data:", "Q0E="),
        *("client-certificate:", rotated),
        *("client-key:", rotated),
    ]


def test_a_kubelet_that_does_not_rotate_keeps_its_first_certificate(run_script, tmp_path):
    assert run_script(emulated=True)[0] == 0
    assert (tmp_path / KUBECONFIG).read_text() == EMBEDDED


def test_without_emulation_the_kubelets_file_is_left_to_kubeadm(run_script, tmp_path):
    (tmp_path / "var/lib/kubelet/pki").mkdir()
    (tmp_path / "var/lib/kubelet/pki/kubelet-client-current.pem").touch()
    assert run_script()[0] == 0
    assert (tmp_path / KUBECONFIG).read_text() == EMBEDDED


def test_a_control_plane_node_tries_a_join_once_and_only_when_invited(run_script, tmp_path):
    assert run_script(action="join-control-plane") == (1, [])
    (tmp_path / "run/provisioner").mkdir(parents=True)
    (tmp_path / "run/provisioner/bootstrap.conf").touch()
    assert run_script(SLOW, action="join-control-plane") == (1, ["join --config"])
    assert run_script(action="join-control-plane") == (1, [])


def test_a_worker_tries_a_slow_join_again_by_itself(run_script):
    assert run_script(SLOW, action="join") == (0, ["join --config", "reset --force", "join --config"])


def test_a_vm_for_etcd_gets_its_manifest_and_starts_its_own_kubelet(run_script, tmp_path):
    (tmp_path / "etc/provisioner/kubelet.yaml").write_text("standalone")
    assert run_script(action="etcd") == (0, ["init phase", "systemctl start kubelet"])
    assert (tmp_path / "var/lib/kubelet/config.yaml").read_text() == "standalone"
