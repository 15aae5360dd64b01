"""The recipe's version follows the files of the bake, and no others."""

import shutil

import pytest

from provisioner.guest.playbooks.ansible import PLAYBOOKS
from provisioner.guest.playbooks.recipe import baked_from, recipe_version


@pytest.mark.parametrize(
    ("file", "baked"),
    [
        ("bake.yml", True),
        ("library/file_set.py", True),
        ("action_plugins/file_set.py", True),
        ("roles/packages/tasks/apt.yml", True),
        ("roles/containerd/templates/config.toml.j2", True),
        ("roles/kubeadm/files/kubeadm.sh", True),
        ("roles/kubelet/files/kubelet.service", True),
        ("roles/seal/defaults/main.yml", True),
        ("configure.yml", False),
        ("roles/load_balancer/templates/haproxy.cfg.j2", False),
        ("roles/emulation/templates/scheduling.conf.j2", False),
        ("roles/upgrade/files/upgrade.sh", False),
    ],
)
def test_only_an_edit_of_the_bake_changes_the_version(tmp_path, file, baked):
    copy = shutil.copytree(PLAYBOOKS, tmp_path / "playbooks")
    with (copy / file).open("a") as edited:
        edited.write("# edited\n")
    assert (recipe_version(copy) != recipe_version()) == baked


def test_every_file_that_a_role_lists_as_baked_counts():
    listed = [
        path
        for variables in PLAYBOOKS.glob("roles/*/vars/main.yml")
        for path in variables.parents[1].glob("files/*")
        if f"'{path.name}'" in variables.read_text()
    ]
    assert listed
    assert set(listed) <= set(baked_from())
