"""The check `egress`: whether pods get out of the cluster, by the way that the nodes pull images."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from provisioner.cluster.check.nodes import Probe
from provisioner.cluster.check.results import NotApplicableError, by_node, counted, some
from provisioner.cluster.check.trial import Trial
from provisioner.config import ClusterSpec
from provisioner.errors import GuestError

UPSTREAM = "registry.k8s.io"


@dataclass(frozen=True)
class Way:
    """A registry's URL, and the proxy that leads to it, if any."""

    url: str
    proxy: str | None = field(default=None, repr=False)

    @property
    def probe(self) -> Probe:
        return "reach", self.url, self.proxy

    @property
    def needs_dns(self) -> bool:
        with suppress(ValueError):
            ip_address(urlsplit(self.proxy or self.url).hostname or "")
            return False
        return True

    def __str__(self) -> str:
        return _origin(self.url) + (f" through the proxy {_origin(self.proxy)}" if self.proxy else "")


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def ways_out(spec: ClusterSpec, mirror: str | None, variables: Mapping[str, str]) -> list[Way]:
    """List the mirrors, or else upstream's registry. `variables` are the proxy variables of containerd."""
    urls = [f"{mirror}/{UPSTREAM}/v2/"] if mirror else []
    for own in spec.registry_mirrors.values():
        urls.append(own.url.rstrip("/") + ("/" if "v2" in urlsplit(own.url).path.split("/") else "/v2/"))
    return [
        Way(url, _proxy_for(url, variables)) for url in dict.fromkeys(urls or [f"https://{UPSTREAM}/v2/"])
    ]


def _proxy_for(url: str, variables: Mapping[str, str]) -> str | None:
    """Choose as containerd does. Python's own rules for NO_PROXY know no address ranges."""
    target = urlsplit(url)
    host, port = target.hostname or "", target.port or (443 if target.scheme == "https" else 80)

    def covers(entry: str) -> bool:
        with suppress(ValueError):
            return ip_address(host) in ip_network(entry, strict=False)
        name = entry.removesuffix(f":{port}").removeprefix("*")
        return entry == "*" or host == name or host.endswith(name if name.startswith(".") else f".{name}")

    direct = any(map(covers, filter(None, variables.get("NO_PROXY", "").split(","))))
    return None if direct else variables.get(f"{target.scheme.upper()}_PROXY")


def egress(trial: Trial) -> str:
    every = ways_out(trial.spec, trial.mirror, trial.nodes.proxy(trial.via))
    ways = [way for way in every if "dns" in trial.passed or not way.needs_dns]
    if not ways:
        raise NotApplicableError(f"it takes DNS to reach {some(map(str, every))}, and `dns` has not passed")
    errors = trial.probe({node: {way: way.probe for way in ways} for node in trial.clients})
    if not errors:
        untried = [str(way) for way in every if way not in ways]
        message = f"pods on {counted(len(trial.clients), 'node')} reach {some(map(str, ways))}"
        return message + (f"; not tried, for lack of DNS: {some(untried)}" if untried else "")
    node, way = next(iter(errors))
    where = by_node({source: error for (source, failed), error in errors.items() if failed == way})
    cause, hint = _explain(trial, node, way)
    raise GuestError(f"pods do not reach {way} {where}; {cause}", hint=hint)


def _explain(trial: Trial, node: str, way: Way) -> tuple[str, str]:
    [error] = trial.nodes.probe_on(node, [way.probe])
    if error is None:
        cause = f"{node} itself does, so its pods' packets are likely not masqueraded"
        hint = "look at the pod network's settings for masquerading"
        if trial.spec.network.cni == "builtin":
            hint = (
                f"run `provisioner ssh {trial.name} {node} -- sudo systemctl restart provisioner-masquerade`"
            )
        if way.needs_dns:
            cause += ", or CoreDNS does not forward outside names"
            hint += ", and read CoreDNS's log"
        return cause, hint
    if error.startswith("the proxy answers"):
        return (
            "the proxy refuses the login or the site, or cannot reach the site",
            "correct `proxy` in the cluster file and deploy again, or ask whoever runs the proxy",
        )
    return (
        f"nor does {node} itself, so that server is down, or the host gives its guests no way out",
        "run `provisioner doctor` on the host; behind a proxy, set `proxy` or `registry_mirrors`",
    )
