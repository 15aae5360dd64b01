"""Runs as root on a node, and puts the rules of a network fault into effect.

The host appends a call of one of the public functions, with an order from `rules.py`. While the node has
rules, a copy with a call of `boot` is on its disk. This must run on Python 3.9, with the standard library.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

Order = dict[str, Any]

LOCK = Path("/run/provisioner-fault.lock")
INTERFACE_PATIENCE = 60
_ARP = b"\x08\x06"
_ARP_REQUEST = b"\x00\x01\x08\x00\x06\x04\x00\x01"


def rehearse(order: Order) -> None:
    """Try the rules on the loopback of a new network namespace. Print what the node lacks for them."""
    if order["tc"] and shutil.which("modprobe"):
        # Red Hat's kernels do not load their extra modules on demand.
        subprocess.run(["modprobe", "sch_netem"], capture_output=True, check=False)
    for program, flag in (("nft", "-f"), ("tc", "-batch")):
        if not order[program]:
            continue
        try:
            if not shutil.which(program):
                sys.exit("it is not installed")
            _run("unshare", "--net", program, flag, "-", stdin=order[program])
        except SystemExit as error:
            print(json.dumps({"program": program, "cause": error.code}))
            return


def apply(order: Order) -> None:
    """Replace the node's rules. This never starts keepalived, which has to hear its peers first."""
    with _locked():
        if order["nft"] or order["tc"]:
            _install(order)
        else:
            _uninstall(order)
        if order["standby"]:
            Path(order["marker"]).touch()
            _run("systemctl", "daemon-reload")
            # On its way out keepalived tells its peers, and one of them takes the address at once.
            _run("systemctl", "stop", "keepalived")
        _load(order)


def release(order: Order) -> None:
    """Start keepalived if a partition had stopped it, and announce the addresses that the node holds."""
    with _locked():
        if Path(order["marker"]).exists():
            Path(order["marker"]).unlink()
            # During a boot, keepalived waits for `boot`, which may be waiting for this lock.
            _run("systemctl", "start", "--no-block", "keepalived")
    link = _link(order["interface"])
    held = {each["local"] for each in link.get("addr_info", ())}
    # The host believes whoever has announced an address last, and that may have been the other side.
    for address in held.intersection(order["addresses"]):
        mac, ip = bytes.fromhex(link["address"].replace(":", "")), socket.inet_aton(address)
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
            wire.bind((order["interface"], 0))
            wire.send(b"\xff" * 6 + mac + _ARP + _ARP_REQUEST + mac + ip + bytes(6) + ip)


def boot(order: Order) -> None:
    """Bring the rules back before keepalived and the kubelet start, unless this disk is a clone's."""
    ends = time.monotonic() + INTERFACE_PATIENCE
    while not (link := _link(order["interface"])):
        if time.monotonic() > ends:
            sys.exit(f"there is no interface {order['interface']}")
        time.sleep(0.2)
    program = Path(order["program"])
    with _locked():
        # The host may have changed the rules since this program was read.
        if not program.exists() or order["id"] not in program.read_text():
            return
        if link["address"] != order["mac"]:
            _uninstall(order)
            return
        if order["standby"]:
            Path(order["marker"]).touch()
        _load(order)


def _load(order: Order) -> None:
    interface, table = order["interface"], order["table"]
    # Declaring the table first lets it be deleted whether or not it exists. It is all one transaction.
    _run("nft", "-f", "-", stdin=f"table {table}\ndelete table {table}\n{order['nft']}")
    if shutil.which("tc") and f" {order['qdisc']} root" in _run("tc", "qdisc", "show", "dev", interface):
        _run("tc", "qdisc", "delete", "dev", interface, "root")
    if order["tc"]:
        _run("tc", "-batch", "-", stdin=order["tc"])


def _install(order: Order) -> None:
    for name, content in order["files"].items():
        path, partial = Path(name), Path(f"{name}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(content)
        _flush(partial)
        partial.replace(path)
        _flush(path.parent)
    for name, target in order["links"].items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            Path(name).symlink_to(target)
        _flush(Path(name).parent)


def _uninstall(order: Order) -> None:
    for path in map(Path, [order["program"], *order["links"], *order["files"]]):
        with suppress(FileNotFoundError):
            path.unlink()
            _flush(path.parent)


def _flush(path: Path) -> None:
    """A drill may well go on with a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def _link(interface: str) -> dict[str, Any]:
    links = json.loads(_run("ip", "-json", "address", "show"))
    return next((link for link in links if link["ifname"] == interface), {})


@contextmanager
def _locked() -> Iterator[None]:
    with LOCK.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _run(*command: str, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.strip().partition("\n")[0] or f"{command[0]} has failed")
    return done.stdout
