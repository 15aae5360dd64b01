"""The list of the checks, and their runner."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from provisioner.cluster.check import (
    control_plane,
    egress,
    inbound,
    metrics,
    pod_network,
    pods,
    services,
    volume,
)
from provisioner.cluster.check.results import CheckResult, NotApplicableError
from provisioner.cluster.check.trial import Trial
from provisioner.errors import GuestError
from provisioner.kube.https import DeniedError
from provisioner.session.reporter import Reporter


@dataclass(frozen=True)
class Step:
    """One check.

    Attributes:
        name: The check's name in the results.
        run: Returns what it has proved. It raises GuestError to fail, and NotApplicableError to be skipped.
        needs: The check without which this one would fail for a reason that is known already.
        networked: Whether it takes a pod network.
        goes_on: Tells, after a failure, whether enough has worked for the checks that need this one.
    """

    name: str
    run: Callable[[Trial], str]
    needs: str | None = None
    networked: bool = False
    goes_on: Callable[[Trial], bool] = lambda _: False


STEPS = (
    Step("status", control_plane.status, goes_on=control_plane.api_may_answer),
    Step("api", control_plane.api, "status"),
    Step("pods", pods.pods, "api", goes_on=lambda trial: bool(trial.pods)),
    Step("logs", pods.logs, "pods"),
    Step("exec", pods.exec_, "pods", goes_on=lambda trial: bool(trial.clients)),
    Step("pod-network", pod_network.traffic, "exec", networked=True),
    Step("service", services.service, "pod-network"),
    Step("dns", services.dns, "service"),
    Step("egress", egress.egress, "exec", networked=True),
    Step("volume", volume.volume, "pods", networked=True),
    Step("load-balancer", inbound.load_balancer, "service"),
    Step("ingress", inbound.ingress, "service"),
    Step("metrics", metrics.metrics, "service"),
    Step("network-policy", pod_network.policy, "pod-network"),
)
CLEANUP = Step("cleanup", control_plane.cleanup)


def run(trial: Trial, report: Reporter) -> list[CheckResult]:
    """Make every check, and remove the namespace however that ends."""
    results: list[CheckResult] = []
    # For each check that others cannot build on, the reason to give when those are skipped.
    obstacles: dict[str, str] = {}
    try:
        for step in STEPS:
            results.append(result := _attempt(step, trial, report, obstacles))
            if result.result == "passed":
                trial.passed.add(step.name)
            elif result.result == "skipped":
                obstacles[step.name] = result.message
            elif not step.goes_on(trial):
                obstacles[step.name] = f"the check `{step.name}` has failed"
        return [*results, _attempt(CLEANUP, trial, report, {})]
    except BaseException:
        if (removal := _attempt(CLEANUP, trial, report, {})).result == "failed":
            report.warn(removal.message)
        raise


def _attempt(step: Step, trial: Trial, report: Reporter, obstacles: Mapping[str, str]) -> CheckResult:
    if step.needs and step.needs in obstacles:
        return CheckResult(step.name, "skipped", obstacles[step.needs])
    if step.networked and not trial.networked:
        return CheckResult(
            step.name, "skipped", "the cluster has `cni: none`, and no pod network is installed"
        )
    if step is not CLEANUP:
        trial.deadline.check(f"the check `{step.name}` has not begun")
    report.say(f"checking {step.name}")
    try:
        return CheckResult(step.name, "passed", report.scrub(step.run(trial)))
    except NotApplicableError as reason:
        return CheckResult(step.name, "skipped", report.scrub(str(reason)))
    except GuestError as error:
        hint = f"see `provisioner status {trial.name}`, and run the check again"
        if isinstance(error, DeniedError):
            hint = "exempt the check's namespaces from the webhook, policy or quota that denies it"
        return CheckResult(step.name, "failed", report.scrub(f"{error.cause}\nnext: {error.hint or hint}"))
