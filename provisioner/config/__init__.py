"""The cluster file: its model, how it is read, and other tools' formats.

`loading` reads a file with `yaml`, translates another tool's format with `foreign`, applies `overrides`, and
builds the `model`, whose single values are parsed by `values`.
"""

from provisioner.config.loading import cluster_name, load
from provisioner.config.model.sections import (
    ControlPlane,
    CustomImage,
    DedicatedNodes,
    Network,
    Ssh,
    Taint,
    WorkerPool,
    Zone,
)
from provisioner.config.model.spec import ClusterSpec
from provisioner.config.names_file import load_names
from provisioner.config.schema import json_schema
from provisioner.config.starter_file import starter
from provisioner.config.values.units import format_duration, format_size, parse_duration

__all__ = [
    "ClusterSpec",
    "ControlPlane",
    "CustomImage",
    "DedicatedNodes",
    "Network",
    "Ssh",
    "Taint",
    "WorkerPool",
    "Zone",
    "cluster_name",
    "format_duration",
    "format_size",
    "json_schema",
    "load",
    "load_names",
    "parse_duration",
    "starter",
]
