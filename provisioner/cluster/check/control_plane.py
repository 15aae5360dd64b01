"""The checks `status` and `api`, which come before any pod, and `cleanup`, which comes last."""

from __future__ import annotations

from dataclasses import replace

from provisioner.cluster.check import namespaces
from provisioner.cluster.check.results import NotApplicableError, counted, some
from provisioner.cluster.check.trial import Trial
from provisioner.cluster.health import expiry
from provisioner.errors import GuestError
from provisioner.guest import certificates
from provisioner.kube.https import ApiError, DeniedError
from provisioner.plan.model import layout
from provisioner.plan.model.seen import Power
from provisioner.plan.network import faults
from provisioner.plan.network.addresses import API_PORT
from provisioner.state.credentials import renewal
from provisioner.state.folder import Folder
from provisioner.waiting import Deadline


def status(trial: Trial) -> str:
    """This check covers the VMs that run no pods too: those of etcd and of the load balancers."""
    found, nodes = trial.status, trial.cluster.nodes
    if found.state == "ready":
        return f"the cluster is ready, with {counted(len(nodes), 'VM')}"
    hint = f"`provisioner diagnose {trial.name}` collects the logs that say why"
    if found.state == "incomplete":
        hint = "run the command that did not finish again"
    elif found.state == "unknown" or any(node.power is not Power.RUNNING for node in nodes):
        hint = f"run `provisioner start {trial.name}`"
    elif _is_partitioned(trial):
        hint = f"the other checks need every node; {faults.remedy(trial.name)}"
    elif not all(node.connected for node in nodes):
        hint = f"run `provisioner reconnect {trial.name}`"
    notes = f": {some(found.notes, '; ')}" if found.notes else ""
    raise GuestError(f"the cluster is {found.state}{notes}", hint=hint)


def api_may_answer(trial: Trial) -> bool:
    cluster = trial.cluster
    running = [node.record.role for node in cluster.nodes if node.reachable]
    enough = layout.can_answer((node.record.role for node in cluster.nodes), running)
    return enough and trial.status.state != "unknown" and not _is_partitioned(trial)


def _is_partitioned(trial: Trial) -> bool:
    return bool(trial.status.fault and trial.status.fault.partitioned)


def api(trial: Trial) -> str:
    expiry.check_not_expired(Folder(trial.cluster.record.folder), trial.name)
    try:
        abandoned = trial.retry(lambda: namespaces.abandoned(trial.kube))
        # The name is noted first, as an interrupted request may still make the namespace.
        trial.owned += [trial.namespace, *abandoned]
        if abandoned:
            trial.retry(lambda: namespaces.remove(trial.kube, abandoned))
        trial.retry(lambda: namespaces.create(trial.kube, trial.namespace))
    except DeniedError:
        raise
    except ApiError as error:
        raise GuestError(
            f"{error.cause}; an API server, etcd or the load balancer may be down",
            hint=f"`provisioner diagnose {trial.name}` collects their logs",
        ) from error
    message = f"{trial.status.endpoint} has made the namespace {trial.namespace}"
    if (ipv6 := trial.cluster.record.ipv6) is None:
        return message

    def unanswered() -> list[str]:
        served = renewal.parse(
            certificates.served(trial.reach, ipv6.api, API_PORT, trial.tuning.request) or ""
        )
        return [] if served and ipv6.api in renewal.addresses_in(served) else [str(ipv6.api)]

    if trial.settle(unanswered):
        cause = f"the API does not answer at {trial.status.endpoint6}, or its certificate lacks that address"
        raise GuestError(cause, hint="run `provisioner doctor`, and read keepalived's journal on the nodes")
    return f"{message}, and {trial.status.endpoint6} answers too"


def cleanup(trial: Trial) -> str:
    if not trial.owned:
        raise NotApplicableError("nothing was created")
    # The removal goes on when the command has been cancelled or has run out of time.
    unhurried = replace(trial, deadline=Deadline())
    hint = "repair the cluster, and run the check again, which removes what is left"
    try:
        left = unhurried.settle(lambda: namespaces.remove(trial.kube, trial.owned), patience=8)
    except ApiError as error:
        raise GuestError(f"the namespace {trial.namespace} may be left: {error.cause}", hint=hint) from error
    if left:
        cause = "the controller manager, or the provisioner of a volume, may be down"
        raise GuestError(f"not removed: {some(left)}; {cause}", hint=hint)
    earlier = f", and so is what an earlier check left: {some(trial.owned[1:])}" if trial.owned[1:] else ""
    return f"the namespace is removed{earlier}"
