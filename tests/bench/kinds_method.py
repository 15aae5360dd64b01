"""Deploys cluster.yml as kind would: `kubeadm init`, control-plane joins in turn, then worker joins together.

The nodes, their image, their pod network and their balancer are the product's own. From there on, kubeadm has
its default settings and runs straight over SSH, with no Ansible. It ends when every node is Ready and has had
an answer from the cluster's DNS, which is less than the product asks.
"""

import json
import sys
from functools import partial
from pathlib import Path

from provisioner import load
from provisioner.cluster.health.evidence import DnsProbe
from provisioner.cluster.remote.vms import vms_of
from provisioner.deploy import preflight, runner
from provisioner.deploy.options import Options
from provisioner.deploy.phase import Phase
from provisioner.deploy.phases import boot, configure, keys, machines, network
from provisioner.guest import kubeadm
from provisioner.host.settings import load_settings
from provisioner.kube import apiserver
from provisioner.plan.changes import Change
from provisioner.plan.model.records import Role
from provisioner.session.session import open_session

TOKEN = "abcdef.0123456789abcdef"
POLL = 0.2
# kubeadm runs in the product's unit, because that is where the lab lets it pass its check of the cgroups.
# The balancer trusts only the cluster's own CA, so kubeadm gets the CAs and makes all other keys itself.
RUN = """\
set -e
cat >/run/kind.yaml
printf '#!/bin/sh\\nexec kubeadm {verb} --config /run/kind.yaml\\n' >/usr/local/sbin/provisioner-kubeadm
[ ! -e /etc/provisioner/pki/ca.key ] || cp -a /etc/provisioner/pki /etc/kubernetes
systemctl start provisioner-kubeadm || {{ cat /var/log/provisioner-kubeadm.log >&2; exit 1; }}
"""


def _documents(plan, node):
    """Only what a cluster of these nodes cannot do without."""
    ours = {document["kind"]: document for document in kubeadm.configuration(plan, plan.nodes[0])}
    endpoint = {"localAPIEndpoint": {"advertiseAddress": str(node.address)}}
    common = {
        "apiVersion": ours["InitConfiguration"]["apiVersion"],
        "nodeRegistration": {
            "kubeletExtraArgs": [{"name": "node-ip", "value": str(node.address)}],
            "ignorePreflightErrors": ["NumCPU", "Mem"],
            "taints": [],
        },
    }
    cluster = ours["ClusterConfiguration"]
    if node != plan.nodes[0]:
        address = cluster["controlPlaneEndpoint"]
        token = {"apiServerEndpoint": address, "token": TOKEN, "unsafeSkipCAVerification": True}
        role = {"controlPlane": endpoint} if node.role is Role.CONTROL_PLANE else {}
        return [{**common, "kind": "JoinConfiguration", "discovery": {"bootstrapToken": token}, **role}]
    needed = ("apiVersion", "kind", "kubernetesVersion", "controlPlaneEndpoint", "networking")
    return [
        {**common, "kind": "InitConfiguration", "bootstrapTokens": [{"token": TOKEN}], **endpoint},
        {key: cluster[key] for key in needed},
        ours["KubeProxyConfiguration"],
    ]


def _kubeadm(run, verb, nodes):
    by_name = {node.name: node for node in nodes}

    def start(shell):
        text = "\n---\n".join(map(json.dumps, _documents(run.plan, by_name[shell.name])))
        shell.feed(RUN.format(verb=verb), [text.encode()], run.plan.tuning.kubeadm)

    for error in filter(None, run.guests.shells.each(vms_of(nodes), start).values()):
        raise error


def _initialise(run):
    yield Change("initialise", "node", "cp1")
    _kubeadm(run, "init", run.plan.nodes[:1])


def _join(run):
    yield Change("join", "node", "all")
    for node in run.plan.control_plane[1:]:
        _kubeadm(run, "join", [node])
    _kubeadm(run, "join", run.plan.having(Role.WORKER))


def _wait(run):
    guests, vms = run.guests, vms_of(run.plan.nodes)
    dns = DnsProbe(guests.shells, run.plan.spec, vms, POLL)

    def missing():
        ready = sum(map(apiserver.is_ready, guests.clients.kube.nodes().values()))
        return "a node is not Ready" if ready < len(vms) else next(iter(dns.ask().values()), None)

    guests.waiter.until(vms, missing)
    yield from ()


PHASES = (
    network.NETWORK,
    keys.KEYS,
    machines.MACHINES,
    boot.BOOT,
    configure.CONFIGURE,
    Phase("control-plane", "run kubeadm init", _initialise),
    Phase("join", "run kubeadm join", _join),
    Phase("ready", "wait until the nodes are Ready and DNS answers", _wait),
)

if __name__ == "__main__":
    spec, say = load(Path("cluster.yml")), partial(print, "[ 0:00]", file=sys.stderr, flush=True)
    with (
        open_session(load_settings(), spec.name, on_event=say) as session,
        preflight.prepare(session, spec, Options()) as run,
    ):
        runner.run_phases(run, PHASES)
