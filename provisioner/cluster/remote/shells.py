"""One SSH connection for each VM, opened when it is first used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from provisioner.cluster.remote.vms import Vm
from provisioner.errors import GuestError
from provisioner.guest.ssh import Shell
from provisioner.reach import Reach
from provisioner.state.folder import Folder

T = TypeVar("T")

AT_ONCE = 20


class Shells:
    def __init__(self, folder: Folder, user: str, timeout: float, reach: Reach) -> None:
        self._login = user, folder.key, folder.known_hosts, timeout, reach
        self._open: dict[str, Shell] = {}

    def of(self, vm: Vm) -> Shell:
        return self._open.setdefault(vm.name, Shell(vm.name, vm.address, *self._login))

    def each(self, vms: Sequence[Vm], call: Callable[[Shell], T]) -> dict[Vm, T | GuestError]:
        """Call `call` with every VM's shell, in parallel. A VM's error is returned as its result."""

        def attempt(shell: Shell) -> T | GuestError:
            try:
                return call(shell)
            except GuestError as error:
                return error

        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            return dict(zip(vms, pool.map(attempt, [self.of(vm) for vm in vms]), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        for shell in self._open.values():
            shell.close()
