"""Our own commands, timed as a user runs them. In the lab, the guests are emulated."""

import json
import os
import re
from contextlib import contextmanager
from pathlib import Path

from provisioner.plan.model import names
from tests.bench import timing
from tests.bench.report import MIB
from tests.e2e.live import Live
from tests.support.host import volumes
from tests.support.programs import PROVISIONER, cli, cli_json, virsh

NAME = "bench"
SPEC = {"name": NAME, "control_plane": {"count": 1}, "workers": {"count": 1}}
SMALLEST = {
    "name": NAME,
    "control_plane": {"count": 1, "cpus": 1, "memory": "1792MiB", "disk": "10GiB"},
    "workers": {"count": 1, "cpus": 1, "memory": "768MiB", "disk": "10GiB"},
}


@contextmanager
def own_cluster(folder, spec=SPEC):
    assert cli("status", NAME, status=None).returncode == 2, f"remove the cluster {NAME} first"
    (folder / "cluster.yml").write_text(json.dumps(spec))
    try:
        yield
    finally:
        cli("cleanup", NAME)


def cold(folder, figures):
    for image in cli_json("image", "list"):
        if image["os"] == "debian-13":
            [pruned] = cli_json("image", "prune", image["digest"])
            assert not pruned["needed_by"], f"the cache cannot be emptied: {pruned}"
    with own_cluster(folder):
        _deploy("cold", folder, figures, "--cache-dir", folder / "cache")


def warm(folder, figures):
    cli("image", "build")
    with own_cluster(folder):
        requests = _mirror_requests()
        _deploy("warm", folder, figures)
        if requests is not None:
            figures.note("warm: requests to the mirror", _mirror_requests() - requests, 0)
        figures.note("a new worker on the host's disk, MiB", _allocated("worker1") / MIB, 150)
        with figures.timing("noop"):
            assert not cli_json("deploy", "cluster.yml", cwd=folder)[0]["changed"]
        for node in ("cp1", "worker1"):
            figures.note(f"memory in use in {node}, MiB", _memory_in_use(node) / MIB)
        cli("snapshot", "create", NAME, "--label", "new")
        figures.add("restore", [timing.measure(*PROVISIONER, "snapshot", "restore", NAME, "--label", "new")])
        with figures.timing("suspend"):
            cli("suspend", NAME)
        figures.add("resume", [timing.measure(*PROVISIONER, "resume", NAME)])
        cli("stop", NAME)
        with figures.timing("floor"):
            cli("start", NAME)
        with figures.timing("cleanup"):
            cli("cleanup", NAME)


def smallest(folder, figures):
    cli("image", "build")
    with own_cluster(folder, SMALLEST):
        _deploy("smallest", folder, figures)
        Live(NAME, folder).runs_a_new_pod("small", "worker1")
        figures.note("smallest: memory in use in worker1, MiB", _memory_in_use("worker1") / MIB)


def _deploy(name, folder, figures, *flags):
    done = timing.measure(*PROVISIONER, "deploy", "cluster.yml", *flags, cwd=folder)
    figures.add(name, [done], own_process=True)


def _memory_in_use(node):
    text = cli("ssh", NAME, node, "--", "cat", "/proc/meminfo").stdout
    return timing.kib(text, "MemTotal") - timing.kib(text, "MemAvailable")


def _allocated(node):
    pool = names.pool(NAME)
    virsh("pool-refresh", pool)
    sizes = (virsh("vol-info", "--bytes", v, pool) for v in volumes(NAME) if v.startswith(f"{node}."))
    return sum(int(re.search(r"Allocation:\s+(\d+)", text)[1]) for text in sizes)


def _mirror_requests():
    lab = os.environ.get("PROVISIONER_LAB")
    return len(Path(lab, "logs/mirror.log").read_bytes().splitlines()) if lab else None
