"""Checks that an existing bridge is there, and that no other machine on it has the cluster's addresses."""

from __future__ import annotations

from provisioner.errors import ConflictError, NotFoundError
from provisioner.host import bridges, facts
from provisioner.plan.cluster import Plan
from provisioner.plan.model.records import Segment
from provisioner.session.session import Session


def require_bridge(session: Session, segment: Segment | None, uri: str | None) -> None:
    if segment and segment.bridge not in (present := bridges.bridges(session.site)):
        others = f", or name one of {', '.join(present)}" if present else ""
        raise NotFoundError(
            f"there is no bridge {segment.bridge} on {uri or 'the host'}",
            hint=f"make it in the host's network settings{others}",
        )


def check(session: Session, plan: Plan) -> None:
    if (segment := plan.record.segment) is None:
        return
    hint = "choose another network.bridge.range"
    for uri, there in session.each_host.items():
        require_bridge(there, segment, uri)
        if own := [address.ip for address in facts.addresses(there.site.run) if address.ip in segment.range]:
            raise ConflictError(f"the range {segment.range} holds {own[0]}, which is a host's own", hint=hint)
    vms = plan.seen.nodes if plan.seen else ()
    had = {plan.addresses.node(vm.record.slot) for vm in vms}
    new = [node.address for node in plan.nodes if node.address not in had]
    new += [] if vms else [plan.addresses.api, plan.addresses.ingress]
    if new and (taken := bridges.occupied(session.site, segment.bridge, new)):
        raise ConflictError(f"another machine on {segment.bridge} has the address {min(taken)}", hint=hint)
