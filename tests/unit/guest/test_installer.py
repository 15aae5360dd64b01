"""The script that puts a node's files in place, with a folder for the node's root."""

import subprocess

import pytest

from provisioner.guest import node_files

ACTIVATE = {"/usr/local/sbin/provisioner-activate": b"#!/bin/sh\n"}


@pytest.fixture
def install(tmp_path):
    def run(files):
        script = node_files.installer(files | ACTIVATE).decode()
        for path in ('"/var/', " /var/", "=/var/", "\n/usr/", "-C /"):
            assert path in script
            script = script.replace(path, path.replace("/", f"{tmp_path}/", 1))
        subprocess.run(["sh"], input="sync() { :; }\n" + script, text=True, check=True)

    return run


def test_only_files_that_have_changed_since_the_last_time_are_unpacked(install, tmp_path):
    install({"/etc/same": b"1", "/etc/a b:5000/changed": b"1"})
    (tmp_path / "etc/same").write_text("edited on the node")
    install({"/etc/same": b"1", "/etc/a b:5000/changed": b"2", "/etc/new": b"3"})
    found = [(tmp_path / "etc" / name).read_text() for name in ("same", "a b:5000/changed", "new")]
    assert found == ["edited on the node", "2", "3"]


def test_a_node_of_an_earlier_release_keeps_the_balancers_files_that_it_has(install, tmp_path):
    balancers = {"/etc/haproxy/haproxy.cfg": b"1", "/etc/keepalived/keepalived.conf": b"1"}
    for folder in ("var/lib/provisioner", "etc/haproxy"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "var/lib/provisioner/balancer-digest").write_text("abc")
    (tmp_path / "etc/haproxy/haproxy.cfg").write_text("edited on the node")
    install(balancers | {"/etc/provisioner/balancer-digest": b"abc"})
    assert (tmp_path / "etc/haproxy/haproxy.cfg").read_text() == "edited on the node"
