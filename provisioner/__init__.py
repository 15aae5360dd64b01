"""Run several real Kubernetes clusters on one KVM host.

Names are imported when first used, so that `--help` is quick and `load` needs no libvirt.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from provisioner.errors import (
    CancelledError,
    CapacityError,
    ConfigError,
    ConflictError,
    DeadlineError,
    DownloadError,
    GuestError,
    HypervisorError,
    NotFoundError,
    ProvisionerError,
    RefusedError,
    StorageError,
    UnconfirmedError,
)
from provisioner.events import Event

if TYPE_CHECKING:
    from provisioner.api import (
        AddonStatus,
        Capacity,
        Certificate,
        CertificateRequest,
        Change,
        CheckResult,
        Cluster,
        ConsoleResult,
        Copied,
        Deployment,
        EtcdMember,
        Exposure,
        Finding,
        Grant,
        Host,
        Image,
        Ingress,
        LoadedImages,
        MergedContext,
        NetworkFault,
        NodeStatus,
        Plan,
        PortMapping,
        Pruned,
        Removal,
        RunningCommand,
        Snapshot,
        Status,
        Tunnel,
        Usage,
        connect,
        doctor,
    )
    from provisioner.config import (
        ClusterSpec,
        CustomImage,
        cluster_name,
        format_size,
        json_schema,
        load,
        load_names,
        parse_duration,
        starter,
    )

__all__ = [
    "AddonStatus",
    "CancelledError",
    "Capacity",
    "CapacityError",
    "Certificate",
    "CertificateRequest",
    "Change",
    "CheckResult",
    "Cluster",
    "ClusterSpec",
    "ConfigError",
    "ConflictError",
    "ConsoleResult",
    "Copied",
    "CustomImage",
    "DeadlineError",
    "Deployment",
    "DownloadError",
    "EtcdMember",
    "Event",
    "Exposure",
    "Finding",
    "Grant",
    "GuestError",
    "Host",
    "HypervisorError",
    "Image",
    "Ingress",
    "LoadedImages",
    "MergedContext",
    "NetworkFault",
    "NodeStatus",
    "NotFoundError",
    "Plan",
    "PortMapping",
    "ProvisionerError",
    "Pruned",
    "RefusedError",
    "Removal",
    "RunningCommand",
    "Snapshot",
    "Status",
    "StorageError",
    "Tunnel",
    "UnconfirmedError",
    "Usage",
    "cluster_name",
    "connect",
    "doctor",
    "format_size",
    "json_schema",
    "load",
    "load_names",
    "parse_duration",
    "starter",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    config = importlib.import_module("provisioner.config")
    return getattr(config if name in config.__all__ else importlib.import_module("provisioner.api"), name)
