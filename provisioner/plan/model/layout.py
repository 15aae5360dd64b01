"""Which nodes run etcd and the load balancer, and how many of them a cluster can lose."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from provisioner.config.model.availability import majority
from provisioner.plan.model.records import Role


@dataclass(frozen=True)
class Layout:
    """The role of the nodes that run etcd, and of those that run the API's load balancer."""

    etcd: Role
    balancer: Role

    @classmethod
    def of(cls, roles: Iterable[Role]) -> Layout:
        present = set(roles)
        return cls(
            Role.ETCD if Role.ETCD in present else Role.CONTROL_PLANE,
            Role.LOAD_BALANCER if Role.LOAD_BALANCER in present else Role.CONTROL_PLANE,
        )


def margin(members: int, healthy: int, servers: int, balancers: int) -> int:
    """Count how many more nodes may fail, whichever they are. Below 0, the API cannot answer.

    etcd has `members` members, of which `healthy` work. `servers` API servers and `balancers` balancers run.
    """
    return min(healthy - majority(members), servers - 1, balancers - 1)


def can_answer(every: Iterable[Role], running: Iterable[Role]) -> bool:
    """Tell whether the API can answer, given the roles of all nodes and of those that run."""
    total, up = Counter(every), Counter(running)
    layout = Layout.of(total)
    return margin(total[layout.etcd], up[layout.etcd], up[Role.CONTROL_PLANE], up[layout.balancer]) >= 0


def quorum_fault(alive: Mapping[str, bool], leaving: Iterable[str]) -> str | None:
    """Explain why etcd cannot lose the members in `leaving`, or return None if it can.

    `alive` tells for each member whether it is up. Members that are down are removed first.
    """
    members = dict(alive)
    for name in [None, *sorted((name for name in leaving if name in alive), key=alive.__getitem__)]:
        if name:
            del members[name]
        if not members:
            return f"{name} is etcd's last member, and holds the only copy of the cluster's data"
        if sum(members.values()) < majority(len(members)):
            dead = ", ".join(member for member, up in members.items() if not up)
            needs = f"it needs {majority(len(members))} of {len(members)} members, and these are down: {dead}"
            return (
                f"without {name}, etcd would lose its quorum: {needs}"
                if name
                else f"etcd has no quorum: {needs}"
            )
    return None
