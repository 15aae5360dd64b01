"""Everything the library raises."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from provisioner.secrecy import scrub


class ProvisionerError(Exception):
    """An operation failed. Layers fill in what they know as the error passes through them."""

    kind = "failed"
    exit_status = 1

    def __init__(
        self,
        cause: str,
        *,
        hint: str | None = None,
        cluster: str | None = None,
        phase: str | None = None,
        node: str | None = None,
        log: Path | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.hint = hint
        self.cluster = cluster
        self.phase = phase
        self.node = node
        self.log = log
        self.hide()

    def hide(self, secrets: Collection[str] = ()) -> None:
        """Take these secrets out of the message, and all that looks like one."""
        self.cause, self.hint = scrub(self.cause, secrets), self.hint and scrub(self.hint, secrets)
        self.args = (self.cause,)

    def __str__(self) -> str:
        places = {"cluster": self.cluster, "phase": self.phase, "node": self.node}
        where = ", ".join(f"{label} {value}" for label, value in places.items() if value)
        lines = [f"{where}: {self.cause}" if where else self.cause]
        if self.hint:
            lines.append(f"next: {self.hint}")
        if self.log:
            lines.append(f"log: {self.log}")
        return "\n".join(lines)

    def to_json(self) -> dict[str, str]:
        return {"kind": self.kind, "message": str(self)}


class RefusedError(ProvisionerError):
    """The request was turned down before anything changed."""

    kind = "refused"
    exit_status = 2


class ConfigError(RefusedError):
    """A cluster file or a host setting is wrong."""

    kind = "config"


class ConflictError(RefusedError):
    """A name, subnet or folder belongs to something else."""

    kind = "conflict"


class CapacityError(RefusedError):
    """The host has too little memory or disk left."""

    kind = "capacity"


class NotFoundError(RefusedError):
    """There is no such cluster, node or snapshot."""

    kind = "not-found"


class UnconfirmedError(RefusedError):
    """The change would remove, reboot or upgrade a node, and the caller has not said yes."""

    kind = "unconfirmed"


class HypervisorError(ProvisionerError):
    """libvirt could not be reached, or a call to it failed."""

    kind = "libvirt"


class DownloadError(ProvisionerError):
    """A file could not be fetched, or its checksum is wrong."""

    kind = "download"


class GuestError(ProvisionerError):
    """A VM died, or something inside it failed."""

    kind = "guest"


class StorageError(ProvisionerError):
    """A file on this machine could not be read or written."""

    kind = "storage"


class DeadlineError(ProvisionerError):
    """A condition did not come true in time."""

    kind = "timeout"


class CancelledError(ProvisionerError):
    """The caller asked the operation to stop."""

    kind = "interrupted"
    exit_status = 130
