import grp
import os
from ipaddress import IPv4Network
from pathlib import Path
from types import SimpleNamespace

import pytest

from provisioner.host.checks import folders, local, network
from provisioner.host.settings import Settings


def by_check(findings):
    return {finding.check: finding for finding in findings}


def test_every_problem_has_a_remedy_and_nothing_is_created(tmp_path, monkeypatch, system):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(local, "System", lambda: system)
    new = tmp_path / "new"
    settings = Settings("qemu:///system", new / "state", None, "kvm", new / ".pool", new / "cache", None)
    findings = by_check(local.local_findings(settings))
    assert all(bool(finding.remedy) == (finding.level != "ok") for finding in findings.values())
    assert (findings["ssh"].level, findings["ansible-playbook"].level) == ("error", "ok")
    assert not new.exists()


@pytest.mark.parametrize(
    ("members", "groups", "level", "remedy"),
    [(["ada"], [77], "ok", ""), (["ada"], [], "warning", "newgrp"), ([], [], "warning", "-aG libvirt ada")],
)
def test_group_membership_counts_only_after_a_new_login(monkeypatch, members, groups, level, remedy):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    monkeypatch.setattr("os.getgroups", lambda: groups)
    monkeypatch.setattr("grp.getgrnam", lambda name: grp.struct_group((name, "x", 77, members)))
    monkeypatch.setattr("provisioner.host.facts.user", lambda: "ada")
    finding = local.libvirt_group()
    assert finding.level == level
    assert remedy in (finding.remedy or "")


@pytest.mark.parametrize(("accel", "level"), [("kvm", "error"), ("auto", "warning"), ("tcg", "ok")])
def test_missing_kvm_matters_as_much_as_it_was_asked_for(tmp_path, accel, level):
    assert local.kvm(accel, tmp_path / "kvm").level == level
    assert local.kvm(accel, Path(os.devnull)).level == "ok"


@pytest.mark.parametrize(("gib", "level"), [(1, "error"), (10, "warning"), (50, "ok")])
def test_pool_space(tmp_path, monkeypatch, gib, level):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=gib << 30))
    assert by_check(folders.pool(tmp_path / "a/b"))["pool space"].level == level


def test_a_private_parent_of_the_pool_is_named(tmp_path):
    tmp_path.chmod(0o700)
    assert "cannot enter" in by_check(folders.pool(tmp_path / "pool"))["pool access"].message
    assert by_check(folders.pool(Path("/usr/no-such/pool")))["pool access"].level == "ok"


@pytest.mark.parametrize(("path", "word"), [("/home/ada/vms", "home"), ("/srv/.vms/pool", "hidden")])
def test_a_pool_where_apparmor_objects_is_found_through_a_link(tmp_path, path, word):
    (tmp_path / "link").symlink_to(path)
    finding = by_check(folders.pool(tmp_path / "link"))["pool location"]
    assert finding.level == "warning"
    assert word in finding.message


def test_a_file_in_place_of_a_folder_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    assert folders.writable("state", tmp_path / "file/state", "--state-dir").level == "error"


def test_forwarding_is_a_problem_only_where_a_file_turns_it_off(system):
    assert network.forwarding(system).level == "ok"
    system.write("etc/sysctl.d/10-harden.conf", "net.ipv4.ip_forward = 0\n")
    assert "10-harden.conf" in network.forwarding(system).remedy
    system.write("etc/sysctl.d/90-vms.conf", "net.ipv4.ip_forward=1\n")
    assert network.forwarding(system).level == "ok"


def test_firewalld_matters_only_with_a_closed_mirror_on_this_host(system):
    mirror = "http://127.0.0.1:8080"
    system.failing.add("firewall-cmd")
    assert network.firewalld(system, mirror).level == "ok"
    system.start(50, "firewalld")
    assert network.firewalld(system, None).level == "ok"
    assert "--add-port=8080/tcp" in network.firewalld(system, mirror).remedy
    system.failing.clear()
    assert network.firewalld(system, mirror).level == "ok"


@pytest.mark.parametrize(
    ("no_proxy", "subnets", "level"),
    [
        ("localhost,127.0.0.0/8", None, "warning"),
        ("localhost, 192.168.0.0/16", None, "ok"),
        ("192.168.0.0/16", IPv4Network("10.77.0.0/16"), "warning"),
        ("10.0.0.0/8", IPv4Network("10.77.0.0/16"), "ok"),
        ("*", None, "ok"),
    ],
)
def test_a_proxy_must_exempt_the_clusters(monkeypatch, no_proxy, subnets, level):
    monkeypatch.setenv("HTTPS_PROXY", "http://ada:hunter2@proxy.test")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    finding = network.proxy(subnets)
    assert finding.level == level
    assert "hunter2" not in repr(finding)


def test_the_dns_mode_is_reported(system):
    assert network.host_dns(system).level == "warning"
    system.use("resolved")
    assert "resolved" in network.host_dns(system).message
