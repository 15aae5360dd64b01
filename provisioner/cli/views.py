"""Results as text for people."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from itertools import zip_longest
from typing import TYPE_CHECKING

import provisioner
from provisioner import ProvisionerError, RefusedError

if TYPE_CHECKING:
    from provisioner import (
        Capacity,
        Certificate,
        Change,
        Deployment,
        EtcdMember,
        Finding,
        Grant,
        Image,
        Plan,
        Pruned,
        Removal,
        Snapshot,
        Status,
        Usage,
    )

MOST_PLANS_IN_FULL = 3


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Align the rows in columns. No line is wrapped or cut, so that the table can be searched and copied."""
    lines = [[_cell(value) for value in row] for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M")
    text = "-" if value is None or value == "" else str(value)
    return text if text.isprintable() else repr(text)


def _both(ipv4: object, ipv6: object | None) -> str:
    """There is no space between the two, so that a table's columns can still be split at spaces."""
    return f"{ipv4},{ipv6}" if ipv6 else str(ipv4)


def _subnets(found: Plan) -> str:
    return _both(found.record.cidr, found.record.ipv6 and found.record.ipv6.cidr)


def clusters(found: Sequence[Status]) -> str:
    if not found:
        return "no clusters"
    return table(
        ["NAME", "STATE", "NODES", "KUBERNETES", "SUBNET", "OWNER", "CREATED", "EXPIRES", "TAGS"],
        (
            [
                s.name,
                s.state,
                len(s.nodes),
                s.kubernetes,
                _both(s.cidr, s.cidr6),
                s.owner,
                s.created,
                s.expires,
                ",".join(s.tags),
            ]
            for s in found
        ),
    )


def state(found: Status) -> str:
    warnings = [f"warning: {warning}" for warning in found.warnings]
    return f"{found.name}: {found.state}" + "".join(f"\n  {note}" for note in (*found.notes, *warnings))


def state_in_a_line(found: Status) -> str:
    return "; ".join([found.state, *found.notes, *found.warnings])


def failure(error: ProvisionerError) -> str:
    verdict = "refused" if error.exit_status == RefusedError.exit_status else "failed"
    return f"{verdict}: " + error.cause.partition("\n")[0]


def nodes(found: Status) -> str:
    return table(
        ["NODE", "ROLE", "ZONE", "ADDRESS", "POWER", "READY", "KUBERNETES", "VM"],
        (
            [
                n.name,
                n.role.value,
                n.zone,
                _both(n.address, n.address6),
                n.power.value,
                n.ready,
                n.kubernetes,
                n.vm,
            ]
            for n in found.nodes
        ),
    )


def status(found: Status) -> str:
    facts: list[list[object]] = [
        ["endpoint", _both(found.endpoint, found.endpoint6)],
        ["subnet", _both(found.cidr, found.cidr6)],
        ["owner", found.owner],
        ["folder", found.folder],
    ]
    if found.cidr6:
        facts += [["IPv6 pods", found.pods6], ["IPv6 Services", found.services6]]
    facts += _offers(found)
    if fault := found.fault:
        facts += [["fault", words] for words in (fault.partition, fault.degradation) if words]
    if found.tolerates is not None:
        facts += [
            ["API address on", found.api_holder],
            ["etcd", ", ".join(map(_member, found.etcd))],
            ["can take", f"{found.tolerates} more failure{'s' * (found.tolerates != 1)}"],
        ]
    parts = [state(found), table([], facts), nodes(found)]
    if found.pending_certificates:
        fine = "nothing: `status --wait` approves it"
        rows = ([r.name, r.requester, r.objection or fine] for r in found.pending_certificates)
        parts.append(table(["PENDING CERTIFICATE", "REQUESTER", "OBJECTION"], rows))
    return "\n\n".join(parts)


def _offers(found: Status) -> list[list[object]]:
    """The rows for the add-ons, and for the ways into the cluster."""
    rows: list[list[object]] = []
    if found.addons:
        names = (a.name if a.state == "installed" else f"{a.name} ({a.state})" for a in found.addons)
        rows.append(["add-ons", ", ".join(names)])
    if found.ingress:
        addresses = _both(found.ingress.address, found.ingress.address6)
        rows.append(["ingress", f"{addresses}, for *.{found.ingress.domain}"])
    if exposed := found.exposed:
        rows.append(["exposed API", exposed.endpoint])
        rows += [["exposed port", mapping] for mapping in exposed.mappings]
    return rows


def _member(member: EtcdMember) -> str:
    part = (
        "leader" if member.leader else "down" if not member.healthy else "learner" if member.learner else None
    )
    return (member.name or member.address) + (f" ({part})" if part else "")


def deployment(done: Deployment) -> str:
    assert done.status is not None
    total = sum(phase.seconds for phase in done.phases)
    outcome = "is deployed" if done.changed else "is up to date: nothing changed"
    times = [[phase.name, f"{phase.seconds:6.1f} s"] for phase in done.phases if phase.seconds]
    parts = [
        f"{done.name} {outcome}" + "".join(f"\n  warning: {warning}" for warning in done.status.warnings),
        nodes(done.status),
        table(["PHASE", "    TIME"], [*times, ["total", f"{total:6.1f} s"]]),
        table([], _offers(done.status)),
        f"export KUBECONFIG={shlex.quote(str(done.status.kubeconfig))}",
    ]
    return "\n\n".join(filter(None, parts))


def deployments(done: Sequence[Deployment]) -> str:
    def row(each: Deployment) -> list[object]:
        found, seconds = each.status, sum(phase.seconds for phase in each.phases)
        outcome = failure(each.error) if each.error else "deployed" if each.changed else "up to date"
        if found is None:
            return [each.name, None, None, None, None, outcome]
        endpoint = found.exposed.endpoint if found.exposed else found.endpoint
        return [each.name, found.state, len(found.nodes), endpoint, f"{seconds:.0f} s", outcome]

    listing = table(["NAME", "STATE", "NODES", "ENDPOINT", "TIME", "OUTCOME"], map(row, done))
    warnings = (f"warning: {d.name}: {text}" for d in done if d.status for text in d.status.warnings)
    return "\n".join([listing, *warnings])


def plan(found: Plan) -> str:
    return "\n".join(
        [
            f"{found.record.name} on {_subnets(found)}" + (":" if found.changes else ": nothing to change"),
            *_changes(found.changes),
            f"in all: {_totals(found.totals)}",
        ]
    )


def plans(found: Sequence[Plan], totals: Mapping[str, int]) -> str:
    if len(found) > MOST_PLANS_IN_FULL:
        rows = (
            [each.record.name, _subnets(each), _totals(each.totals), _counted(each.changes)] for each in found
        )
        parts = [table(["NAME", "SUBNET", "SIZE", "CHANGES"], rows)]
    else:
        parts = list(map(plan, found))
    return "\n\n".join([*parts, f"the {len(found)} clusters together: {_totals(totals)}"])


def _counted(changes: Sequence[Change]) -> str:
    counts = Counter(f"{change.action} {change.kind}" for change in changes)
    return ", ".join(f"{what} ({count})" if count > 1 else what for what, count in counts.items()) or "none"


def _totals(totals: Mapping[str, int]) -> str:
    memory, disk = (provisioner.format_size(totals[key]) for key in ("memory", "disk"))
    return f"{totals['nodes']} nodes, {totals['cpus']} CPUs, {memory} of memory, {disk} of disk"


def removal(done: Removal, dry_run: bool) -> str:
    if not done.changes:
        return f"{done.name}: {removal_in_a_line(done, dry_run)}"
    return "\n".join([f"{done.name} {'would be' if dry_run else 'was'} removed:", *_changes(done.changes)])


def removal_in_a_line(done: Removal, dry_run: bool) -> str:
    if not done.changes:
        guess = f"; did you mean {' or '.join(done.similar)}?" if done.similar else ""
        return f"nothing removed, as there is no such cluster{guess}"
    kinds = Counter(change.kind for change in done.changes)
    parts = ", ".join(f"{count} {kind}s" if count > 1 else kind for kind, count in kinds.items())
    return f"{'would be removed' if dry_run else 'removed'}: {parts}"


def _changes(changes: Sequence[Change]) -> list[str]:
    lines = []
    for change in changes:
        values = list(_differences(change.old, change.new, ""))
        if change.kind == "setting" and not values:
            values = ["a secret"]
        line = f"  {change.action} {change.kind} {change.name}"
        lines += [f"{line}: {values[0]}"] if len(values) == 1 else [line, *(f"    {each}" for each in values)]
    return lines


def _differences(old: object, new: object, key: str) -> Iterator[str]:
    """A line for each value that differs within two documents."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif (
        isinstance(old, list) and isinstance(new, list) and any(isinstance(item, dict) for item in old + new)
    ):
        for index, pair in enumerate(zip_longest(old, new)):
            yield from _differences(*pair, f"{key}[{index}]")
    elif old != new:
        before, after = (
            "none" if each is None else json.dumps(each, ensure_ascii=False) for each in (old, new)
        )
        yield f"{key} from {before} to {after}".lstrip()


def images(found: Sequence[Image]) -> str:
    if not found:
        return "no node images"
    listing = table(
        ["DIGEST", "OS", "KUBERNETES", "RECIPE", "SIZE", "CREATED", "OUTDATED"],
        (
            [i.digest, i.os, i.kubernetes, i.recipe, f"{i.size >> 20}MiB", i.created, bool(i.outdated)]
            for i in found
        ),
    )
    notes = [
        f"{i.digest} is outdated: {'; '.join(i.outdated)}\n  remedy: {_cell(i.remedy)}"
        for i in found
        if i.outdated
    ]
    for image in found:
        if kept := [name.partition(":")[2] for name in image.sources if name.startswith("addon:")]:
            notes.append(f"{image.digest} keeps the add-ons {_cell(', '.join(sorted(kept)))}")
    return "\n\n".join([listing, *notes])


def pruned(found: Sequence[Pruned], dry_run: bool) -> str:
    if not found:
        return "no node images"
    gone = "would be removed" if dry_run else "removed"
    return table(
        ["DIGEST", "OS", "KUBERNETES", "OUTCOME"],
        (
            [
                p.image.digest,
                p.image.os,
                p.image.kubernetes,
                f"kept for {p.needed_by}" if p.needed_by else gone,
            ]
            for p in found
        ),
    )


def certificates(found: Sequence[Certificate]) -> str:
    now = datetime.now(timezone.utc)
    return table(
        ["NODE", "EXPIRES", "LEFT", "FILE"],
        (
            [c.node, c.expires, f"{(c.expires - now).days} days" if c.expires > now else "expired", c.path]
            for c in found
        ),
    )


def snapshots(found: Sequence[Snapshot]) -> str:
    if not found:
        return "no snapshots"

    def row(each: Snapshot) -> list[object]:
        size = None if each.size is None else provisioner.format_size(each.size)
        state = "whole" if each.whole else "incomplete"
        return [each.label, state, each.created, each.memory, size, ",".join(each.nodes)]

    return table(["LABEL", "STATE", "CREATED", "MEMORY", "SIZE", "NODES"], map(row, found))


def grants(found: Sequence[Grant]) -> str:
    rows = ([g.name, g.user, g.role, g.namespace, g.expires, g.kubeconfig] for g in found)
    return (
        table(["NAME", "USER", "ROLE", "NAMESPACE", "EXPIRES", "KUBECONFIG"], rows) if found else "no grants"
    )


def usage(found: Sequence[Usage], host: Capacity) -> str:
    def sums(group: Sequence[Usage]) -> list[object]:
        cores = [sum(each.cpus for each in group), f"{sum(each.cpu_used for each in group):.2f}"]
        sizes = zip(*((each.memory, each.memory_used, each.disk_used) for each in group), strict=True)
        return [*cores, *(_gib(sum(column)) for column in sizes)]

    columns = ["CPUS", "CPU USED", "MEMORY", "MEMORY USED", "DISK USED"]
    owners = {
        owner: [each for each in found if each.owner == owner] for owner in sorted({e.owner for e in found})
    }
    tables = [
        table(["NAME", "OWNER", *columns], ([each.name, each.owner, *sums([each])] for each in found)),
        table(
            ["OWNER", "CLUSTERS", *columns], ([owner, len(own), *sums(own)] for owner, own in owners.items())
        ),
    ]
    disk = "" if host.disk_left is None else f", and {_gib(host.disk_left)} of disk"
    size = f"{host.cpus} CPUs and {_gib(host.memory)} of memory"
    left = f"the host has {size}; left for more nodes are {_gib(host.memory_left)} of memory{disk}"
    return "\n\n".join([*(tables if found else ["no clusters"]), left])


def _gib(size: int) -> str:
    return f"{size / (1 << 30):.1f} GiB"


def findings(found: Sequence[Finding]) -> str:
    return "\n".join(
        f"{f.level:8}{f.check}: {f.message}" + (f"\n{'':8}remedy: {f.remedy}" if f.remedy else "")
        for f in found
    )
