"""The starter file, which `provisioner init` writes."""

from __future__ import annotations

from provisioner.config.distributions import DISTRIBUTIONS
from provisioner.config.values import names
from provisioner.config.values.versions import EXAMPLE_MINOR, EXAMPLE_RELEASE
from provisioner.config.yaml.faults import shown
from provisioner.config.yaml.writing import dump_yaml
from provisioner.errors import ConfigError

_BODY = f"""
control_plane:
  count: 3                    # survives the loss of any one; 1 is quicker and smaller
  cpus: 2
  memory: 2GiB
  disk: 20GiB                 # thin: it takes only what is written

workers:                      # one pool, or a list of pools, each with a name
  count: 1
  cpus: 2
  memory: 2GiB
  disk: 20GiB
  # labels: {{tier: web}}
  # taints: ["dedicated=web:NoSchedule"]
  # extra_disks: [10GiB]

# NetworkPolicies, a default StorageClass, metrics, LoadBalancer Services and an ingress (traefik).
# Remove the line for a bare cluster, which deploys sooner and downloads less.
addons: [essentials]

# kubernetes: stable          # or "{EXAMPLE_MINOR}", or {EXAMPLE_RELEASE}
# os: debian-13               # one of {", ".join(DISTRIBUTIONS)}
# domain: k8s.internal        # nodes are <node>.<name>.<domain>
# zones: [a, b, c]            # spreads the nodes, and labels them
# etcd: {{count: 0}}            # 1, 3 or 5 for VMs of its own
# load_balancer: {{count: 0}}   # 1 or 2 for VMs of its own
# tags: [dev]                 # --tag dev then selects this cluster
# autostart: false            # start with the host
# ttl: 8h                     # `cleanup --expired` removes it after that

# network:
#   cidr: auto                # a free /24, or a subnet such as 192.168.150.0/24
#   pods: 10.244.0.0/16
#   services: 10.96.0.0/12
#   ip_family: ipv4           # dual adds IPv6
#   cni: builtin              # or flannel, calico, cilium, none

# hooks: {{after_deploy: []}}   # playbooks of your own
# expose: {{address: 192.0.2.10}}   # the API, on this address of the host

# ssh:
#   user: kube
#   authorized_keys: []       # public keys, or paths such as ~/.ssh/id_ed25519.pub

# kubeadm:
#   ClusterConfiguration:
#     apiServer:
#       extraArgs: {{event-ttl: 2h}}
#   KubeletConfiguration:
#     maxPods: 50
"""


def starter(name: str) -> str:
    """Return the text of a commented cluster file that can be deployed as it is.

    Args:
        name: The cluster's name.

    Raises:
        ConfigError: The name is not a DNS label of at most 40 characters.
    """
    try:
        name = names.cluster_name(name)
    except ValueError as error:
        raise ConfigError(f"name: {shown(name)}: {error}") from None
    heading = (
        "# Check this file with `provisioner validate FILE`, and build it with `provisioner deploy FILE`."
    )
    return f"{heading}\n{dump_yaml({'name': name})}{_BODY}"
