"""Host DNS against the real resolvers. Run as root in a throw-away Debian guest: it rewires its DNS.

    prepare BACKEND            switch to that resolver, with two stand-ins for cluster networks
    install BACKEND            route both clusters' zones, and check that a second run changes nothing
    check test1=yes test10=no  wait until each cluster's names do, or do not, resolve
    bounce test1               take the cluster's bridge away and bring it back
    remove test1               remove the cluster's route, by its UUID alone

Each step exits with 0 or says what went wrong. What a step sets up survives a reboot.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path

from provisioner.host import dns

DOMAIN = "k8s.internal"
STRAY_NAME = f"stray.{DOMAIN}"
STATE = Path("/var/lib/host-dns-scenario")
RESOLV_CONF = Path("/etc/resolv.conf")
DEADLINE_SECONDS = 180
SERVICES = {
    "resolved": "systemd-resolved.service",
    "networkmanager": "NetworkManager.service",
    "dnsmasq": "dnsmasq.service",
}


def make_zone(name, number):
    cidr = IPv4Network(f"198.18.{number}.0/24")
    uuid = f"00000000-0000-4000-8000-{number:012}"
    return dns.DnsZone(uuid, name, DOMAIN, cidr[1], f"virbr-{name}", cidr, STATE / name)


ZONES = {"test1": make_zone("test1", 1), "test10": make_zone("test10", 10)}


def records(zone):
    return {f"api.{zone.name}": str(zone.cidr[2]), f"cp1.{zone.name}": str(zone.cidr[11])}


def run(*command, check=True):
    subprocess.run(command, check=check, stdin=subprocess.DEVNULL, timeout=1200)


def write(path, *lines, mode=0o644):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text("\n".join((*lines, "")))
    path.chmod(mode)


def fail(message):
    for command in (
        f"cat {RESOLV_CONF}",
        "ip -brief address",
        "ss -lunp",
        "timeout 20 resolvectl status",
        "journalctl -b -n 60 --no-pager -u NetworkManager -u dnsmasq -u 'provisioner-dns-*' -u 'stand-in-*'",
    ):
        run("sh", "-c", command, check=False)
    sys.exit(message)


def wait_until(condition, description):
    ends = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        if time.monotonic() >= ends:
            fail(f"timed out until {description}")
        time.sleep(1)


def lookup(name):
    """The address of `name`. None also stands for an upstream server that never answers."""
    try:
        answer = subprocess.run(
            ["getent", "ahostsv4", f"{name}."], capture_output=True, text=True, timeout=15
        )
    except subprocess.TimeoutExpired:
        return None
    return answer.stdout.split()[0] if answer.stdout else None


def stand_in_unit(zone):
    return f"stand-in-{zone.cluster}.service"


def add_stand_in(zone):
    """A bridge and a dnsmasq like libvirt's. The veth pair gives the carrier that a guest would."""
    bridge, port, peer = zone.bridge, f"{zone.cluster}-port", f"{zone.cluster}-peer"
    answers = {**records(zone), STRAY_NAME: zone.cidr[99]}
    write(
        STATE / f"{zone.cluster}.conf",
        "bind-dynamic",
        f"interface={bridge}",
        "except-interface=lo",
        "no-resolv",
        "no-hosts",
        f"local=/{zone.name}/",
        *(f"host-record={name},{address}" for name, address in answers.items()),
    )
    write(
        f"/etc/systemd/system/{stand_in_unit(zone)}",
        "[Service]",
        f"ExecStartPre=ip link add {bridge} type bridge",
        f"ExecStartPre=ip link add {port} type veth peer name {peer}",
        f"ExecStartPre=ip link set {port} master {bridge} up",
        f"ExecStartPre=ip link set {peer} up",
        f"ExecStartPre=ip address add {zone.gateway}/24 dev {bridge}",
        f"ExecStartPre=ip link set {bridge} up",
        f"ExecStart=dnsmasq --keep-in-foreground --pid-file --conf-file={STATE}/{zone.cluster}.conf",
        f"ExecStopPost=-ip link delete {port}",
        f"ExecStopPost=-ip link delete {bridge}",
        "[Install]",
        "WantedBy=multi-user.target",
    )
    run("systemctl", "enable", "--now", stand_in_unit(zone))


def set_up_once():
    """Install the resolvers, stopped, and return the server that the guest had from its network."""
    marker = STATE / "upstream"
    if not marker.exists():
        servers = re.findall(r"^nameserver (\S+)", Path("/run/systemd/resolve/resolv.conf").read_text(), re.M)
        if not servers:
            fail("systemd-resolved knows no upstream server")
        # Masked, they cannot take the NIC or port 53 while their packages are installed.
        held = (SERVICES["networkmanager"], SERVICES["dnsmasq"], "NetworkManager-wait-online.service")
        run("systemctl", "mask", *held)
        os.environ["DEBIAN_FRONTEND"] = "noninteractive"
        run("apt-get", "update")
        packages = ("network-manager", "dnsmasq", "dbus", "iproute2")
        run("apt-get", "install", "--yes", "--no-install-recommends", *packages)
        run("systemctl", "start", "dbus.service")
        for zone in ZONES.values():
            add_stand_in(zone)
        write(marker, servers[0])
    return marker.read_text().strip()


