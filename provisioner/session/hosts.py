"""The connections of one command to libvirt hosts, and looking for clusters on them."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from provisioner.errors import HypervisorError, NotFoundError, ProvisionerError
from provisioner.host import facts, libvirt_daemons
from provisioner.host.remote import open_site
from provisioner.hypervisor import Hypervisor
from provisioner.plan.model.records import ClusterRecord
from provisioner.plan.model.seen import SeenCluster, SeenHost

AT_ONCE = 16


class Link:
    """The two connections to one host: one to libvirt, and one to the machine that it runs on."""

    def __init__(self, uri: str) -> None:
        # SSH first: libvirt would prompt for an unknown host key, and explains a refusal less well.
        self.site = open_site(uri)
        try:
            with self.naming_daemons():
                self.hypervisor = Hypervisor(uri)
        except BaseException:
            self.site.close()
            raise

    @contextmanager
    def naming_daemons(self) -> Iterator[None]:
        """If libvirt fails while some of its daemons are off, make the hint start all of those."""
        try:
            yield
        except HypervisorError as error:
            if remedy := libvirt_daemons.remedy(self.site.run):
                error.hint = f"on {self.site.jump[-1]}, {remedy}" if self.site.jump else remedy
            raise

    def close(self) -> None:
        self.hypervisor.close()
        self.site.close()


class Hosts:
    """`own` is the host that the command connected to.

    A cluster may span further hosts. `others` has those by URI, and `silent` has the error of each that
    could not be reached.
    """

    def __init__(self, own: Link) -> None:
        self.own = own
        self.others: dict[str, Link] = {}
        self.silent: dict[str, ProvisionerError] = {}
        self._aliases = {own.hypervisor.uri}

    def close(self) -> None:
        for link in (*self.others.values(), self.own):
            link.close()

    def attach(self, uris: Iterable[str]) -> None:
        """Connect to further hosts. A host that has failed to answer is not tried again."""
        known = (*self._aliases, *self.others, *self.silent)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            attempts = {uri: pool.submit(Link, uri) for uri in dict.fromkeys(uris) if uri not in known}
        for uri, attempt in attempts.items():
            try:
                self.others[uri] = attempt.result()
            except ProvisionerError as error:
                self.silent[uri] = error
        for uri in attempts.keys() & self.others.keys():
            if self.others[uri].hypervisor.identity() == self.own.hypervisor.identity():
                self.others.pop(uri).close()
                self._aliases.add(uri)

    def require_all(self) -> None:
        for uri, error in self.silent.items():
            error.cause = f"the cluster needs the host {uri}: {error.cause}"
            raise error

    def look(self) -> SeenHost:
        """List libvirt's objects on each host. Later calls about a node go to the host that has it."""
        host = replace(
            self.own.hypervisor.survey(),
            others={uri: link.hypervisor.survey() for uri, link in self.others.items()},
            silent={uri: error.cause for uri, error in self.silent.items()},
            aliases=frozenset(self._aliases),
        )
        for node in (node for cluster in host.clusters for node in cluster.nodes):
            if node.host:
                self.own.hypervisor.place(node.uuid, self.others[node.host].hypervisor)
        return host

    def look_for(self, wanted: Callable[[ClusterRecord], bool]) -> SeenHost:
        """Like `look`, but first connect to the other hosts of the wanted clusters."""
        host = self.look()
        further = [uri for cluster in host.clusters if wanted(cluster.record) for uri in cluster.elsewhere]
        self.attach(further)
        return self.look() if further else host

    def survey(self) -> SeenHost:
        """Like `look`, with the host's routes too."""
        # The routes are read first, so that the network behind each of libvirt's routes is seen as well.
        routes, routes6 = facts.routes(self.own.site.run), facts.routes6(self.own.site.run)
        return replace(self.look(), routes=routes, routes6=routes6)

    def find(self, name: str) -> SeenCluster:
        host = self.look_for(lambda record: record.name == name)
        if cluster := host.cluster(name):
            return cluster
        near = similar_names(name, host)
        hint = f"did you mean {' or '.join(near)}?" if near else "`provisioner list` shows the clusters"
        raise NotFoundError("there is no such cluster", cluster=name, hint=hint)


def similar_names(name: str, host: SeenHost) -> list[str]:
    return difflib.get_close_matches(name, [cluster.record.name for cluster in host.clusters])
