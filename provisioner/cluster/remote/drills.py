"""Makes the nodes' rules follow the network fault on record.

The record is written first, and names the nodes that are yet to follow it. So a command that is killed, or a
node that is off, leaves nothing that `status` does not show and a later command does not finish.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from provisioner.cluster import stored
from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.vms import Vm, vms_of
from provisioner.guest.faults import rules
from provisioner.plan.model.records import Place
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network import faults
from provisioner.plan.network.addresses import Addresses
from provisioner.plan.network.faults import Drill, Rules
from provisioner.state import drills
from provisioner.state.folder import Folder


def end(cluster: SeenCluster) -> None:
    """Record that the fault is over. `catch_up` then removes its rules."""
    if stored.state_of(cluster) and (drill := drills.of(cluster)):
        drills.store(Folder(cluster.record.folder), faults.heal(drill, _places(cluster)))


def refuse_partitioned(cluster: SeenCluster) -> None:
    faults.refuse_partitioned(drills.of(cluster), cluster.record.name)


def rules_of(cluster: SeenCluster, drill: Drill) -> Callable[[Vm], Rules]:
    places, addresses = _places(cluster), Addresses.of(cluster.record)
    return lambda vm: faults.rules_for(vm.name, drill, places, addresses)


def catch_up(guests: Guests, cluster: SeenCluster, running: Sequence[Vm]) -> Drill:
    """Give their rules to those of the `running` nodes that are behind. Returns the record as it then is."""
    drill = drills.read(guests.folder, (node.record.name for node in cluster.nodes))
    if not drill.pending:
        return drill
    if behind := [vm for vm in running if vm.name in drill.pending]:
        wanted, addresses = rules_of(cluster, drill), Addresses.of(cluster.record)
        standby = [vm for vm in behind if wanted(vm).standby]
        # The one side gives up the API address while the other still hears that. A load balancer comes back
        # only once all links carry the holder's adverts, so at no time do two nodes hold the address.
        for wave in (standby, [vm for vm in behind if vm not in standby]):
            guests.on_each(wave, lambda shell, vm: rules.apply(shell, wanted(vm)))
        balancers = [vm for vm in running if vm.role is cluster.layout.balancer and not wanted(vm).standby]
        guests.on_each(balancers, lambda shell, _: rules.release(shell, (addresses.api, addresses.ingress)))
    # A VM that is gone has taken its rules with it.
    existing = drill.pending if cluster.silent else [vm.name for vm in vms_of(cluster.nodes)]
    left = set(existing) - {vm.name for vm in behind}
    drill = replace(drill, pending=tuple(name for name in drill.pending if name in left))
    drills.store(guests.folder, drill)
    return drill


def _places(cluster: SeenCluster) -> dict[str, Place]:
    """The folder also knows the nodes of a host that does not answer."""
    state, records = stored.state_of(cluster), (node.record for node in cluster.nodes)
    return {**(state.places if state else {}), **{r.name: Place(r.role, r.slot, r.zone) for r in records}}
