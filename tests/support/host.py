"""What is on the lab's libvirt host, as virsh and the file system tell it."""

import os
import signal
import socket
import struct
from pathlib import Path

import libvirt

from provisioner.plan.model import names
from tests.support.programs import ROOT, run, virsh


def inventory():
    """Every domain, network, pool, bridge and pool folder, but for the image cache."""
    connection = libvirt.open()
    try:
        found = {f"domain {domain.name()}" for domain in connection.listAllDomains()}
        found |= {f"network {network.name()}" for network in connection.listAllNetworks()}
        found |= {f"pool {pool.name()}" for pool in connection.listAllStoragePools()}
    finally:
        connection.close()
    found |= {f"link {line.split()[1]}" for line in run("ip", "-o", "link").stdout.splitlines()}
    found |= {f"folder {path.name}" for path in pool_dir().glob("*")}
    return found - {f"pool {names.IMAGE_POOL}", "folder node-images"}


def pool_dir():
    return Path(os.environ["PROVISIONER_POOL_DIR"])


def volumes(cluster):
    return [line.split()[0] for line in virsh("vol-list", names.pool(cluster)).splitlines()]


def image_files():
    return {path.name for path in (pool_dir() / "node-images").glob("*")}


def fingerprint(name, folder):
    """A cluster's libvirt XML, the names of its volumes, and its files."""
    connection = libvirt.open()
    try:
        domains = [d for d in connection.listAllDomains() if d.name().startswith(f"{name}.")]
        return {
            "domains": sorted(domain.XMLDesc() for domain in domains),
            "network": connection.networkLookupByName(names.network(name)).XMLDesc(),
            "volumes": sorted(connection.storagePoolLookupByName(names.pool(name)).listVolumes()),
            "files": {
                str(path): (path.read_bytes(), path.stat().st_mtime_ns)
                for path in Path(folder).rglob("*")
                if path.is_file() and path.parent.name != "logs"
            },
        }
    finally:
        connection.close()


def restart_libvirtd(crash=False):
    if crash:
        with socket.socket(socket.AF_UNIX) as link:
            link.connect("/run/libvirt/libvirt-sock")
            pid, *_ = struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        os.kill(pid, signal.SIGKILL)
    run(ROOT / "tests/lab/restart", "libvirtd")


STRANGER = """
<domain type='qemu'><name>{name}</name><memory unit='MiB'>64</memory>
<os><type arch='x86_64' machine='q35'>hvm</type></os></domain>
"""


def define_stranger(name):
    run("virsh", "define", "/dev/stdin", input=STRANGER.format(name=name))


def stop_network_and_pool(cluster):
    run("virsh", "net-destroy", names.network(cluster))
    run("virsh", "pool-destroy", names.pool(cluster))
