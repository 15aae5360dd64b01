"""The checks `pods`, `logs` and `exec`, and the way to start one of the check's pods."""

from __future__ import annotations

from collections.abc import Mapping

from provisioner.cluster.check import objects
from provisioner.cluster.check.nodes import Pod, Runtime
from provisioner.cluster.check.results import by_node, counted, some
from provisioner.cluster.check.trial import Trial
from provisioner.errors import GuestError
from provisioner.kube import apiserver
from provisioner.kube.https import Object

# The reasons for which a container waits that no patience will cure.
_HOPELESS = ("ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError")


def pods(trial: Trial) -> str:
    members = [node for node in trial.cluster.nodes if node.record.role.in_kubernetes]
    running = [node.record.name for node in members if node.reachable]
    registered = trial.retry(trial.kube.nodes)
    trial.networked = trial.spec.network.cni != "none" or any(map(apiserver.is_ready, registered.values()))

    errors = {name: error for name in running if (error := _unfit(registered.get(name), trial.networked))}
    runtimes = {}
    for name, found in trial.each(running, trial.nodes.runtime).items():
        if isinstance(found, GuestError):
            errors.setdefault(name, found.cause)
        else:
            runtimes[name] = found
    servers = [node.record.name for node in trial.cluster.control_plane if node.reachable]
    trial.via = min(servers, key=lambda name: name not in runtimes)

    # The Service comes first, so that kube-proxy and DNS know it by the time that it is tried.
    trial.create("services", objects.service(objects.WEB, dual=trial.dual))
    trial.pods, failed = start(
        trial, objects.WEB, {n: each for n, each in runtimes.items() if n not in errors}
    )
    if errors := errors | failed:
        raise GuestError(f"no pod starts {by_node(errors)}", hint=journal_hint(trial, next(iter(errors))))
    message = f"a pod runs on {'each of ' * (len(running) > 1)}{counted(len(running), 'node')}"
    if not trial.networked:
        message += ", on the node's own network"
    if down := [node.record.name for node in members if not node.reachable]:
        message += f"; left out, as they are down: {some(down)}"
    return message


def _unfit(node: Object | None, networked: bool) -> str | None:
    if node is None:
        return "the cluster has no Node of this name"
    if networked and not apiserver.is_ready(node):
        return f"the node is NotReady: {apiserver.ready_condition(node).get('message', 'it has no status')}"
    return None


def start(trial: Trial, app: str, runtimes: Mapping[str, Runtime]) -> tuple[dict[str, Pod], dict[str, str]]:
    """Start a pod on each node. Returns, by node, the pods that serve, and why the others do not."""
    names = {node: f"{app}-{node}" for node in runtimes}
    for node, name in names.items():
        trial.deadline.check("the pods have not been created")
        pod = objects.server(trial.namespace, name, app, node, runtimes[node], networked=trial.networked)
        trial.create("pods", pod)
    seen: dict[str, Object] = {}

    def starting() -> list[str]:
        nonlocal seen
        seen = trial.kube.named(trial.path("pods"), labelSelector=f"app={app}")
        return [name for name, pod in seen.items() if not (is_ready(pod) or is_over(pod))]

    trial.settle(starting, patience=4)
    serving = {
        node: Pod(trial.namespace, name, seen[name]["status"]["podIP"], runtimes[node], _address6(seen[name]))
        for node, name in names.items()
        if name in seen and is_ready(seen[name])
    }
    return serving, {node: holdup(trial, seen.get(names[node])) for node in names if node not in serving}


def _address6(pod: Object) -> str | None:
    return next((each["ip"] for each in pod["status"].get("podIPs", ()) if ":" in each["ip"]), None)


def is_ready(pod: Object) -> bool:
    return _condition(pod, "Ready").get("status") == "True" and "podIP" in pod["status"]


def is_over(pod: Object) -> bool:
    """Whether the pod has ended, or will never start."""
    waiting = _state(pod).get("waiting", {})
    return pod["status"].get("phase") in ("Succeeded", "Failed") or waiting.get("reason") in _HOPELESS


def holdup(trial: Trial, pod: Object | None) -> str:
    """Explain why a pod is not running."""
    if pod is None:
        return "something has deleted the pod"
    state, scheduled = _state(pod), _condition(pod, "PodScheduled")
    if not pod["spec"].get("nodeName"):
        if "message" in scheduled:
            return f"the scheduler cannot place it: {scheduled['message']}"
        return "nothing has scheduled it, so kube-scheduler may be down"
    if ended := state.get("terminated"):
        last = ended.get("message", "").strip().rpartition("\n")[2]
        return f"its program ended with status {ended['exitCode']}" + (f": {last}" if last else "")
    if pod["status"].get("phase") == "Failed":
        return f"the kubelet has refused or evicted it: {pod['status'].get('message', 'no reason is given')}"
    if state.get("waiting", {}).get("reason") == "ErrImageNeverPull":
        return f"the node has lost its sandbox image, {pod['spec']['containers'][0]['image']}"
    if not state:
        return "the kubelet has not taken it up, and may be down"
    return trial.last_warning("Pod", pod["metadata"]["name"]) or "it is still starting"


def _condition(pod: Object, kind: str) -> Object:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})


def _state(pod: Object) -> Object:
    statuses = pod["status"].get("containerStatuses", ())
    return next((each["state"] for each in statuses if each["name"] == "agent"), {})


def journal_hint(trial: Trial, node: str) -> str:
    return f"read the kubelet's journal: `provisioner ssh {trial.name} {node} -- sudo journalctl -u kubelet`"


def logs(trial: Trial) -> str:
    errors = dict.fromkeys(trial.pods, "")

    def read(node: str) -> None:
        pod = trial.pods[node]
        if pod.title not in trial.kube.log(f"{trial.path('pods')}/{pod.name}", "agent"):
            raise GuestError("the log lacks what the pod has printed")

    def unread() -> dict[str, str]:
        nonlocal errors
        errors = {node: error.cause for node, error in trial.each(errors, read).items() if error}
        return errors

    if trial.settle(unread):
        raise _kubelet_fault(trial, "a pod's log cannot be read", errors)
    return f"the API server gives the log of a pod on {counted(len(trial.pods), 'node')}"


def exec_(trial: Trial) -> str:
    found = trial.probe({node: {0: ("identify", pod.title)} for node, pod in trial.pods.items()})
    errors = {node: error for (node, _), error in found.items()}
    trial.clients = {node: pod for node, pod in trial.pods.items() if node not in errors}
    if errors:
        raise _kubelet_fault(trial, f"`kubectl exec`, run on {trial.via}, fails", errors)
    return f"`kubectl exec` runs a command in a pod on {counted(len(trial.pods), 'node')}"


def _kubelet_fault(trial: Trial, what: str, errors: Mapping[str, str]) -> GuestError:
    if any("tls: " in error or "x509: " in error for error in errors.values()):
        cause = "the kubelet's serving certificate is likely missing or has expired"
        hint = f"`provisioner status {trial.name} --wait` approves the kubelets' requests for certificates"
    else:
        cause = "most likely the API server cannot reach the kubelet's port 10250, or is not let in"
        hint = journal_hint(trial, next(iter(errors)))
    return GuestError(f"{what} {by_node(errors)}; {cause}", hint=hint)