def configure_resolved(upstream):
    RESOLV_CONF.unlink(missing_ok=True)
    RESOLV_CONF.symlink_to("/run/systemd/resolve/stub-resolv.conf")


def configure_networkmanager(upstream):
    """The default DNS mode. The NIC stays networkd's, so a spare bridge is the active connection."""
    write(RESOLV_CONF, f"nameserver {upstream}")
    Path("/etc/NetworkManager/conf.d/provisioner-dnsmasq.conf").unlink(missing_ok=True)
    write(
        "/etc/NetworkManager/conf.d/00-scenario.conf",
        "[main]",
        "rc-manager=file",
        "systemd-resolved=false",
        "hostname-mode=none",
        "[keyfile]",
        "unmanaged-devices=*,except:interface-name:spare0",
        "[global-dns-domain-*]",
        f"servers={upstream}",
    )
    write(
        "/etc/NetworkManager/system-connections/spare0.nmconnection",
        "[connection]",
        "id=spare0",
        "type=bridge",
        "interface-name=spare0",
        "[bridge]",
        "stp=false",
        "[ipv4]",
        "method=manual",
        "address1=198.18.200.1/24",
        f"dns={upstream};",
        "[ipv6]",
        "method=disabled",
        mode=0o600,
    )


def configure_dnsmasq(upstream):
    write(RESOLV_CONF, "nameserver 127.0.0.1")
    settings = ("bind-interfaces", "interface=lo", "no-resolv", f"server={upstream}")
    write("/etc/dnsmasq.d/00-scenario.conf", *settings)


def prepare(backend):
    upstream = set_up_once()
    for zone in ZONES.values():
        dns.remove(zone.uuid)
    for service in SERVICES.values():
        run("systemctl", "mask", "--now", service)
    # NetworkManager's dnsmasq outlives it, and would keep port 53.
    pid_file = Path("/run/NetworkManager/dnsmasq.pid")
    with suppress(FileNotFoundError, ProcessLookupError):
        pid = int(pid_file.read_text())
        pid_file.unlink()
        os.kill(pid, signal.SIGKILL)
    configure = {
        "resolved": configure_resolved,
        "networkmanager": configure_networkmanager,
        "dnsmasq": configure_dnsmasq,
    }
    configure[backend](upstream)
    run("systemctl", "unmask", SERVICES[backend])
    run("systemctl", "enable", "--now", SERVICES[backend])
    if backend == "networkmanager":
        run("nmcli", "general", "reload", "dns-rc")
    wait_until(lambda: dns.detect() == backend, f"{backend} is detected")


def install(backend):
    wait_until(lambda: dns.detect() == backend, f"{backend} is detected")
    for zone, mode in zip(ZONES.values(), ("auto", backend), strict=True):
        zone.folder.mkdir(exist_ok=True)
        is_new = not dns.installed(zone.uuid)
        for expected in (dns.DnsOutcome(changed=is_new), dns.DnsOutcome(changed=False)):
            if (outcome := dns.install(zone, mode)) != expected:
                fail(f"installing {zone.name} gave {outcome}, not {expected}")


def check(*expectations):
    wanted = dict(expectation.split("=") for expectation in expectations)
    if not wanted.keys() <= ZONES.keys() or not set(wanted.values()) <= {"yes", "no"}:
        sys.exit("write test1=yes or test10=no")
    # The names that must resolve come first: until they do, a missing one proves nothing.
    for cluster in sorted(wanted, key=lambda cluster: wanted[cluster] == "no"):
        for name, address in records(ZONES[cluster]).items():
            answer = address if wanted[cluster] == "yes" else None
            wait_until(lambda name=name, answer=answer: lookup(name) == answer, f"{name} gives {answer}")
    if lookup(STRAY_NAME):
        fail(f"{STRAY_NAME} is outside both zones, but was sent to a cluster's server")


def bounce(cluster):
    run("systemctl", "restart", stand_in_unit(ZONES[cluster]))


def remove(cluster):
    zone = ZONES[cluster]
    shutil.rmtree(zone.folder, ignore_errors=True)
    for expected in (dns.DnsOutcome(changed=True), dns.DnsOutcome(changed=False)):
        if (outcome := dns.remove(zone.uuid)) != expected:
            fail(f"removing {zone.name} gave {outcome}, not {expected}")
    if left := [str(path) for path in Path("/etc").rglob(f"*{zone.uuid}*")]:
        fail(f"left behind: {left}")


def main():
    steps = {step.__name__: step for step in (prepare, install, check, bounce, remove)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=steps)
    parser.add_argument("arguments", nargs="+")
    options = parser.parse_args()
    virtualisation = subprocess.run(["systemd-detect-virt", "--vm"], capture_output=True, text=True)
    if virtualisation.stdout.strip() not in ("qemu", "kvm") or not Path("/run/systemd/system").is_dir():
        sys.exit("this script is for a throw-away QEMU guest only")
    steps[options.step](*options.arguments)


if __name__ == "__main__":
    main()
