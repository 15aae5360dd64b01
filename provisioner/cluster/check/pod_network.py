"""The checks `pod-network` and `network-policy`."""

from __future__ import annotations

from collections.abc import Mapping

from provisioner.cluster.check import objects, pods
from provisioner.cluster.check.agent import PORT
from provisioner.cluster.check.nodes import Pod, Probe
from provisioner.cluster.check.results import NotApplicableError, by_node, counted, some
from provisioner.cluster.check.trial import Trial
from provisioner.cluster.remote.vms import vm_of
from provisioner.config.presets import PLAIN_CNIS
from provisioner.errors import GuestError
from provisioner.plan.model.seen import SeenNode
from provisioner.plan.network.addresses import pod_subnet

# The errors of the requests that failed, by the node that sent each and the node that was to answer.
Broken = Mapping[tuple[str, str], str]

_GUARDED = "guarded"
_FORWARDING = {4: "net.ipv4.ip_forward", 6: "net.ipv6.conf.all.forwarding"}


def _fetch(pod: Pod, version: int = 4) -> Probe:
    if version == 6 and pod.address6 is None:
        hint = "configure the pod network for both families; `provisioner status` shows the IPv6 pod range"
        raise GuestError(f"the pod {pod.name} has no IPv6 address", hint=hint)
    return "fetch", pod.address6 if version == 6 else pod.address, PORT, f"{pod.title}\n"


def traffic(trial: Trial) -> str:
    versions = {4: "", 6: " over IPv6"} if trial.dual else {4: ""}
    if len(trial.pods) == 1:
        [node] = trial.pods
        peer = _extra_pod(trial, "peer", node)
        for version, over in versions.items():
            if errors := trial.probe_from([node], _fetch(peer, version)):
                cause = f"one pod cannot reach another{over} {by_node(errors)}"
                raise GuestError(cause, hint=_cni_hint(trial))
        return f"one pod reaches another on {node}, the only node with pods{trial.in_families}"
    routes = len(trial.clients) * (len(trial.pods) - 1)
    for version, over in versions.items():
        wanted = {
            source: {target: _fetch(pod, version) for target, pod in trial.pods.items() if target != source}
            for source in trial.clients
        }
        if broken := trial.probe(wanted):
            (source, target), error = next(iter(broken.items()))
            cause, hint = _explain(trial, broken, routes, version)
            symptom = f"{len(broken)} of {routes} requests between pods fail{over}"
            raise GuestError(f"{cause}; {symptom}, as from {source} to {target}: {error}", hint=hint)
    between = f"between {len(trial.pods)} nodes{trial.in_families}"
    return f"pods reach each other in all {counted(routes, 'direction')} {between}"


def _explain(trial: Trial, broken: Broken, routes: int, version: int) -> tuple[str, str]:
    """Find the likely cause and the next step.

    An answer needs a route too, so the direction of a failed request does not show which end is at fault.
    The nodes' own settings do.
    """
    involved = [node for node in trial.pods if any(node in pair for pair in broken)]
    looked = trial.each(involved, lambda node: _misconfiguration(trial, node, version))
    if found := {node: fault for node, fault in looked.items() if isinstance(fault, str)}:
        flags = f"{trial.name} --node {next(iter(found))}"
        return (
            some((f"{node} {fault}" for node, fault in found.items()), "; "),
            f"a boot sets this up again: run `provisioner stop {flags}`, then `provisioner start {flags}`",
        )
    common = [node for node in involved if all(node in pair for pair in broken)]
    if len(common) == 1:
        return f"every failure involves {common[0]}, so a firewall or the pod network there is at fault", (
            f"look at `provisioner ssh {trial.name} {common[0]} -- sudo nft list ruleset`, "
            f"and {_cni_hint(trial)}"
        )
    if len(broken) == routes:
        cause = "no pod reaches another node, so the host may filter its bridge, or the pod network is down"
        return cause, f"run `provisioner doctor` on the host, and {_cni_hint(trial)}"
    return f"something drops packets between {some(involved)}", _cni_hint(trial)


def _misconfiguration(trial: Trial, name: str, version: int) -> str | None:
    if trial.spec.network.cni == "builtin":
        routes, ipv6 = trial.nodes.routes(name, version), trial.cluster.record.ipv6

        def is_routed(node: SeenNode) -> bool:
            slot = node.record.slot
            if ipv6 and version == 6:
                return routes.get(ipv6.pod_subnet(slot)) == str(ipv6.node(slot))
            return routes.get(pod_subnet(trial.spec.network.pods, slot)) == str(vm_of(node).address)

        others = (node for node in trial.cluster.nodes if node.record.name in trial.pods.keys() - {name})
        if missing := [node.record.name for node in others if not is_routed(node)]:
            return f"has no route to the pods of {some(missing)}"
    setting = _FORWARDING[version]
    return None if trial.nodes.is_on(name, setting) else f"does not forward packets, as {setting} is 0"


def _cni_hint(trial: Trial) -> str:
    if trial.spec.network.cni == "builtin":
        return "look for a firewall on the nodes that drops forwarded packets"
    return "read the logs of the pod network's own pods, which `kubectl get pods -A -o wide` lists"


def _extra_pod(trial: Trial, app: str, node: str) -> Pod:
    started, errors = pods.start(trial, app, {node: trial.pods[node].runtime})
    if errors:
        raise GuestError(
            f"a second pod does not start {by_node(errors)}", hint=pods.journal_hint(trial, node)
        )
    return started[node]


def policy(trial: Trial) -> str:
    """Reach a pod, see a policy block that, and see a second policy allow it again."""
    cni = trial.spec.network.cni
    engine = "network-policy" if trial.has_preset("network-policy") else cni
    if engine in PLAIN_CNIS:
        raise NotApplicableError(f"the pod network {cni} enforces no NetworkPolicy")
    client = next(iter(trial.clients))
    request = _fetch(_extra_pod(trial, _GUARDED, list(trial.pods)[-1]))
    if errors := trial.probe_from([client], request):
        raise GuestError(f"a pod with no policy is not reached {by_node(errors)}", hint=_cni_hint(trial))

    trial.create("networkpolicies", objects.policy("deny", _GUARDED, None), "networking.k8s.io")
    if trial.settle(lambda: [error for error in trial.probe_once(client, [request]) if error is None]):
        if engine == "none":
            raise NotApplicableError("the pod network that you installed enforces no NetworkPolicy")
        cause = f"a policy that denies all traffic has no effect, so {engine}'s agent may be down"
        hint = "read `kubectl -n kube-system logs daemonset/kube-network-policies`"
        raise GuestError(cause, hint=_cni_hint(trial) if engine == cni else hint)

    allowing = objects.policy("allow", _GUARDED, {"app": objects.WEB})
    trial.create("networkpolicies", allowing, "networking.k8s.io")
    if errors := trial.probe_from([client], request):
        cause = "the pod network may have lost track of the pods' labels"
        raise GuestError(f"what a policy allows is blocked {by_node(errors)}; {cause}", hint=_cni_hint(trial))
    return "one NetworkPolicy blocks traffic to a pod, and another lets it through"
