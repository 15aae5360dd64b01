"""The phase that gives new nodes their files, and old ones those of their files that can change."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from provisioner.cluster import folder_files
from provisioner.cluster.remote.vms import vms_of
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.guest import digests
from provisioner.plan.changes import Change
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import Role
from provisioner.plan.nodes import Node
from provisioner.state.model import State

# The state has a digest of each set of files that can change. These playbooks update them on old nodes.
_UPDATES = {
    "balanced": "update-balancers.yml",
    "runtime": "update-registries.yml",
    "trusted": "update-trust.yml",
}


def configure(run: Run) -> Changes:
    plan, mirror, jump = run.plan, run.state().mirror, run.session.site.jump
    stale = _stale_digests(plan, run.state())
    run.update(**dict.fromkeys(stale))
    # The old nodes go first. Otherwise a new balancer would hear from no peer, and take the API address.
    plays = [(_UPDATES[key], _ready_holders(plan, [key])) for key in stale] + [
        ("configure.yml", run.new_nodes)
    ]
    yield from (
        Change("configure", "node", node.name) for node in (*_ready_holders(plan, stale), *run.new_nodes)
    )
    folder_files.prepare_roles(plan, mirror, jump, run.new_nodes)
    try:
        for playbook, nodes in plays:
            if nodes:
                run.guests.playbooks.run(playbook, vms_of(nodes), plan.tuning.kubeadm)
    finally:
        # kubeadm's input holds only for a new node. An admin's later run of the playbook must not apply it.
        folder_files.prepare_roles(plan, mirror, jump)
    missed = [key for key in stale if any(node.name in plan.resting for node in _holders(plan, key))]
    run.update(**{key: digest for key, digest in stale.items() if key not in missed})


def outdated_nodes(plan: Plan, state: State) -> list[Node]:
    """Return the old nodes that may lack a change to the balancers, the mirrors, the proxy or the CAs."""
    return _ready_holders(plan, _stale_digests(plan, state))


def _ready_holders(plan: Plan, keys: Iterable[str]) -> list[Node]:
    holders = [node for key in keys for node in _holders(plan, key)]
    return [node for node in plan.awake if node.provisioned and node in holders]


def _stale_digests(plan: Plan, state: State) -> dict[str, str]:
    """Return the wanted digests that differ from the stored ones, by their names in the state."""
    wanted = {
        "balanced": digests.of_balancers(plan),
        "runtime": digests.of_registries(plan, state.mirror),
        "trusted": digests.of_trusted_cas(plan),
    }
    return {key: digest for key, digest in wanted.items() if getattr(state, key) != digest}


def _holders(plan: Plan, digest: str) -> tuple[Node, ...]:
    """Return the nodes that have the files which that digest stands for."""
    if digest == "balanced":
        return plan.having(plan.layout.balancer)
    if digest == "trusted":
        return plan.nodes
    return tuple(node for node in plan.nodes if node.role is not Role.LOAD_BALANCER)


CONFIGURE = Phase(
    "configure",
    "give the nodes their files",
    configure,
    has_work=lambda run: run.new_nodes or _stale_digests(run.plan, run.state()),
)
# A clone's nodes have their files. Only a proxy's exceptions, or another mirror, make any of them stale.
CONFIGURE_CLONE = replace(CONFIGURE, has_work=lambda run: _stale_digests(run.plan, run.state()))
