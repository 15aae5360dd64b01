"""What the phases of one deploy share."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from provisioner.cluster.guests import Guests, Member, members
from provisioner.config import ClusterSpec
from provisioner.deploy import planning
from provisioner.deploy.charts import Charts
from provisioner.deploy.options import Wishes
from provisioner.plan.cluster import Plan
from provisioner.plan.nodes import Node
from provisioner.session.session import Session
from provisioner.state.folder import Folder, State


@dataclass
class Run:
    """`spec` is as asked for, with an exact Kubernetes version; the plan's has every choice made.

    `dead` tells, for each node that this run has booted or removed, by when all on it had ended.
    """

    session: Session
    spec: ClusterSpec
    plan: Plan
    wishes: Wishes
    changed: bool = False
    dead: dict[str, datetime] = field(default_factory=dict)

    @property
    def folder(self) -> Folder:
        return Folder(self.plan.record.folder)

    @property
    def new_nodes(self) -> list[Node]:
        """Those that have not been Ready yet. The others' insides are left alone."""
        return [node for node in self.plan.awake if not node.provisioned]

    @property
    def api_server(self) -> Member:
        """A control-plane node that stays, and has been Ready if any has."""
        candidates = [node for node in self.plan.control_plane if node.name not in self.plan.resting]
        return members([max(candidates, key=lambda node: (node.provisioned, node.seen is not None))])[0]

    @cached_property
    def guests(self) -> Guests:
        plan = self.plan
        return Guests(
            self.session,
            self.folder,
            plan.spec.ssh.user,
            plan.record.accel,
            plan.addresses.endpoint,
            plan.record.pace,
        )

    @cached_property
    def charts(self) -> Charts:
        return Charts(self.session)

    def replan(self) -> None:
        self.plan = planning.plan(self.session, self.spec, self.wishes)

    def state(self) -> State:
        record = self.plan.record
        return self.folder.read() or State(record.uuid, record.name, (self.session.hypervisor.uri,))

    def update(self, **changes: Any) -> None:
        self.changed |= self.folder.write(replace(self.state(), **changes))

    def remember_plan(self) -> None:
        """From here on, any deploy finishes what this one has begun."""
        plan, state = self.plan, self.state()
        places = {each.name: each.place for each in plan.leaving} | {n.name: n.place for n in plan.nodes}
        self.update(
            spec=plan.spec.to_json(secrets=True),
            uris=plan.record.hosts or state.uris,
            mirror=self.session.settings.mirror or state.mirror,
            addons=state.addons if plan.founded else {},
            hooked=() if self.new_nodes else state.hooked,
            initialised=plan.founded,
            places=places,
            leaving=frozenset(each.name for each in plan.leaving if each.early),
            changing=state.changing
            or bool(self.new_nodes or plan.leaving or plan.resizing or plan.upgrading),
        )
        self.wishes = replace(self.wishes, replace=frozenset())

    def close(self) -> None:
        for name in ("guests", "charts"):
            if name in vars(self):
                vars(self)[name].close()
