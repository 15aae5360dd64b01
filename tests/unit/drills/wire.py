"""Network namespaces on a bridge, which stand in for a cluster's nodes and run the real nft and tc.

Each has a folder of its own for /etc, /run and /var/lib. A stand-in for systemctl writes down its arguments.
Not every kernel has netem, so a queue that holds nothing takes its place: what would be delayed is lost.
"""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from provisioner import GuestError

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
HIDDEN = ("etc", "run", "var/lib")
TRIAL = """
ip link add br0 type bridge; ip link add type veth; nft add table netdev trial; tc qdisc add dev br0 root htb
"""
ECHO = """
import socket
echo = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
echo.bind(("::", 7))
print(flush=True)
while True:
    echo.sendto(*echo.recvfrom(9))
"""
ASK = """
import select, socket, sys
count, asked = int(sys.argv[1]), {}
for address in sys.argv[2:]:
    link = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    asked[link] = 0
    for _ in range(count):
        link.sendto(b"x", (address, 7))
while sum(asked.values()) < count * len(asked) and (ready := select.select(asked, [], [], 0.4)[0]):
    for link in ready:
        asked[link] += len(link.recv(9))
print(*asked.values())
"""
ENVIRONMENT = {"PATH": PATH}

needs_wire = pytest.mark.skipif(
    subprocess.run(["unshare", "-rnm", "sh", "-ec", TRIAL], env=ENVIRONMENT, capture_output=True).returncode
    != 0,
    reason="needs user namespaces, nft and tc",
)


class Wire(ExitStack):
    """`macs` has each node's MAC address by name, and `addresses` its IPv4 address and that of `host`."""

    def __init__(self, home, macs, addresses):
        super().__init__()
        self.home, self.macs, self.addresses, self._pids = home, macs, addresses, {}

    def build(self):
        self._start("host", ["unshare", "-rnm"])
        self.run("host", f"ip link add eth0 type bridge; {self._addressing('host')}")
        for name, mac in self.macs.items():
            self._start(name, [*self._entering("host"), "unshare", "-nm"])
            peer = f"peer name eth0 address {mac} netns {self._pids[name]}"
            self.run("host", f"ip link add {name} type veth {peer}; ip link set {name} master eth0 up")
            self.run(name, self._addressing(name))

    def _addressing(self, name):
        add = "ip address add dev eth0"
        return f"{add} {self.addresses[name]}/24; {add} {self.ipv6(name)}/64 nodad; ip link set eth0 up"

    def ipv6(self, name):
        return f"fd00::{self.addresses[name].packed[-1]}"

    def _start(self, name, unshare):
        for folder in (*HIDDEN, "bin"):
            (self.home / name / folder).mkdir(parents=True)
        (self.home / name / "bin/python3").symlink_to(os.path.realpath(sys.executable))
        tc = shutil.which("tc", path=PATH)
        self.stand_in(name, "tc", f'sed "s/netem .*/pfifo limit 0/" | {tc} "$@"')
        self.stand_in(name, "modprobe", "true")
        self.stand_in(name, "systemctl", f'echo {name} "$@" >>{self.home}/systemctl')
        mounts = "".join(f"mount -n --bind {self.home / name / each} /{each}; " for each in HIDDEN)
        command = [*unshare, "sh", "-ec", f'{mounts} exec "$@"', "sh", sys.executable, "-S", "-c", ECHO]
        process = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, env=ENVIRONMENT))
        self.callback(process.kill)
        assert process.stdout.readline()
        self._pids[name] = process.pid

    def _entering(self, name):
        return ["nsenter", "-t", str(self._pids[name]), "-U", "-n", "-m", "--preserve-credentials"]

    def stand_in(self, name, program, script):
        path = self.home / name / "bin" / program
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def run(self, name, script, stdin=""):
        command, path = [*self._entering(name), "sh", "-ec", script], f"{self.home / name / 'bin'}:{PATH}"
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, env={"PATH": path})
        if done.returncode:
            raise GuestError(done.stderr.strip(), node=name)
        return done.stdout

    def echoes(self, name, addresses, count=1):
        """How many of `count` datagrams to each address come back."""
        return [int(n) for n in self.run(name, f"python3 -S - {count} {' '.join(addresses)}", ASK).split()]

    def reached_from(self, name):
        """The others that answer. IPv4 and IPv6 must agree."""
        others = [other for other in self.addresses if other != name]
        # Otherwise an address that could not be resolved a moment ago would wait for its next try.
        self.run(name, "ip neighbour flush all")
        got = self.echoes(name, [*(str(self.addresses[o]) for o in others), *map(self.ipv6, others)])
        assert got[: len(others)] == got[len(others) :]
        return {other for other, count in zip(others, got, strict=False) if count}

    def systemctl(self):
        """The calls about keepalived since this was last asked, in their order."""
        log = self.home / "systemctl"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [" ".join(line.split()[:2]) for line in lines if "keepalived" in line]

    def traces(self, name):
        """The files, tables and queues that a fault has left."""
        files = [
            path for each in HIDDEN for path in (self.home / name / each).rglob("*") if not path.is_dir()
        ]
        listed = self.run(name, "nft list tables; tc qdisc show dev eth0 | grep -v noqueue || true")
        return [*(path.name for path in files if path.suffix != ".lock"), *listed.splitlines()]

    def reboot(self, name):
        """Lose what a kernel and /run hold, and run the fault's unit."""
        self.run(name, "nft flush ruleset; tc qdisc delete dev eth0 root || true; rm -f /run/*")
        unit = "/etc/systemd/system/multi-user.target.wants/provisioner-fault.service"
        self.run(name, f"$(sed -n s/^ExecStart=//p {unit})")
