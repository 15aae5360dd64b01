"""The node's script around kubeadm, in a folder, with a stand-in for kubeadm that fails on cue."""

import re
import subprocess

import pytest

from provisioner.guest import node_files
from tests.support.plans import plan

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
"""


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

    def run(*errors, **keys):
        found = plan(**keys)
        script = node_files.node_files(found, found.nodes[0], None, {})["/usr/local/sbin/provisioner-kubeadm"]
        script = re.sub(r"(?<=[ =])/(var|etc|run)/", r"./\1/", script.decode())
        assert not re.search(r"[ =]/[a-z]", script), "the script must stay inside the folder"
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
    kubeadm = {"ClusterConfiguration": {"etcd": {"local": {"dataDir": "/var/fast/etcd/"}}}}
    run_script("bad setting", kubeadm=kubeadm)
    (tmp_path / "var/fast/etcd/member/wal").mkdir(parents=True)
    assert run_script(kubeadm=kubeadm) == (0, ["reset --force", "init --config"])
    assert list((tmp_path / "var/fast/etcd").iterdir()) == []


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
    assert run_script()[0] == 0
    assert (tmp_path / KUBECONFIG).read_text().split() == [
        *("certificate-authority-data:", "Q0E="),
        *("client-certificate:", rotated),
        *("client-key:", rotated),
    ]


def test_a_kubelet_that_does_not_rotate_keeps_its_first_certificate(run_script, tmp_path):
    assert run_script()[0] == 0
    assert (tmp_path / KUBECONFIG).read_text() == EMBEDDED
