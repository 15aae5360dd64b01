"""The phases that start VMs and wait until they answer over SSH."""

from __future__ import annotations

import contextlib

from provisioner.cluster import clocks, power
from provisioner.cluster.folder_files import is_from_first_release
from provisioner.cluster.health import egress
from provisioner.cluster.remote import booting, drills
from provisioner.cluster.remote.vms import vms_of
from provisioner.config.model.availability import majority
from provisioner.config.presets import PRESETS
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.errors import HypervisorError
from provisioner.plan.changes import Change
from provisioner.plan.model.records import Role
from provisioner.plan.settings.reconfiguring import needs_reboot
from provisioner.session import admission


def boot(run: Run) -> Changes:
    """Start each node that has a VM by now and is meant to run, and try the network of a new one."""
    plan, session, guests = run.plan, run.session, run.guests
    retiring = {leaver.name for leaver in plan.leaving if leaver.early}
    wanted = {vm.name for vm in vms_of([*plan.awake, *plan.lingering])} - retiring
    cluster = session.hosts.find(plan.record.name)
    nodes = [node for node in cluster.nodes if node.record.name in wanted]
    down = [node for node in nodes if not node.reachable]
    with admission.admitted(session, down, overcommit=run.options.overcommit):
        yield from (Change("start", "vm", node.name) for node in down)
        run.stopped_at |= power.power_on(session, down)
    _prepare_ansible(run)
    awaited = vms_of(node for node in nodes if node in down or not node.record.provisioned)
    booting.wait_for_ssh(guests.shells, guests.waiter, run.report, awaited)
    resumed = vms_of(node for node in down if node.record.provisioned or node.has_memory)
    clocks.set_clocks(guests.shells, guests.waiter, resumed)
    drills.catch_up(guests, cluster, vms_of(nodes))
    if new := vms_of(node for node in nodes if not node.record.provisioned):
        needed = [addon for addon in plan.spec.addons if not addon.optional]
        presets = plan.spec.network.cni in PRESETS or any(addon.preset for addon in needed)
        egress.check_node(session, guests, plan, new, pulls=presets and run.options.addons)


def _prepare_ansible(run: Run) -> None:
    """Let Ansible start while the nodes of a new cluster boot. It then serves the next three phases."""
    plan = run.plan
    # An inventory of the first release is written anew before it is used.
    if plan.founders == plan.control_plane and not (plan.leaving or is_from_first_release(run.folder)):
        parts = {"configure.yml": plan.nodes, "init.yml": plan.founders, "join.yml": plan.having(Role.WORKER)}
        run.guests.playbooks.prepare("create.yml", {name: vms_of(nodes) for name, nodes in parts.items()})


def boot_old_nodes(run: Run) -> Changes:
    for node in run.plan.awake:
        settings = run.plan.settings[node.name]
        # A VM does not start if a folder that it used to share is gone.
        if node.seen and not node.seen.has_memory and needs_reboot(node, settings):
            run.session.hypervisor.domains.set_shares(node.uuid, settings.shares)
    _start_needed_voters(run)
    yield from boot(run)


def _start_needed_voters(run: Run) -> None:
    """Start the half-added or half-removed members of etcd, if the quorum may depend on them.

    Such a member may still count as a voter. Then etcd cannot agree to remove it while it is down.
    """
    voters = run.etcd_vms(run.plan.lingering)
    doubtful = [each for each in run.plan.leaving if each.early and each.role is run.plan.layout.etcd]
    if len(voters) + sum(each.reachable for each in doubtful) < majority(len(voters) + len(doubtful)):
        for vm in filter(None, (leaver.seen for leaver in doubtful)):
            # If the VM cannot start, its disks are gone already, and then so is its member.
            with contextlib.suppress(HypervisorError):
                power.power_on(run.session, [vm])


BOOT_OLD_NODES = Phase(
    "boot",
    "start the nodes that a removal, an upgrade or new settings need",
    boot_old_nodes,
    has_work=lambda run: (
        run.plan.upgrading or run.plan.reconfiguring or any(leaver.early for leaver in run.plan.leaving)
    ),
    quiet=True,
    outdates_plan=True,
    extra=True,
)
BOOT = Phase("boot", "start the VMs and wait for SSH", boot, quiet=True)
