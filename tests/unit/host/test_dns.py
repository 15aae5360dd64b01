import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from ipaddress import IPv4Network
from pathlib import Path

import pytest

from provisioner.errors import ConfigError, ProvisionerError
from provisioner.host import dns
from provisioner.host.dns import DnsOutcome
from provisioner.host.dns.system import System
from provisioner.host.facts import find_tool

MODES = ["resolved", "networkmanager", "dnsmasq"]
each_mode = pytest.mark.parametrize("mode", MODES)


def make_zone(tmp_path, number):
    folder = tmp_path / f"l'été $(x) {number}"
    folder.mkdir()
    cidr = IPv4Network(f"192.168.{number}.0/24")
    return dns.DnsZone(
        f"id-{number}", f"test{number}", "k8s.internal", cidr[1], f"virbr-{number}", cidr, folder
    )


@pytest.fixture
def zone(tmp_path):
    return make_zone(tmp_path, 1)


def test_the_folder_holds_a_forwarding_rule_and_networkmanagers_mode(zone):
    files = dns.folder_files(zone)
    rule = files["libvirt_test1-k8s.internal_dnsmasq.conf"]
    assert rule.splitlines()[1:] == ["server=/test1.k8s.internal/192.168.1.1"]
    assert files["localdns-test1-k8s.internal.conf"].endswith("[main]\ndns=dnsmasq\n")


@each_mode
def test_a_resolver_is_detected_only_in_its_own_network_namespace(system, mode):
    system.use(mode, here=False)
    assert dns.detect(system=system) is None
    shutil.rmtree(next(system.root.glob("proc/[0-9]*")))
    system.use(mode)
    assert dns.detect(system=system) == mode


@each_mode
def test_a_resolver_that_the_host_does_not_ask_is_not_detected(system, mode):
    system.use(mode)
    system.write("etc/resolv.conf", "nameserver 192.0.2.1\n")
    assert dns.detect(system=system) is None


def test_resolved_comes_before_the_networkmanager_that_feeds_it(system):
    system.use("resolved")
    system.use("networkmanager")
    system.write("etc/nsswitch.conf", "hosts: files resolve [!UNAVAIL=return] dns\n")
    assert dns.detect(system=system) == "resolved"


def test_libvirts_dnsmasq_is_no_resolver_and_auto_then_only_warns(system, zone):
    system.start(40, "dnsmasq", "--conf-file=/var/lib/libvirt/dnsmasq/default.conf", unit="libvirtd.service")
    outcome = dns.install(zone, "auto", system=system)
    assert (outcome.changed, len(outcome.warnings), system.files(), system.commands) == (False, 1, {}, [])


@each_mode
def test_a_named_resolver_of_another_namespace_is_left_alone(system, zone, mode):
    system.use(mode, here=False)
    assert "not running here" in dns.install(zone, mode, system=system).warnings[0]
    assert not dns.installed(zone.uuid, system=system)


@each_mode
def test_a_second_install_changes_nothing(system, zone, mode):
    system.use(mode)
    assert dns.install(zone, "auto", system=system) == DnsOutcome(changed=True)
    system.commands.clear()
    assert dns.install(zone, "auto", system=system) == DnsOutcome(changed=False)
    assert not system.commands
    (path,) = dns.installed(zone.uuid, system=system)
    assert path.stat().st_mode & 0o777 == 0o644


@each_mode
def test_removal_needs_no_folder_and_spares_the_neighbour_and_shared_files(system, zone, tmp_path, mode):
    system.use(mode)
    dns.install(make_zone(tmp_path, 10), mode, system=system)
    before = system.files()
    dns.install(zone, mode, system=system)
    zone.folder.rmdir()
    system.commands.clear()
    assert dns.remove(zone.uuid, system=system) == DnsOutcome(changed=True)
    assert system.commands
    assert system.files() == before
    assert dns.remove(zone.uuid, system=system) == DnsOutcome(changed=False)


def test_networkmanagers_mode_outlives_the_last_cluster(system, zone):
    system.use("networkmanager")
    dns.install(zone, "auto", system=system)
    dns.remove(zone.uuid, system=system)
    assert "dns=dnsmasq" in system.read("etc/NetworkManager/conf.d/provisioner-dnsmasq.conf")


@pytest.mark.parametrize("obstacle", ["port 53", "not installed", "was edited"])
def test_networkmanager_is_not_switched_to_a_dnsmasq_that_cannot_start(system, zone, obstacle):
    system.use("networkmanager")
    if obstacle == "port 53":
        system.listen("127.0.0.1")
    elif obstacle == "not installed":
        system.failing.add("dnsmasq")
    else:
        system.write("etc/NetworkManager/conf.d/provisioner-dnsmasq.conf", "# no\n")
    before = system.files()
    assert dns.detect(system=system) is None
    assert obstacle in dns.install(zone, "networkmanager", system=system).warnings[0]
    assert system.files() == before


def test_a_dnsmasq_that_reads_no_folder_gets_the_line_to_add(system, zone):
    system.start(30, "dnsmasq", unit="dnsmasq.service")
    assert "conf-dir=/etc/dnsmasq.d" in dns.install(zone, "auto", system=system).warnings[0]


def test_removal_does_not_start_a_stopped_dnsmasq(system, zone):
    system.use("dnsmasq")
    dns.install(zone, "auto", system=system)
    shutil.rmtree(system.root / "proc/30")
    system.commands.clear()
    assert dns.remove(zone.uuid, system=system).changed
    assert not system.commands


