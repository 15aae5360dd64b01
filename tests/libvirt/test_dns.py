"""The DNS server that libvirt runs for a cluster, and another one on the host."""

import re
import socket

import pytest

import provisioner
from tests.support import host as lab
from tests.support import hosts
from tests.support.programs import virsh

pytestmark = pytest.mark.usefixtures("idle")

A, AAAA, NO_ERROR, NO_SUCH_NAME = 1, 28, 0, 3


def ask(server, name, kind):
    """Returns the reply's code, and the number of its answers."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.settimeout(30)
        link.sendto(
            bytes.fromhex("000101000001000000000000") + labels + bytes([0, 0, kind, 0, 1]), (server, 53)
        )
        reply = link.recv(512)
    return reply[3] & 15, reply[7]


def app(kind):
    gateway = re.search(r"<ip address='(.+?)'", virsh("net-dumpxml", "provisioner.a"))[1]
    return ask(gateway, "shop.apps.a.k8s.internal", kind)


def test_a_name_under_apps_exists_for_every_type_of_query(host, spec):
    host.deploy(spec("a"))
    assert (app(A), app(AAAA)) == ((NO_ERROR, 1), (NO_ERROR, 0))


@pytest.mark.parametrize("command", ["start", "deploy"])
def test_an_earlier_releases_network_is_cured_once_no_vm_is_on_it(host, spec, home, command):
    host.deploy(spec("a"))
    cluster = host.cluster("a")
    cluster.kill()
    virsh("net-destroy", "provisioner.a")
    (home / "old.xml").write_text(re.sub(r".*local=/apps.*\n", "", virsh("net-dumpxml", "provisioner.a")))
    virsh("net-define", home / "old.xml")
    virsh("net-start", "provisioner.a")
    virsh("start", "a.cp1")
    host.deploy(spec("a"))
    assert app(AAAA) == (NO_SUCH_NAME, 0)
    cluster.kill()
    cluster.start() if command == "start" else host.deploy(spec("a"))
    assert (app(A), app(AAAA)) == ((NO_ERROR, 1), (NO_ERROR, 0))
    assert "cp1.a.k8s.internal" in virsh("net-dumpxml", "provisioner.a")


def test_a_server_on_every_address_is_refused_until_its_remedy_is_followed(host, spec, tmp_path):
    admin, before = hosts.Admin(tmp_path), lab.inventory()
    with hosts.dnsmasq(admin):
        assert [each.level for each in provisioner.doctor() if each.check == "DNS port"] == ["error"]
        with pytest.raises(provisioner.ConflictError, match="dnsmasq has port 53") as refusal:
            host.deploy(spec("a"))
        assert lab.inventory() == before
        admin.follow(str(refusal.value))
        host.deploy(spec("a"))
        assert app(A) == (NO_ERROR, 1)
