"""Makes the lab play users' hosts: their firewalls and DNS servers. All of it stays inside the lab."""

import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.lab.labkit import namespaces
from tests.lab.labkit.layout import CHECKOUT, PARTS
from tests.support.programs import eventually, run

TREE = PARTS / "hosts/tree"
RESTART = CHECKOUT / "tests/lab/restart"
NETWORK_CONF = Path("/etc/libvirt/network.conf")


class Admin:
    """Runs the commands of a remedy as they are printed. The lab has no systemd, and runs as root."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir()
        self.provide("sudo", 'exec "$@"')
        self.provide("systemctl", f'[ "$1" = restart ] && exec {folder}/bin/restart-"$2"')
        self.provide("restart-libvirtd", f"exec {RESTART} libvirtd")

    def provide(self, name, script):
        (self.folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def sh(self, script):
        return run("sh", "-ec", script, env=os.environ | {"PATH": f"{self.folder}/bin:{os.environ['PATH']}"})

    def follow(self, message):
        commands = re.findall(r"^ +(.*\bsudo .*)", message, re.MULTILINE)
        assert commands, message
        self.sh("\n".join(commands))


@contextmanager
def _in_place_of(folder, path):
    """Only this process and its children see the folder there."""
    with ExitStack() as stack:
        if not Path(path).exists():
            Path(path).mkdir()
            stack.callback(Path(path).rmdir)
        run("mount", "--bind", folder, path)
        stack.callback(run, "umount", path)
        yield


@contextmanager
def _restoring_iptables():
    saved = {program: run(f"{program}-save").stdout for program in ("iptables", "ip6tables")}
    setting = NETWORK_CONF.read_text() if NETWORK_CONF.exists() else None
    try:
        yield
    finally:
        for program, rules in saved.items():
            run(
                f"{program}-restore",
                input=f"*filter\n:INPUT ACCEPT\n:FORWARD ACCEPT\n:OUTPUT ACCEPT\nCOMMIT\n{rules}",
            )
        if setting is not None and NETWORK_CONF.read_text() != setting:
            NETWORK_CONF.write_text(setting)
            run(RESTART, "libvirtd")


@contextmanager
def docker(admin):
    """The bridge and the policy that Docker makes when it starts."""
    with _restoring_iptables():
        admin.sh("ip link add docker0 type bridge; iptables -N DOCKER-USER")
        try:
            admin.sh("iptables -I FORWARD -j DOCKER-USER; iptables -P FORWARD DROP")
            yield
        finally:
            admin.sh("ip link delete docker0")


@contextmanager
def ufw(admin):
    """The real ufw with its own default rules. It has IPV6=no, sets no sysctl and logs nothing."""
    data = admin.folder / "ufw"
    shutil.copytree(TREE / "etc", data / "etc")
    for rules in (TREE / "usr/share/ufw/iptables").glob("*.rules"):
        shutil.copy(rules, data / "etc/ufw")
    shutil.copytree(TREE / "lib", data / "lib")
    (data / "etc/ufw/ufw.conf").write_text("ENABLED=no\nLOGLEVEL=off\n")
    defaults = data / "etc/default/ufw"
    text = re.sub(r"^(IPT_SYSCTL|IPT_MODULES)=.*", r"\1=", defaults.read_text(), flags=re.MULTILINE)
    defaults.write_text(text.replace("IPV6=yes", "IPV6=no"))
    (data / "usr").mkdir()
    for path, target in {"sbin": "/sbin", "usr/sbin": "/usr/sbin"}.items():
        (data / path).symlink_to(target)
    program = [
        "/usr/bin/python3",
        "-B",
        TREE / "usr/sbin/ufw",
        f"--rootdir={data}",
        f"--datadir={data}",
    ]
    modules = TREE / "usr/lib/python3/dist-packages"
    admin.provide("ufw", f'PYTHONPATH={modules} exec {shlex.join(map(str, program))} "$@"')
    with (
        _restoring_iptables(),
        _in_place_of(data / "etc/ufw", "/etc/ufw"),
        _in_place_of(data / "etc/default", "/etc/default"),
    ):
        admin.sh("ufw --force enable")
        yield


@contextmanager
def rp_filter(value):
    """The setting belongs to the lab's own network namespace."""
    assert namespaces.inside()
    setting = Path("/proc/sys/net/ipv4/conf/all/rp_filter")
    before = setting.read_text()
    setting.write_text(str(value))
    try:
        yield
    finally:
        setting.write_text(before)


@contextmanager
def nftables_conf():
    """The usual ruleset of a hardened host, which lets in only replies."""
    chain = "type filter hook {} priority filter; policy drop; iif lo accept; ct state established accept;"
    chains = "".join(f"chain {hook} {{ {chain.format(hook)} }}\n" for hook in ("input", "forward"))
    run("nft", "-f", "-", input=f"table inet hardened {{\n{chains}}}\n")
    try:
        yield
    finally:
        run("nft", "delete", "table", "inet", "hardened")


@contextmanager
def dnsmasq(admin):
    """dnsmasq as its package sets it up, on every address."""
    settings, pid = admin.folder / "dnsmasq.d", admin.folder / "dnsmasq.pid"
    settings.mkdir()
    stop = f"kill $(cat {pid})"
    gone = "timeout 30 sh -c 'while ss -Hltn src 0.0.0.0:53 | grep -q .; do sleep 0.1; done'"
    start = (
        f"dnsmasq --conf-file=/dev/null --conf-dir={settings} --pid-file={pid} --no-resolv --log-facility=-"
    )
    admin.provide("restart-dnsmasq", f"{stop} && {gone} && {start} >/dev/null 2>&1")
    with _in_place_of(settings, "/etc/dnsmasq.d"):
        subprocess.run(start.split(), check=True, stderr=subprocess.DEVNULL)
        try:
            yield
        finally:
            admin.sh(stop)
            eventually(lambda: not run("ss", "-Hltn", "src", "127.0.0.1:53").stdout, "dnsmasq ends", 30, 0.1)
