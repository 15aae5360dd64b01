"""The public API. `provisioner` re-exports it, and the command line uses nothing else."""

from provisioner.api.cluster import Cluster
from provisioner.api.host import Host, connect, doctor
from provisioner.cluster.check.results import CheckResult
from provisioner.cluster.health.addons import AddonStatus, Ingress
from provisioner.cluster.health.status import NodeStatus, Status
from provisioner.cluster.tunnels import Tunnel
from provisioner.deploy.runner import Deployment
from provisioner.host.findings import Finding
from provisioner.images.prune import Pruned
from provisioner.kube.etcd import EtcdMember
from provisioner.kube.serving import CertificateRequest
from provisioner.operations.access import Grant
from provisioner.operations.cleanup import Removal
from provisioner.operations.load_image import LoadedImages
from provisioner.operations.nodes.console import ConsoleResult
from provisioner.operations.nodes.copy import Copied
from provisioner.operations.snapshot import Snapshot
from provisioner.operations.upkeep.certs import Certificate
from provisioner.operations.usage import Capacity, Usage
from provisioner.plan.changes import Change
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import Exposure, Image, PortMapping
from provisioner.plan.network.faults import NetworkFault
from provisioner.state.holder import RunningCommand
from provisioner.state.kubectl.merging import MergedContext

__all__ = [
    "AddonStatus",
    "Capacity",
    "Certificate",
    "CertificateRequest",
    "Change",
    "CheckResult",
    "Cluster",
    "ConsoleResult",
    "Copied",
    "Deployment",
    "EtcdMember",
    "Exposure",
    "Finding",
    "Grant",
    "Host",
    "Image",
    "Ingress",
    "LoadedImages",
    "MergedContext",
    "NetworkFault",
    "NodeStatus",
    "Plan",
    "PortMapping",
    "Pruned",
    "Removal",
    "RunningCommand",
    "Snapshot",
    "Status",
    "Tunnel",
    "Usage",
    "connect",
    "doctor",
]
