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


def measure(shape, folder, figures):
    """The two methods take turns, so that a machine that slows down is unfair to neither."""
    spec, ours, theirs, idle = {"name": NAME, **SHAPES[shape]}, [], [], []
    settings = kinds.SETTINGS["native"] if "PROVISIONER_LAB" in os.environ else {}
    with mock.patch.dict(os.environ, settings, PYTHONPATH=str(ROOT)):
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
