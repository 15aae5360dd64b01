"""Split DNS through the real resolvers, in a guest that stands in for the host."""

import io
import os
import subprocess
import sys
import tarfile

import pytest

from tests.support.programs import PROVISIONER, ROOT, eventually, run

# The routes hang on the device units of udev, which a native node does not run.
pytestmark = [pytest.mark.emulated, pytest.mark.long]

SOURCES = (
    "provisioner/errors.py",
    "provisioner/secrecy.py",
    "provisioner/waiting.py",
    "provisioner/host/dns",
    "tests/e2e/host_dns_scenario.py",
)


def copy_sources(guest):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for source in SOURCES:
            tar.add(
                ROOT / source, source, filter=lambda entry: None if "__pycache__" in entry.name else entry
            )
    command = [*PROVISIONER, "ssh", guest.name, "--", "tar -x"]
    subprocess.run(command, input=archive.getvalue(), check=True, timeout=120)


def reboot(guest):
    guest.cli("stop", guest.name)
    run("virsh", "start", f"{guest.name}.cp1")
    eventually(lambda: guest.ssh("cp1", "echo up", status=None) == "up", "the guest is back")


def test_names_resolve_through_each_resolver_until_cleanup(own):
    guest = own("standin", network={"cni": "none"})
    run(sys.executable, ROOT / "tests/support/partial_deploy.py", "boot", "cluster.yml", cwd=guest.home)
    copy_sources(guest)
    mirror = os.environ["PROVISIONER_MIRROR"]
    guest.ssh("cp1", f"sudo sed -i -E 's|https?://|{mirror}/|' /etc/apt/mirrors/debian.list")
    guest.ssh("cp1", "sudo touch /etc/cloud/cloud-init.disabled; sudo systemctl disable containerd")

    def step(words):
        guest.ssh("cp1", f"sudo PYTHONPATH=. python3 tests/e2e/host_dns_scenario.py {words}")

    for backend in ("resolved", "networkmanager", "dnsmasq"):
        step(f"prepare {backend}")
        step("check test1=no test10=no")
        step(f"install {backend}")
        step("check test1=yes test10=yes")
        step("bounce test1")
        step("check test1=yes")
        reboot(guest)
        step("check test1=yes test10=yes")
        step("remove test1")
        step("check test1=no test10=yes")
