"""The errors that the library raises."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from provisioner.secrecy import scrub


class ProvisionerError(Exception):
    """An operation failed. This is the base class of every error that the library raises.

    The attributes are also the constructor's arguments. Each layer that the error passes through fills in
    those that it knows. Secrets are removed from the text.

    Attributes:
        cause: What went wrong.
        hint: What the user can do next, or None.
        cluster: The name of the cluster concerned, or None.
        phase: The phase of the operation that failed, or None.
        node: The name of the node concerned, or None.
        log: A log file that has the details, or None.
        kind: A word for the class of error, which `--json` prints. Each subclass has its own.
        exit_status: The status with which the command line exits for this class of error.
    """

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
        """Remove these secrets from the cause and the hint, along with anything that looks like a secret."""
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
        """Return the `kind` and the whole `message`, as `--json` prints them."""
        return {"kind": self.kind, "message": str(self)}


class RefusedError(ProvisionerError):
    """The request was refused.

    The exit status is 2, here and in subclasses, and says that nothing was changed. It is 1 in the rare case
    that a deploy had already changed something, as when another has taken the memory since its plan.
    """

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
    """The change would remove, reboot, upgrade or overwrite something, and was not confirmed."""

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
    """Something that the operation waited for did not happen before the timeout."""

    kind = "timeout"


class CancelledError(ProvisionerError):
    """The caller asked the operation to stop. The exit status is 130."""

    kind = "interrupted"
    exit_status = 130
