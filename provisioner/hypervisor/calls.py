"""What every call to libvirt needs: the right connection, its XML, and our errors in place of libvirt's."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from uuid import UUID

import jinja2
import libvirt

from provisioner.errors import HypervisorError

T = TypeVar("T")

_GONE = {
    libvirt.VIR_ERR_NO_DOMAIN,
    libvirt.VIR_ERR_NO_DOMAIN_SNAPSHOT,
    libvirt.VIR_ERR_NO_NETWORK,
    libvirt.VIR_ERR_NO_NODE_DEVICE,
    libvirt.VIR_ERR_NO_STORAGE_POOL,
    libvirt.VIR_ERR_NO_STORAGE_VOL,
}
_MODULAR_DAEMON_OFF = re.compile(r"/(virt[a-z]+d)-sock': (No such file or directory|Connection refused)")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("provisioner.hypervisor"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

# Without a handler, libvirt also prints every error that it raises.
libvirt.registerErrorHandler(lambda _context, _error: None, None)


@contextmanager
def calling(action: str) -> Iterator[None]:
    """Turn a libvirt error into ours. `action` completes the sentence "libvirt could not ..."."""
    try:
        yield
    except libvirt.libvirtError as error:
        step = starting_daemon(error) or "remove that cause (`provisioner doctor` may help)"
        raise HypervisorError(
            f"libvirt could not {action}: {error}", hint=f"{step}, and run the same command again"
        ) from error


def starting_daemon(error: libvirt.libvirtError) -> str | None:
    """The remedy if the error is that one of the modular daemons is off, as it may be while others are on."""
    found = _MODULAR_DAEMON_OFF.search(str(error))
    return f"run `sudo systemctl enable --now {found[1]}.socket` on libvirt's host" if found else None


def unless_gone(call: Callable[..., T], *args: Any) -> T | None:
    """The call's result, or None if its object does not exist. Another process may have removed it."""
    try:
        return call(*args)
    except libvirt.libvirtError as error:
        if error.get_error_code() in _GONE:
            return None
        raise


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.xml.j2").render(**values)


class Connections:
    """Which libvirt connection leads to each VM.

    A VM is on the host of `main` unless it is listed in `elsewhere`, as happens when a cluster spans hosts.
    """

    def __init__(self, connection: libvirt.virConnect) -> None:
        self.main = connection
        self.elsewhere: dict[UUID, libvirt.virConnect] = {}

    def for_vm(self, vm: UUID) -> libvirt.virConnect:
        return self.elsewhere.get(vm, self.main)

    def domain(self, vm: UUID) -> libvirt.virDomain:
        return self.for_vm(vm).lookupByUUIDString(str(vm))
