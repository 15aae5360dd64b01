"""Guest tests share one cluster, deployed once and restored from a snapshot after any test that changes it.

With E2E_KEEP set to a folder, the cluster lives there, and is left for the next run.
"""

import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.e2e.live import LABEL, SECRET, Live, shop
from tests.support.programs import HOSTILE, cli, command_lines, eventually, virsh

NAME = "e2e"
SPEC = {
    "name": NAME,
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


@pytest.fixture(scope="session", autouse=True)
def _other_guests_paused():
    """Two guests at once is the lab's limit, and `make up` may have left two running."""
    others = [vm for vm in virsh("list", "--name", "--state-running").split() if vm.startswith("test1.")]
    for vm in others:
        virsh("suspend", vm)
    yield
    for vm in others:
        virsh("resume", vm, status=None)


@contextmanager
def _deployed_once(name, spec, home, furnish):
    """The cluster, with a snapshot of what `furnish` has made of it."""
    keep = "E2E_KEEP" in os.environ
    home.mkdir(parents=True, exist_ok=True)
    live = Live(name, home)

    def build():
        if not keep:
            cli("cleanup", name)
        _deploy(live, spec)
        furnish(live)
        live.snapshot(LABEL)

    def rebuild():
        cli("cleanup", name)
        build()

    live.rebuild = rebuild
    try:
        if keep and live.has_snapshot:
            live.dirty, live.deploy_seconds = True, float((home / "seconds").read_text())
        else:
            build()
        yield live
    finally:
        cli("kill" if keep else "cleanup", name, status=None)


def _base(tmp_path_factory):
    return Path(os.environ.get("E2E_KEEP") or tmp_path_factory.mktemp("e2e"))


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    base = _base(tmp_path_factory)
    home = base / 'salle d\'été "B" {{ 7*7 }} $(x) 100%, '.ljust(149 - len(str(base)), "x")
    with _deployed_once(NAME, SPEC, home, _open_shop) as live:
        yield live


def _deploy(live, spec):
    live.write(**spec)
    live.cli("image", "build", "cluster.yml")
    started = time.monotonic()
    with _watching_arguments(live.leaks):
        print(live.cli("deploy", "cluster.yml").stdout)
    live.deploy_seconds = time.monotonic() - started
    (live.home / "seconds").write_text(str(live.deploy_seconds))


def _open_shop(live):
    live.kubectl("create", "namespace", "shop")
    eventually(lambda: live.get("serviceaccounts", "-n", "shop")["items"], "the namespace takes pods")
    live.create(*shop())
    eventually(lambda: live.fetch("http://web") == "hello", "the shop serves")


@contextmanager
def _watching_arguments(leaks):
    done = threading.Event()

    def watch():
        while not done.wait(1):
            ours = (line for line in command_lines().values() if "ansible" in line or "provisioner" in line)
            leaks.update(line for line in ours if SECRET.search(line))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


@pytest.fixture
def cluster(_shared):
    """The shared cluster, for a test that leaves it as it is."""
    return _restored(_shared)


def _restored(live):
    if not live.has_snapshot:
        live.rebuild()
    elif live.dirty:
        live.cli("snapshot", "restore", live.name, "--label", LABEL)
    live.dirty = False
    return live


def _switch_shared_off(request):
    if virsh("domstate", f"{NAME}.cp1", status=None) == "running":
        request.getfixturevalue("_shared").dirty = True
        cli("kill", NAME)


@pytest.fixture(scope="module")
def _three(request, tmp_path_factory):
    _switch_shared_off(request)
    with _deployed_once("ha", {}, _base(tmp_path_factory) / "ha", lambda _: None) as live:
        yield live


@pytest.fixture
def ha(_three):
    """What a file with only a name gives: three control-plane nodes. The test may break it."""
    _restored(_three).dirty = True
    return _three


@pytest.fixture
def expendable(cluster):
    """The shared cluster, for a test that changes or breaks it, or even deletes its snapshot."""
    cluster.dirty = True
    return cluster


@pytest.fixture
def own(request, tmp_path):
    """Makes handles on clusters of the test's own, and removes them. The shared one is off meanwhile."""
    _switch_shared_off(request)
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
        live.cli("kill" if "E2E_KEEP" in os.environ and request.session.testsfailed else "cleanup", live.name)
