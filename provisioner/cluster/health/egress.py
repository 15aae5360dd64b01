"""Tries a new guest's DNS and its way out, and names what is in the way.

Where the guest fails, the host tries the same. If the host gets through, its own firewall is at fault.
"""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from ipaddress import IPv4Address
from urllib.parse import urlsplit

from provisioner.cluster.remote.guests import Guests
from provisioner.cluster.remote.vms import Vm
from provisioner.config import ClusterSpec
from provisioner.errors import GuestError
from provisioner.guest import egress_probe, registries
from provisioner.host import facts, firewalls
from provisioner.host.firewalls import DNS_PORT, Traffic
from provisioner.plan.cluster import Plan
from provisioner.session.session import Session

# The registry of kubeadm's images, which stands for the internet.
REGISTRY = "registry.k8s.io"
# How long each try may last, as a share of a request's timeout. Only a fault that shows twice ends a command.
PATIENCE = (1 / 3, 4 / 5)


@dataclass(frozen=True)
class Target:
    """A server that the guest needs. The scheme `dns` marks a name server, and `ssh` another node."""

    url: str
    proxy: str | None = field(default=None, repr=False)
    cas: str = field(default="", repr=False)

    @property
    def kind(self) -> str:
        return {"dns": "name server", "ssh": "node"}.get(urlsplit(self.url).scheme, "registry")

    @property
    def first_hop(self) -> tuple[str, int]:
        hop = urlsplit(self.proxy or self.url)
        return hop.hostname or "", hop.port or egress_probe.PORTS.get(hop.scheme, DNS_PORT)

    def __str__(self) -> str:
        host, port = self.first_hop
        if self.kind == "registry":
            return f"{'the proxy ' if self.proxy else ''}{host}:{port}"
        return f"{'its name server' if self.kind == 'name server' else 'the node at'} {host}"


@dataclass(frozen=True)
class Failure:
    """`step` is the one of egress_probe.py that failed."""

    target: Target
    step: str
    reason: str


def require_for_builder(
    session: Session, guests: Guests, vm: Vm, gateway: IPv4Address, spec: ClusterSpec
) -> None:
    """Raise unless the builder can pull kubeadm's images by one of the routes that containerd tries."""
    mirror = session.settings.mirror
    routes = _routes(spec, mirror, registries.builder_environment(spec.proxy, mirror), [REGISTRY])
    for share in PATIENCE:
        failures = _probe(session, guests, vm, [Target(f"dns://{gateway}"), *routes], share)
        if sum(failure.target in routes for failure in failures) < len(routes):
            return
    error = _firewall_fault(session, vm, failures) or _other_fault(session, vm, failures)
    raise error or _no_way_out(vm, failures[-1])


def check_node(session: Session, guests: Guests, plan: Plan, vms: Sequence[Vm], *, pulls: bool) -> None:
    """Try the network of the first of these new nodes. `pulls` says whether the deploy needs a way out.

    Only the host's firewall can end the deploy. Any other fault is a warning, because the cluster may pull
    from other registries than those that are tried, and a hook may yet correct it.
    """
    spec, vm, bridge = plan.spec, vms[0], plan.record.segment.bridge if plan.record.segment else None
    environment = registries.proxy_environment(plan)
    routes = _routes(spec, session.settings.mirror, environment, [REGISTRY, *spec.registry_mirrors])
    # The name servers of the network behind a bridge are not ours to judge.
    inner = [] if bridge else [Target(f"dns://{plan.addresses.gateway}")]
    inner += [Target(f"ssh://{peer.address}") for peer in vms[1:][-1:]]
    for share in PATIENCE:
        failures = _probe(session, guests, vm, [*inner, *routes], share)
        failed = {failure.target for failure in failures}
        dropped = _firewall_fault(session, vm, failures, bridge)
        if not dropped or (failed.isdisjoint(inner) and not (pulls and failed.issuperset(routes))):
            if fault := dropped or _other_fault(session, vm, failures):
                session.report.warn(f"pods may fail to pull images: {vm.name} {fault.cause}; {fault.hint}")
            return
    assert dropped is not None
    raise dropped


def _routes(
    spec: ClusterSpec, mirror: str | None, environment: Mapping[str, str], names: Sequence[str]
) -> list[Target]:
    own = [spec.registry_mirrors[name] for name in names if name in spec.registry_mirrors]
    cas = {each.url: each.ca or "" for each in own} | {mirror or f"https://{REGISTRY}": ""}
    trusted = "".join(spec.trusted_cas)
    return [Target(url, registries.proxy_for(url, environment), trusted + ca) for url, ca in cas.items()]


def _probe(
    session: Session, guests: Guests, vm: Vm, targets: Sequence[Target], share: float
) -> list[Failure]:
    """If the probe itself cannot run, nothing is known. The step after it then says why."""
    session.deadline.check("trying the guest's network")
    script = files("provisioner.guest").joinpath("egress_probe.py").read_text()
    request = json.dumps({"seconds": guests.tuning.request * share, "questions": list(map(asdict, targets))})
    command = shlex.join(["python3", "-IS", "-c", script])
    output = guests.shells.each([vm], lambda shell: shell.run(command, stdin=request)).get(vm)
    if not isinstance(output, str):
        return []
    answers = zip(targets, json.loads(output.splitlines()[-1]), strict=True)
    return [Failure(target, **answer) for target, answer in answers if answer["step"] != "done"]


