"""Tries a new guest's DNS and its way out, and names what is in the way.

Where the guest fails, the host tries the same. If the host gets through, its own firewall is at fault.
"""

from __future__ import annotations

import json
import shlex
import subprocess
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
# A fault that ends the command must show this often, as one lost packet proves nothing.
TRIES = 3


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
    for _ in range(TRIES):
        failures = _probe(session, guests, vm, [Target(f"dns://{gateway}"), *routes])
        if sum(failure.target in routes for failure in failures) < len(routes):
            return
    raise explain(session, vm, failures) or _no_way_out(vm, failures[-1])


def check_node(session: Session, guests: Guests, plan: Plan, vm: Vm, peer: Vm | None) -> None:
    """Raise if the node lacks what the deploy needs. A cluster without presets needs no way out."""
    spec, bridge = plan.spec, plan.spec.network.bridge
    mirror, environment = session.settings.mirror, registries.proxy_environment(plan)
    routes = _routes(spec, mirror, environment, [REGISTRY, *spec.registry_mirrors])
    # The name servers of the network behind a bridge are not ours to judge.
    inner = [] if bridge else [Target(f"dns://{plan.addresses.gateway}")]
    inner += [Target(f"ssh://{peer.address}")] if peer else []
    pulls = spec.network.cni not in ("builtin", "none") or any(addon.preset for addon in spec.addons)
    for _ in range(TRIES):
        failures = _probe(session, guests, vm, [*inner, *routes])
        failed = {failure.target for failure in failures}
        fatal = not failed.isdisjoint(inner) or (pulls and failed.issuperset(routes))
        if not fatal:
            break
    if error := explain(session, vm, failures, plan.record.segment.bridge if plan.record.segment else None):
        if fatal:
            raise error
        session.report.warn(f"{vm.name} {error.cause}, so pods may fail to pull images; {error.hint}")


def _routes(
    spec: ClusterSpec, mirror: str | None, environment: Mapping[str, str], names: Sequence[str]
) -> list[Target]:
    own = [spec.registry_mirrors[name] for name in names if name in spec.registry_mirrors]
    cas = {each.url: each.ca or "" for each in own} | {mirror or f"https://{REGISTRY}": ""}
    trusted = "".join(spec.trusted_cas)
    return [Target(url, registries.proxy_for(url, environment), trusted + ca) for url, ca in cas.items()]


def _probe(session: Session, guests: Guests, vm: Vm, targets: Sequence[Target]) -> list[Failure]:
    """If the probe itself cannot run, nothing is known. The step after it then says why."""
    session.deadline.check("trying the guest's network")
    script = files("provisioner.guest").joinpath("egress_probe.py").read_text()
    request = json.dumps({"seconds": guests.tuning.request / 3, "questions": list(map(asdict, targets))})
    command = shlex.join(["python3", "-IS", "-c", script])
    output = guests.shells.each([vm], lambda shell: shell.run(command, stdin=request)).get(vm)
    if not isinstance(output, str):
        return []
    answers = zip(targets, json.loads(output.splitlines()[-1]), strict=True)
    return [Failure(target, **answer) for target, answer in answers if answer["step"] != "done"]


def explain(
    session: Session, vm: Vm, failures: Sequence[Failure], bridge: str | None = None
) -> GuestError | None:
    """Return the error that names the cause, or None if the host itself has no way to those servers."""
    run = session.site.run
    without_dns = any(failure.target.kind == "name server" for failure in failures)
    blocked = {
        failure: traffic
        for failure in failures
        if failure.step == "connect" or (failure.step == "resolve" and without_dns)
        if (traffic := _dropped_by_host(run, failure.target))
    }
    if blocked:
        firewall = firewalls.inspect(run, session.hypervisor.version(), bridge)
        # The remedy also covers what would fail next, so that it need be followed only once.
        traffic = firewall.drops(Traffic(True, frozenset() if bridge else frozenset({DNS_PORT})))
        for failure, seen in blocked.items():
            traffic |= seen if failure.step == "connect" else firewall.drops(seen)
        remedy = firewall.remedy(traffic)
        unsure = firewall.rules is None and "a firewall" in remedy.culprit
        doubt = " (if they do not help, `sudo provisioner doctor` can read the rules)" if unsure else ""
        missed = " or ".join(dict.fromkeys(str(failure.target) for failure in blocked))
        return GuestError(
            f"cannot reach {missed}, because {remedy.culprit} on the host drops the guests' traffic",
            hint=f"run these commands on the host{doubt}, and then the same command again:{remedy}",
            node=vm.name,
        )
    return next(filter(None, (_own_fault(run, vm, failure) for failure in failures)), None)


def _dropped_by_host(run: facts.Run, target: Target) -> Traffic:
    """Return the traffic that a guest needs for `target`, unless the host cannot reach that either."""
    host, port = target.first_hop
    if target.kind == "name server":
        return Traffic(ports=frozenset({port}))
    if target.kind == "node":
        return Traffic(forwarded=True)
    address = _resolved(run, host)
    connect = ("timeout", "3", "bash", "-c", 'exec 3<>"/dev/tcp/$0/$1"', str(address), str(port))
    if address is None or _output(run, *connect) is None:
        return Traffic()
    is_own = any(address == own.ip for own in facts.addresses(run))
    return Traffic(ports=frozenset({port})) if is_own else Traffic(forwarded=True)


def _own_fault(run: facts.Run, vm: Vm, failure: Failure) -> GuestError | None:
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
    elif failure.step == "resolve" and _resolved(run, name := target.first_hop[0]):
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
        "cluster file; without a proxy, check --mirror, or copy a node image here with `image import`",
        node=vm.name,
    )


def _resolved(run: facts.Run, host: str) -> IPv4Address | None:
    found = _output(run, "timeout", "3", "getent", "ahostsv4", "--", host)
    try:
        # getent gives no address, not even a literal one, on a host that has none but its loopback.
        return IPv4Address(found.split()[0] if found else host)
    except ValueError:
        return None


def _output(run: facts.Run, *command: str) -> str | None:
    try:
        return run(*command)
    except (OSError, subprocess.SubprocessError):
        return None
