"""The phases that install, upgrade and remove Helm releases until the cluster has those of its file."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from provisioner.clock import now
from provisioner.cluster import tunnels
from provisioner.deploy import charts
from provisioner.deploy.phase import Changes, Phase
from provisioner.deploy.run import Run
from provisioner.errors import DeadlineError, GuestError
from provisioner.kube import manifests, releases
from provisioner.kube.helm import HelmError, TransientHelmError
from provisioner.plan.changes import Change
from provisioner.plan.releases import Release, Source
from provisioner.state.model import Installed

TRIES = 5
PAUSE_IN_POLLS = 5


def _due(run: Run, *, pod_network_only: bool = False) -> list[Release]:
    wanted = [release for release in run.plan.releases if release.pod_network or not pod_network_only]
    return charts.due(wanted, run.state().addons)


def _unwanted(run: Run) -> list[str]:
    return charts.unwanted(run.plan.releases, run.state().addons)


def install_pod_network(run: Run) -> Changes:
    with tunnels.api_access(run.session, run.plan.record) as kubeconfig:
        yield from _install_each(run, kubeconfig, _due(run, pod_network_only=True))


def converge(run: Run) -> Changes:
    with tunnels.api_access(run.session, run.plan.record) as kubeconfig:
        for name in _unwanted(run):
            yield Change("delete", "addon", name)
            run.report.say(f"removing the add-on {name}")
            release = Release(name, run.state().addons[name].namespace, Source())
            _ask(run, release, releases.disown_definitions)
            _uninstall(run, kubeconfig, release)
        yield from _install_each(run, kubeconfig, _due(run))


def _install_each(run: Run, kubeconfig: Path, due: Sequence[Release]) -> Changes:
    for release in due:
        yield Change("update" if release.name in run.state().addons else "create", "addon", release.name)
        run.report.say(f"applying the add-on {release.name}")
        _install(run, kubeconfig, release)


def _install(run: Run, kubeconfig: Path, release: Release) -> None:
    name, namespace, chart, digest = (
        release.name,
        release.namespace,
        run.charts.get(release),
        charts.digest(release),
    )
    ask = partial(_ask, run, release)
    if name not in run.state().addons and ask(releases.exists):
        raise GuestError(
            f"the namespace {namespace} has a Helm release {name} that is not from the cluster's file",
            hint="uninstall it, or give the add-on another name",
        )
    if name in run.state().addons:
        ask(releases.disown_definitions)
        if ask(releases.is_uninstalling):
            _uninstall(run, kubeconfig, release)

    def attempt(seconds: float, watch: Callable[[], None]) -> None:
        ask(releases.unlock)
        run.charts.helm.install(kubeconfig, name, namespace, chart.path, release.values, seconds, watch)

    _record(run, name, Installed(namespace))
    if chart.definitions:
        run.guests.waiter.until(
            [run.api_server], partial(manifests.define, run.guests.clients.kube, chart.definitions)
        )
    _with_helm(run, release, attempt)
    _record(run, name, Installed(namespace, digest))


def _uninstall(run: Run, kubeconfig: Path, release: Release) -> None:
    _record(run, release.name, Installed(release.namespace))
    _with_helm(run, release, partial(run.charts.helm.uninstall, kubeconfig, release.name, release.namespace))
    _record(run, release.name, None)


def _ask(run: Run, release: Release, question: Callable[..., object]) -> object:
    request = partial(question, run.guests.clients.kube, release.name, release.namespace)
    return run.guests.waiter.retry([run.api_server], request)


def _record(run: Run, name: str, installed: Installed | None) -> None:
    every = {**run.state().addons, name: installed}
    run.update(addons={key: value for key, value in every.items() if value})


def _with_helm(run: Run, release: Release, helm: Callable[[float, Callable[[], None]], None]) -> None:
    """Call `helm` with its time limit and a watch on the API server's VM, and explain its failure."""
    tuning, deadline, began = run.plan.tuning, run.session.deadline, now()

    def attempt() -> None:
        seconds = release.timeout or max(tuning.addon, deadline.or_within(0).left)
        helm(seconds, partial(run.guests.waiter.check_alive, [run.api_server]))

    try:
        deadline.retry(
            attempt,
            TransientHelmError,
            tries=TRIES,
            pause=tuning.poll * PAUSE_IN_POLLS,
        )
    except (HelmError, DeadlineError) as error:
        lines = [f"the add-on {release.name} failed: {error.cause}"]
        with contextlib.suppress(GuestError):
            lines += releases.complaints(run.guests.clients.kube, release.namespace, began)
        kind = DeadlineError if isinstance(error, DeadlineError) else GuestError
        raise kind("\n  ".join(lines), hint="correct the cause, and deploy again to try it again") from None


POD_NETWORK = Phase(
    "pod-network",
    "install the pod network",
    install_pod_network,
    has_work=lambda run: run.options.addons and _due(run, pod_network_only=True),
)
ADDONS = Phase(
    "addons",
    "apply the add-ons",
    converge,
    has_work=lambda run: run.options.addons and (_unwanted(run) or _due(run)),
)
