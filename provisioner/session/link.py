"""The connections of one operation to libvirt hosts."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from provisioner.errors import ProvisionerError
from provisioner.host.remote import open_site
from provisioner.hypervisor import Hypervisor
from provisioner.plan.model.seen import SeenHost

AT_ONCE = 16


class Link:
    """Both ways to one host: libvirt's own, and the machine under it."""

    def __init__(self, uri: str) -> None:
        # SSH first: libvirt would prompt for an unknown host key, and explains a refusal less well.
        self.site = open_site(uri)
        try:
            self.hypervisor = Hypervisor(uri)
        except BaseException:
            self.site.close()
            raise

    def close(self) -> None:
        self.hypervisor.close()
        self.site.close()


class Links:
    """The host connected to, and by URI the `others` that clusters span, or why they are `silent`."""

    def __init__(self, own: Link) -> None:
        self.own = own
        self.others: dict[str, Link] = {}
        self.silent: dict[str, ProvisionerError] = {}
        self._aliases = {own.hypervisor.uri}

    def close(self) -> None:
        for link in (*self.others.values(), self.own):
            link.close()

    def attach(self, uris: Iterable[str]) -> None:
        """One that is silent is not tried again."""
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
        """libvirt's objects on each host. From now on, a call about a node goes to the host that has it."""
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
