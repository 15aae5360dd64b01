"""One run of the checks: what they work with, and what the earlier ones have set up for the later ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from provisioner.cluster.check import namespaces
from provisioner.cluster.check.nodes import Nodes, Pod, Probe
from provisioner.cluster.health.status import Status
from provisioner.config import ClusterSpec
from provisioner.errors import DeadlineError, GuestError
from provisioner.kube.apiserver import Kube
from provisioner.kube.https import ApiError, DeniedError, Object
from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.tuning import Tuning
from provisioner.reach import Reach
from provisioner.waiting import Deadline

K = TypeVar("K")
T = TypeVar("T")
Faults = TypeVar("Faults", bound=Sized)

# Each exec is a session of one SSH connection, of which sshd allows ten.
AT_ONCE = 6


@dataclass
class Trial:
    """What each check is handed.

    Attributes:
        mirror: The mirror setting that the cluster was deployed with.
        api: Returns the client of the Kubernetes API, which cannot be made if the credentials are lost.
        owned: The namespaces to remove at the end: this run's, and those of checks that were killed.
        via: The control-plane node on which kubectl runs.
        networked: Whether the cluster has a pod network.
        pods: By node, the pods that run.
        clients: By node, those of the pods in which `exec` works.
        passed: The names of the checks that have passed.
    """

    cluster: SeenCluster
    spec: ClusterSpec
    status: Status
    mirror: str | None
    api: Callable[[], Kube]
    nodes: Nodes
    reach: Reach
    tuning: Tuning
    deadline: Deadline
    namespace: str = field(default_factory=namespaces.new_name)
    owned: list[str] = field(default_factory=list)
    via: str = ""
    networked: bool = True
    pods: dict[str, Pod] = field(default_factory=dict)
    clients: dict[str, Pod] = field(default_factory=dict)
    passed: set[str] = field(default_factory=set)

    @property
    def kube(self) -> Kube:
        return self.api()

    @property
    def name(self) -> str:
        return self.cluster.record.name

    @property
    def dual(self) -> bool:
        return self.spec.network.ip_family == "dual"

    @property
    def in_families(self) -> str:
        """What the message of a check that has tried both families ends in."""
        return ", over IPv4 and IPv6" if self.dual else ""

    def has_preset(self, preset: str) -> bool:
        return any(addon.preset == preset for addon in self.spec.addons)

    def path(self, resource: str, group: str = "") -> str:
        """The API's path for a resource in the check's namespace."""
        return f"{f'/apis/{group}' if group else '/api'}/v1/namespaces/{self.namespace}/{resource}"

    def create(self, resource: str, body: Object, group: str = "") -> None:
        self.retry(lambda: self.kube.create(self.path(resource, group), body, tolerate=(409,)))

    def retry(self, request: Callable[[], T]) -> T:
        """Make a request of the API server, and repeat it if the server is merely busy."""
        return self.deadline.retry(
            request,
            ApiError,
            when=lambda error: not isinstance(error, DeniedError),
            tries=3,
            pause=self.tuning.poll,
        )

    def last_warning(self, kind: str, name: str) -> str | None:
        """The text of the latest warning about one of the check's objects."""
        selector = f"type=Warning,involvedObject.kind={kind},involvedObject.name={name}"
        events = self.kube.items(self.path("events"), fieldSelector=selector)
        events.sort(key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "")
        return " ".join(events[-1]["message"].split()) if events else None

    def settle(self, look: Callable[[], Faults], patience: int = 1) -> Faults:
        """Call `look` until it finds no fault, and return the faults that it found last.

        The time allowed is `patience` times the pace's timeout for a request. It counts from the end of the
        first look, so that a slow look is repeated too. `--timeout` does not lengthen it, or one fault would
        use up the time of all later checks.
        """
        found = self.retry(look)

        def pending() -> str | None:
            nonlocal found
            found = self.retry(look)
            return "the check has not ended" if found else None

        try:
            if found:
                self.deadline.within(patience * self.tuning.request).wait(pending, self.tuning.poll)
        except DeadlineError:
            self.deadline.check("the check has not ended")
        return found

    def each(self, keys: Iterable[K], call: Callable[[K], T]) -> dict[K, T | GuestError]:
        """Call `call` with each key, several at once. A call's error is returned as its result."""

        def attempt(key: K) -> T | GuestError:
            self.deadline.check("the check has not ended")
            try:
                return call(key)
            except GuestError as error:
                return error

        listed, pool = list(keys), ThreadPoolExecutor(AT_ONCE)
        try:
            return dict(zip(listed, pool.map(attempt, listed), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def probe_once(self, node: str, probes: Sequence[Probe]) -> list[str | None]:
        return self.nodes.probe_in(self.pods[node], probes, self.via)

    def probe(self, wanted: Mapping[str, Mapping[K, Probe]]) -> dict[tuple[str, K], str]:
        """Have each node's pod run its probes, and repeat those that fail.

        One `exec` runs all of a pod's probes at once, so the time grows with the nodes, not with their pairs.

        Returns:
            The errors that remain, by the node and the probe's key.
        """
        unproved = {node: dict(probes) for node, probes in wanted.items() if probes}

        def look() -> dict[tuple[str, K], str]:
            errors = {}
            answers = self.each(unproved, lambda node: self.probe_once(node, list(unproved[node].values())))
            for node, answer in answers.items():
                probes = unproved.pop(node)
                found = [answer.cause] * len(probes) if isinstance(answer, GuestError) else answer
                for (key, probe), error in zip(probes.items(), found, strict=True):
                    if error:
                        errors[node, key] = error
                        unproved.setdefault(node, {})[key] = probe
            return errors

        return self.settle(look)

    def probe_from(self, nodes: Iterable[str], probe: Probe) -> dict[str, str]:
        """Have each node's pod run the same probe. Returns the errors by node."""
        return {node: error for (node, _), error in self.probe({n: {0: probe} for n in nodes}).items()}
