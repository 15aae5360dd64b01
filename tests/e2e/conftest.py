"""The tests of a file share a cluster. After one that fails or leaves it unwell, the next gets a new one."""

import os
import time

import httpx
import pytest

from tests.e2e.live import SECRET, Live
from tests.support import host
from tests.support.programs import HOSTILE, cli, command_lines, every_second, virsh

CLOUD_IMAGE = "cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2"
SPEC = {
    "tags": [HOSTILE],
    "control_plane": {"count": 1, "schedulable": True},
    "workers": {"count": 1, "labels": {"tier": "shop"}, "extra_disks": ["1GiB"]},
    "ssh": {"user": "staff"},  # Debian has a group of that name
    "kubeadm": {
        "ClusterConfiguration": {
            "apiServer": {
                "extraArgs": [{"name": "service-node-port-range", "value": "20000-20100"}],
                "extraEnvs": [{"name": "NOTE", "value": HOSTILE}],
            }
        }
    },
}


@pytest.fixture(scope="module")
def _kept():
    """The file's cluster by name, with the number of failures that the run had when it was deployed."""
    kept = {}
    yield kept
    for name in kept:
        cli("cleanup", name)


@pytest.fixture
def shared(request, tmp_path_factory, _kept):
    """Returns the file's cluster of this name, deployed and given to `furnish` if need be."""

    def get(name, spec, furnish=lambda _: None):
        live, failures = _kept.get(name, (None, None))
        if failures == request.session.testsfailed and live.folder.exists() and live.is_ready:
            return live
        cli("cleanup", name)
        base = tmp_path_factory.mktemp(name)
        live = Live(name, base / 'salle d\'été "B" {{ 7*7 }} $(x) 100%, '.ljust(149 - len(str(base)), "x"))
        live.home.mkdir()
        _kept[name] = live, None
        _deploy(live, spec)
        furnish(live)
        _kept[name] = live, request.session.testsfailed
        return live

    return get


@pytest.fixture
def cluster(shared):
    """A control-plane node and a worker, with the shop."""
    return shared("e2e", SPEC, Live.open_shop)


@pytest.fixture
def ha(shared):
    """What a file with only a name gives: three control-plane nodes."""
    return shared("ha", {})


@pytest.fixture
def own(tmp_path):
    """Makes handles on clusters of the test's own, and removes them."""
    made = []

    def make(name, **spec):
        assert cli("status", name, status=None).returncode == 2, f"remove the lab's cluster {name} first"
        live = Live(name, tmp_path / name)
        live.home.mkdir()
        live.write(**{"control_plane": {"count": 1}, **spec})
        made.append(live)
        return live

    yield make
    for live in made:
        live.cli("cleanup", live.name)


@pytest.fixture
def unbaked(tmp_path):
    """An `os:` that no node image has been made of. Ask for it before `own`, so that it is removed after."""
    path = tmp_path / "own.qcow2"
    response = httpx.get(f"{os.environ['PROVISIONER_MIRROR']}/{CLOUD_IMAGE}", timeout=300)
    path.write_bytes(response.raise_for_status().content + os.urandom(512))
    before = host.image_files()
    yield {"image": str(path), "like": "debian-13"}
    path.unlink()
    for name in host.image_files() - before:
        virsh("vol-delete", "--pool", "provisioner-images", name)


def _deploy(live, spec):
    live.write(**spec)
    live.cli("image", "build", "cluster.yml")
    started = time.monotonic()
    with every_second(lambda: live.leaks.update(_arguments_with_secrets())):
        print(live.deploy().stdout)
    live.deploy_seconds = time.monotonic() - started


def _arguments_with_secrets():
    ours = (line for line in command_lines().values() if "ansible" in line or "provisioner" in line)
    return [line for line in ours if SECRET.search(line)]
