"""The two kinds of node that a command can get. For the product, they differ by its settings alone."""

import os

from .layout import NATIVE_POOLS, POOLS
from .native import places, requirements
from .shell import LabError

VARIABLE = "PROVISIONER_LAB_NODES"
SETTINGS = {
    "emulated": {"PROVISIONER_POOL_DIR": str(POOLS), "PROVISIONER_PACE": "", "PROVISIONER_SUBNETS": ""},
    "native": {
        "PROVISIONER_POOL_DIR": str(NATIVE_POOLS),
        "PROVISIONER_PACE": "normal",
        "PROVISIONER_SUBNETS": str(places.SUBNETS),
    },
}


def chosen():
    return os.environ.get(VARIABLE) or "emulated"


def require(kind):
    if kind not in SETTINGS:
        raise LabError(f"{VARIABLE} is {kind!r}: set it to {' or '.join(SETTINGS)}")
    if kind == "native" and (obstacles := list(requirements.obstacles())):
        raise LabError(f"this machine cannot run native nodes: {'; '.join(obstacles)}")