def _firewall_fault(
    session: Session, vm: Vm, failures: Sequence[Failure], bridge: str | None = None
) -> GuestError | None:
    """Return the error that names the host's firewall, if the host reaches a server that the guest cannot."""
    run = session.site.run
    without_dns = any(failure.target.kind == "name server" for failure in failures)
    blocked = {
        failure: traffic
        for failure in failures
        if failure.step == "connect" or (failure.step == "resolve" and without_dns)
        if (traffic := _dropped_by_host(run, failure.target))
    }
    if not blocked:
        return None
    firewall = firewalls.inspect(run, session.hypervisor.version(), bridge)
    # The remedy also covers what would fail next, so that it need be followed only once.
    traffic = firewall.drops(Traffic(True, frozenset() if bridge else frozenset({DNS_PORT})))
    for failure, seen in blocked.items():
        traffic |= seen if failure.step == "connect" else firewall.drops(seen)
    remedy = firewall.remedy(traffic)
    missed = " or ".join(dict.fromkeys(str(failure.target) for failure in blocked))
    if remedy.culprit:
        return GuestError(
            f"cannot reach {missed}, because {remedy.culprit} on the host drops the guests' traffic",
            hint=f"run these commands on the host, and then the same command again:{remedy}",
            node=vm.name,
        )
    if bridge:
        return None  # The network behind a bridge may have no way out, although the host has one.
    doctor = (
        "provisioner doctor" if session.site.jump else f"{shlex.quote(sys.executable)} -m provisioner doctor"
    )
    first = f"run `sudo {doctor}` on the host, which can read its rules; " if firewall.rules is None else ""
    return GuestError(
        f"cannot reach {missed}, although the host can, so probably a firewall or a VPN on the host drops it",
        hint=f"{first}if no rule or VPN is found to be the cause, try these commands:{remedy}",
        node=vm.name,
    )


def _other_fault(session: Session, vm: Vm, failures: Sequence[Failure]) -> GuestError | None:
    return next(filter(None, (_explain(session.site.run, vm, failure) for failure in failures)), None)


def _dropped_by_host(run: facts.Run, target: Target) -> Traffic:
    """Return the traffic that a guest needs for `target`, unless the host cannot reach that either."""
    host, port = target.first_hop
    if target.kind == "name server":
        return Traffic(ports=frozenset({port}))
    if target.kind == "node":
        return Traffic(forwarded=True)
    address = next(iter(facts.resolve(run, host)), None)
    connect = ("timeout", "3", "bash", "-c", 'exec 3<>"/dev/tcp/$0/$1"', str(address), str(port))
    if address is None or facts.output(run, *connect) is None:
        return Traffic()
    is_own = any(address == own.ip for own in facts.addresses(run))
    return Traffic(ports=frozenset({port})) if is_own else Traffic(forwarded=True)


def _explain(run: facts.Run, vm: Vm, failure: Failure) -> GuestError | None:
    """Explain a failure that no firewall of the host has caused."""
    target, reason = failure.target, failure.reason
    server = urlsplit(target.url).hostname
    if failure.step == "tls" and reason.startswith("certificate: "):
        cause = f"does not trust {server}'s {reason}"
        hint = "if a private CA has issued it, add `trusted_cas: [PEM_FILE]` to the cluster file"
    elif failure.step == "tls":
        cause, hint = f"cannot speak TLS with {server}: {reason}", "check whether the URL should be http://"
    elif failure.step == "proxy":
        cause = f"is refused by {target} on its way to {server}: {reason}"
        hint = f"allow {server} in the proxy, or list it under proxy.no_proxy"
        if reason.startswith("407"):
            hint = "put the proxy's login in its URL, as in http://USER:PASSWORD@HOST:PORT, percent-encoded"
    elif failure.step == "resolve" and facts.resolve(run, name := target.first_hop[0]):
        cause = f"cannot resolve {name}, although the host can: {reason}"
        hint = "guests ask the servers in the host's /etc/resolv.conf, so list one there that knows the name"
    elif target.proxy:
        cause, hint = f"cannot reach {target}, and neither can the host: {reason}", "correct `proxy`"
    else:
        return None
    return GuestError(cause, hint=hint, node=vm.name)


def _no_way_out(vm: Vm, failure: Failure) -> GuestError:
    return GuestError(
        f"cannot reach {failure.target}, and neither can the host without a proxy: {failure.reason}",
        hint="guests do not use the host's proxy variables, so add `proxy: {https: URL, http: URL}` to the "
        "cluster file, and name that file if you run `image build`; without a proxy, check --mirror, or "
        "copy a node image here with `image import`",
        node=vm.name,
    )
