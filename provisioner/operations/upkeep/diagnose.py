"""`diagnose`: one archive of all that explains a cluster. What cannot be had is noted."""

from __future__ import annotations

import io
import json
import re
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from provisioner.cluster.health import status
from provisioner.cluster.remote.guests import deployed_guests
from provisioner.cluster.remote.shells import AT_ONCE
from provisioner.cluster.remote.vms import vms_of
from provisioner.config.model.spec import without_secrets
from provisioner.config.yaml.writing import dump_yaml
from provisioner.errors import CancelledError, GuestError, ProvisionerError
from provisioner.guest import evidence
from provisioner.plan.model import names
from provisioner.plan.model.seen import SeenCluster
from provisioner.session import locks
from provisioner.session.session import Session
from provisioner.state import files
from provisioner.state.folder import Folder

LOG_LIMIT = 4 << 20


class _Archive:
    def __init__(self, session: Session, tar: tarfile.TarFile, root: str) -> None:
        self._session, self._tar, self._root = session, tar, root
        self.missing: list[str] = []

    def add(self, name: str, text: str) -> None:
        """Names come from nodes too, and must not lead out of the folder that this is unpacked in."""
        data = self._session.report.scrub(text).encode(errors="replace")
        entry = tarfile.TarInfo(f"{self._root}/" + re.sub(r"[^\w./@-]|\.(?=\.)", "_", name))
        entry.size, entry.mtime, entry.mode = len(data), int(time.time()), 0o600
        self._tar.addfile(entry, io.BytesIO(data))

    def lacks(self, what: str, reason: object) -> None:
        self.missing.append(f"{what}: {reason}")
        self._session.report.warn(f"left out: {self.missing[-1]}")

    def attempt(self, name: str, get: Callable[[], str]) -> bool:
        self._session.deadline.check(f"collecting {name}")
        try:
            text = get()
        except (ProvisionerError, OSError) as error:
            self.lacks(name, error)
            return False
        self.add(name, text)
        return True


def diagnose(session: Session, name: str, path: Path, *, overwrite: bool) -> None:
    """This takes no lock, so that it works beside a deploy that hangs."""
    cluster = session.hosts.find(name)
    locks.require_owner(session.site, cluster.record)
    if state := Folder(cluster.record.folder).state_of(cluster.record.uuid):
        session.report.hide_secrets_of(state.spec)
    files.check_target(path, overwrite=overwrite)
    with (
        session.report.phase("diagnose"),
        files.exporting(path) as file,
        tarfile.open(fileobj=file, mode="w:gz") as tar,
    ):
        archive = _Archive(session, tar, name)
        archive.attempt(
            "status.json", lambda: json.dumps(status.current(cluster, session.site).to_json(), indent=2)
        )
        for title, get in (*_from_libvirt(session, cluster), *_from_folder(cluster)):
            archive.attempt(title, get)
        try:
            _from_guests(session, cluster, archive)
        except CancelledError:
            raise
        except (ProvisionerError, OSError) as error:
            archive.lacks("what the nodes know", error)
        archive.add("missing.txt", "".join(f"{line}\n" for line in archive.missing))


def _from_libvirt(session: Session, cluster: SeenCluster) -> Iterator[tuple[str, Callable[[], str]]]:
    documents, uuid = session.hypervisor.documents, cluster.record.uuid
    yield "libvirt/network.xml", partial(documents.network, uuid)
    yield "libvirt/pool.xml", partial(documents.pool, names.pool_uuid(uuid))
    for node in cluster.nodes:
        yield f"libvirt/{node.record.name}.xml", partial(documents.domain, node.uuid)


def _from_folder(cluster: SeenCluster) -> Iterator[tuple[str, Callable[[], str]]]:
    folder = Folder(cluster.record.folder)
    if state := folder.state_of(cluster.record.uuid):
        yield folder.spec.name, lambda: dump_yaml(without_secrets(state.spec or {}))
        for path in (folder.inventory, *sorted(folder.logs.glob("*.log"))):
            yield str(path.relative_to(folder.path)), partial(_tail, path)


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - LOG_LIMIT))
        return file.read().decode(errors="replace")


def _from_guests(session: Session, cluster: SeenCluster, archive: _Archive) -> None:
    with closing(deployed_guests(session, cluster)) as guests:
        for node in cluster.nodes:
            if not node.reachable:
                archive.lacks(f"nodes/{node.record.name}", "the node is not running and connected")
        running = vms_of([node for node in cluster.nodes if node.reachable])
        for start in range(0, len(running), AT_ONCE):
            session.deadline.check("collecting the nodes' logs")
            for vm, answer in guests.shells.each(running[start : start + AT_ONCE], evidence.of_node).items():
                if isinstance(answer, GuestError):
                    archive.lacks(f"nodes/{vm.name}", answer.cause)
                    continue
                for title, text in answer.texts.items():
                    archive.add(f"nodes/{vm.name}/{title}", text)
                if answer.cut:
                    archive.lacks(f"nodes/{vm.name}", answer.cut)
        for title, get in evidence.OF_API.items() if running else ():
            if not archive.attempt(f"kubernetes/{title}", partial(get, guests.clients.kube)):
                break
