"""The phases of a deploy that make the cluster's Helm releases those of its file."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from provisioner.deploy import charts
from provisioner.deploy.run import Run
from provisioner.errors import DeadlineError, GuestError
from provisioner.kube import manifests, releases
from provisioner.kube.helm import HelmError
from provisioner.operations import access
from provisioner.plan.releases import Release, Source
from provisioner.session.session import now
from provisioner.state.folder import Installed

TRIES = 5
PAUSE_IN_POLLS = 5
# A busy API server, or a webhook whose pod is ready before its Service leads to it.
_PASSING = re.compile(
    r"cluster unreachable|failed calling webhook|connection (refused|reset|lost)|TLS handshake timeout"
    r"|etcdserver: |: EOF|Client\.Timeout|unable to handle the request"
)


def fetch(run: Run) -> None:
    """Before any change, so that a chart that does not exist is a refusal."""
    if run.wishes.addons:
        for release in charts.due(run.plan.releases, run.state().addons):
            run.charts.get(release)


def install_pod_network(run: Run) -> None:
    _apply(run, [], [release for release in run.plan.releases if release.pod_network])


def converge(run: Run) -> None:
    _apply(run, charts.unwanted(run.plan.releases, run.state().addons), run.plan.releases)


def _apply(run: Run, unwanted: Sequence[str], wanted: Sequence[Release]) -> None:
    if not run.wishes.addons or not (unwanted or charts.due(wanted, run.state().addons)):
        return
    with access.api_access(run.session, run.plan.record) as kubeconfig:
        for name in unwanted:
            run.session.say(f"removing the add-on {name}")
            _remove(run, kubeconfig, Release(name, run.state().addons[name].namespace, Source()))
        for release in charts.due(wanted, run.state().addons):
            run.session.say(f"applying the add-on {release.name}")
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
            _remove(run, kubeconfig, release)

    def attempt(seconds: float, watch: Callable[[], None]) -> None:
        ask(releases.unlock)
        run.charts.helm.install(kubeconfig, name, namespace, chart.path, release.values, seconds, watch)

    _record(run, name, Installed(namespace))
    if chart.definitions:
        run.guests.until([run.api_server], partial(manifests.define, run.guests.kube, chart.definitions))
    _with_helm(run, release, attempt)
    _record(run, name, Installed(namespace, digest))


def _remove(run: Run, kubeconfig: Path, release: Release) -> None:
    _ask(run, release, releases.disown_definitions)
    _record(run, release.name, Installed(release.namespace))
    _with_helm(run, release, partial(run.charts.helm.uninstall, kubeconfig, release.name, release.namespace))
    _record(run, release.name, None)


def _ask(run: Run, release: Release, question: Callable[..., object]) -> object:
    request = partial(question, run.guests.kube, release.name, release.namespace)
    return run.guests.retry([run.api_server], request)


def _record(run: Run, name: str, installed: Installed | None) -> None:
    every = {**run.state().addons, name: installed}
    run.update(addons={key: value for key, value in every.items() if value})


def _with_helm(run: Run, release: Release, attempt: Callable[[float, Callable[[], None]], None]) -> None:
    tuning, began, tries = run.plan.tuning, now(), iter(range(TRIES - 1, -1, -1))

    def pending() -> str | None:
        try:
            seconds = release.timeout or max(tuning.addon, run.session.deadline.or_within(0).left)
            attempt(seconds, partial(run.guests.check_alive, [run.api_server]))
        except HelmError as error:
            if not (next(tries) and _PASSING.search(error.cause)):
                raise
            return error.cause
        return None

    try:
        run.session.deadline.wait(pending, tuning.poll * PAUSE_IN_POLLS)
    except (HelmError, DeadlineError) as error:
        lines = [f"the add-on {release.name} failed: {error.cause}"]
        with contextlib.suppress(GuestError):
            lines += releases.complaints(run.guests.kube, release.namespace, began)
        kind = DeadlineError if isinstance(error, DeadlineError) else GuestError
        raise kind(
            "\n  ".join(lines),
            hint="correct the cause, and deploy again to try it again",
        ) from None