def test_a_unit_is_not_started_while_its_bridge_is_away(system, zone):
    system.use("resolved")
    assert dns.install(replace(zone, bridge="virbr-2"), "auto", system=system) == DnsOutcome(changed=True)
    assert system.commands == ["systemctl reenable provisioner-dns-id-1.service"]


def test_a_bridge_that_stays_loses_its_route(system, zone):
    system.use("resolved")
    dns.install(zone, "auto", system=system)
    dns.install(zone, "none", system=system)
    assert "resolvectl revert virbr-1" in system.commands


def test_a_changed_mode_takes_the_old_file_away(system, zone):
    for mode in MODES:
        system.use(mode)
        assert dns.install(zone, mode, system=system) == DnsOutcome(changed=True)
        assert len(dns.installed(zone.uuid, system=system)) == 1
    assert dns.install(zone, "none", system=system) == DnsOutcome(changed=True)
    assert not dns.installed(zone.uuid, system=system)


@each_mode
def test_a_failing_resolver_is_a_warning_and_the_next_run_finishes(system, zone, mode):
    system.use(mode)
    system.failing.update({"systemctl", "nmcli"})
    (warning,) = dns.install(zone, mode, system=system).warnings
    assert "failed: broken" in warning
    assert "sudo install" not in warning
    system.failing.clear()
    assert dns.install(zone, mode, system=system) == DnsOutcome(changed=True)


@each_mode
def test_without_root_the_printed_commands_do_the_same(system, zone, mode):
    def run_as_root(warning):
        sudo = 'sudo() { case $1 in install|rm) "$@";; *) echo "$@";; esac; }\n'
        rest = subprocess.check_output(["sh", "-ec", sudo + warning.split("run:")[1]], text=True)
        for line in rest.splitlines():
            system.run(*line.split())

    system.use(mode)
    user, before = replace(system, privileged=False), system.files()
    outcome = dns.install(zone, "auto", system=user)
    assert (outcome.changed, system.files(), system.commands) == (False, before, [])
    run_as_root(*outcome.warnings)
    assert dns.install(zone, "auto", system=user) == DnsOutcome()
    run_as_root(*dns.remove(zone.uuid, system=user).warnings)
    assert not dns.installed(zone.uuid, system=user)


def test_anothers_file_is_neither_overwritten_nor_removed(system, zone):
    system.use("dnsmasq")
    system.write("etc/dnsmasq.d/provisioner-id-1.conf", "mine\n")
    assert "not this cluster's" in dns.install(zone, "auto", system=system).warnings[0]
    assert dns.remove(zone.uuid, system=system) == DnsOutcome()
    assert system.read("etc/dnsmasq.d/provisioner-id-1.conf") == "mine\n"


def test_a_predecessors_file_is_named_but_kept(system, zone):
    system.use("dnsmasq")
    dns.install(replace(zone, uuid="old"), "auto", system=system)
    (warning,) = dns.install(zone, "auto", system=system).warnings
    assert f"sudo rm -f {dns.installed('old', system=system)[0]}" in warning


def test_clusters_installed_at_once_all_take_effect(system, tmp_path):
    system.use("dnsmasq")
    zones = [make_zone(tmp_path, number) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        outcomes = set(pool.map(lambda zone: dns.install(zone, "auto", system=system), zones))
    assert outcomes == {DnsOutcome(changed=True)}


@pytest.mark.parametrize("change", [{"uuid": "../x"}, {"domain": "a\nb"}, {"bridge": "br 0"}])
def test_values_that_would_break_a_file_are_refused(zone, change):
    with pytest.raises(ConfigError):
        replace(zone, **change)


@pytest.mark.parametrize(
    ("mode", "checker"),
    [
        ("dnsmasq", ("dnsmasq", "--test", "-C")),
        ("networkmanager", ("dnsmasq", "--test", "-C")),
        ("resolved", ("systemd-analyze", "verify")),
    ],
)
def test_the_real_program_accepts_the_file(system, zone, mode, checker):
    program = find_tool(checker[0]) or pytest.skip(f"needs {checker[0]}")
    system.use(mode)
    dns.install(zone, mode, system=system)
    (path,) = dns.installed(zone.uuid, system=system)
    path.write_text(path.read_text().replace("resolvectl", "true"))
    result = subprocess.run([program, *checker[1:], path], capture_output=True, text=True)
    assert result.returncode == 0
    assert path.name not in result.stderr


def test_real_processes_are_found_with_their_arguments_and_age(tmp_path):
    program = tmp_path / f"nap-{os.getpid()}"
    program.symlink_to(shutil.which("cat"))
    before = time.time()
    with subprocess.Popen([program, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        child.stdin.write(b"\n")
        child.stdout.readline()
        (process,) = System().processes(program.name)
    assert process.arguments[1] == "-"
    assert before - 0.02 <= process.started <= time.time()


def test_a_real_command_fails_with_its_own_words():
    with pytest.raises(ProvisionerError, match="sh failed: no way"):
        System().run("sh", "-c", "echo no way >&2; exit 1")


def test_the_package_needs_only_the_standard_library_errors_and_waiting(tmp_path):
    source = Path(dns.__file__).parents[2]
    shutil.copytree(source / "host/dns", tmp_path / "provisioner/host/dns")
    for module in ("errors.py", "secrecy.py", "waiting.py"):
        shutil.copy(source / module, tmp_path / "provisioner")
    subprocess.run([sys.executable, "-ESc", "from provisioner.host import dns"], cwd=tmp_path, check=True)
