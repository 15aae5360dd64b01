"""Our deploy beside kind's method, at a real host's pace. In the lab, the nodes are native."""

import os
import sys
from unittest import mock

from tests.bench import timing
from tests.bench.clusters import NAME, own_cluster
from tests.lab.labkit import kinds
from tests.support.programs import PROVISIONER, ROOT, cli

RUNS = 3
SHAPES = {
    "pair": {"control_plane": 1, "workers": 1},
    "ha": {"control_plane": 3},
    "wide": {"control_plane": 1, "workers": {"count": 8, "memory": "1GiB"}},
}
DEPLOY = (*PROVISIONER, "deploy", "cluster.yml")
KINDS_METHOD = (sys.executable, "-m", "tests.bench.kinds_method")


def measure_clone(folder, figures):
    """A pair's clone takes turns with its deploy. The source runs beside both."""
    twin, deploys, clones = f"{NAME}-twin", [], []
    assert cli("status", twin, status=None).returncode == 2, f"remove the cluster {twin} first"
    with _on_native_nodes(), own_cluster(folder, {"name": NAME, **SHAPES["pair"]}):
        cli("deploy", "cluster.yml", cwd=folder)
        for _ in range(RUNS):
            for times, command in ((deploys, DEPLOY), (clones, (*PROVISIONER, "clone", NAME))):
                try:
                    times.append(timing.measure(*command, "--name", twin, cwd=folder))
                finally:
                    cli("cleanup", twin)
    figures.add("second", deploys)
    figures.add("clone", clones, own_process=True)


def _on_native_nodes():
    settings = kinds.SETTINGS["native"] if "PROVISIONER_LAB" in os.environ else {}
    return mock.patch.dict(os.environ, settings, PYTHONPATH=str(ROOT))


def measure(shape, folder, figures):
    """The two methods take turns, so that a machine that slows down is unfair to neither."""
    spec, ours, theirs, idle = {"name": NAME, **SHAPES[shape]}, [], [], []
    with _on_native_nodes():
        cli("image", "build")
        for _ in range(RUNS):
            with own_cluster(folder, spec):
                theirs.append(timing.measure(*KINDS_METHOD, cwd=folder))
            with own_cluster(folder, spec):
                ours.append(timing.measure(*DEPLOY, cwd=folder))
                if shape == "pair":
                    idle.append(timing.measure(*DEPLOY, cwd=folder))
    figures.add(f"{shape}-kind", theirs)
    figures.add(shape, ours, own_process=True)
    if idle:
        figures.add("unchanged", idle)
