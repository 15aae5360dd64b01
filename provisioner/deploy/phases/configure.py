"""The phase that gives new nodes their files, and old nodes any change to the balancers, mirrors or proxy."""

from __future__ import annotations

from collections.abc import Iterable

from provisioner.cluster.remote.vms import vms_of
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.guest import node_files
from provisioner.plan.changes import Change
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import Role
from provisioner.plan.nodes import Node
from provisioner.state import files
from provisioner.state.model import State


def configure(run: Run) -> Changes:
    plan, playbooks = run.plan, run.guests.playbooks
    stale = _stale_digests(plan, run.state())
    old = _ready_holders(plan, stale)
    run.update(**dict.fromkeys(stale))
    for node in old:
        live = node_files.live_files(plan, node, run.state().mirror)
        files.write(run.folder.installer(node.name), node_files.installer(live))
    # The old nodes go first. Otherwise a new balancer would hear from no peer, and take the API address.
    for nodes in filter(None, [old, run.new_nodes]):
        yield from (Change("configure", "node", node.name) for node in nodes)
        playbooks.run("configure.yml", vms_of(nodes), plan.tuning.kubeadm)
    missed = [key for key in stale if any(node.name in plan.resting for node in _holders(plan, key))]
    run.update(**{key: digest for key, digest in stale.items() if key not in missed})


def outdated_nodes(plan: Plan, state: State) -> list[Node]:
    """Those that have been Ready, and may lack a change to the balancers, the mirrors or the proxy."""
    return _ready_holders(plan, _stale_digests(plan, state))


def _ready_holders(plan: Plan, digests: Iterable[str]) -> list[Node]:
    holders = [node for key in digests for node in _holders(plan, key)]
    return [node for node in plan.awake if node.provisioned and node in holders]


def _stale_digests(plan: Plan, state: State) -> dict[str, str]:
    """By the state's field, the digests that it should have and has not."""
    digests = {
        "balanced": node_files.balancer_digest(plan),
        "runtime": node_files.runtime_digest(plan, state.mirror),
    }
    return {key: digest for key, digest in digests.items() if getattr(state, key) != digest}


def _holders(plan: Plan, digest: str) -> tuple[Node, ...]:
    if digest == "balanced":
        return plan.having(plan.layout.balancer)
    return tuple(node for node in plan.nodes if node.role is not Role.LOAD_BALANCER)


CONFIGURE = Phase(
    "configure",
    "give the nodes their files",
    configure,
    has_work=lambda run: run.new_nodes or _stale_digests(run.plan, run.state()),
)
