"""The public API. `provisioner` re-exports it, and the command line uses nothing else."""

from provisioner.api.cluster import Cluster
from provisioner.api.host import Host, connect, doctor
from provisioner.guest.etcd import EtcdMember
from provisioner.guest.serving import CertificateRequest
from provisioner.host.checks import Finding
from provisioner.lifecycle.access import Tunnel
from provisioner.lifecycle.batch import Deployment
from provisioner.lifecycle.certs import Certificate
from provisioner.lifecycle.cleanup import Removal
from provisioner.lifecycle.load_image import LoadedImages
from provisioner.lifecycle.prune import Pruned
from provisioner.lifecycle.snapshot import Snapshot
from provisioner.lifecycle.status import NodeStatus, Status
from provisioner.plan.changes import Change
from provisioner.plan.cluster import Plan
from provisioner.plan.records import Exposure, Image
from provisioner.state.holder import RunningCommand

__all__ = [
    "Certificate",
    "CertificateRequest",
    "Change",
    "Cluster",
    "Deployment",
    "EtcdMember",
    "Exposure",
    "Finding",
    "Host",
    "Image",
    "LoadedImages",
    "NodeStatus",
    "Plan",
    "Pruned",
    "Removal",
    "RunningCommand",
    "Snapshot",
    "Status",
    "Tunnel",
    "connect",
    "doctor",
]
