"""A libvirt host behind SSH. One connection carries its commands and all traffic to its guests."""

from __future__ import annotations

import contextlib
import shlex
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from provisioner import processes
from provisioner.config.values.urls import SshHost, ssh_host
from provisioner.errors import ConfigError, ConflictError, HypervisorError, ProvisionerError, RefusedError
from provisioner.host import facts
from provisioner.host.site import Site

CONNECT_SECONDS = 10
_LOCK_IS_TAKEN = 75
# The command of the master connection. It prints the remote account and the SSH server's address, and then
# keeps the connection open until its input closes.
_GREETING = 'echo "provisioner $(id -un) $SSH_CONNECTION"; exec cat >/dev/null'


def open_site(uri: str) -> Site:
    try:
        host = ssh_host(uri)
    except ValueError as error:
        raise ConfigError(f"{uri!r} {error}") from error
    return RemoteSite(host) if host else Site()


class RemoteSite(Site):
    def __init__(self, host: SshHost) -> None:
        self._host = host
        options = ["-o", "BatchMode=yes", "-o", f"ConnectTimeout={CONNECT_SECONDS}"]
        for flag, value in (("-l", host.user), ("-p", host.port), ("-i", host.parameters.get("keyfile"))):
            options += [flag, value] if value else []
        if host.parameters.get("no_verify", "0") != "0":
            options += ["-o", "StrictHostKeyChecking=no"]
        self.jump = ("ssh", *options, host.name)
        # Under /tmp itself, because the path of a socket holds only 107 bytes.
        self._scratch = tempfile.TemporaryDirectory(prefix="provisioner-", dir="/tmp")
        self._control = f"{self._scratch.name}/control"
        # This runs ssh over the master connection. The user's ssh_config is skipped, as it may add forwards.
        self._client = ("ssh", "-F", "/dev/null", "-S", self._control, "-o", "ProxyCommand=false")
        self._lock = threading.Lock()
        self._files: dict[str, str] = {}
        try:
            self._start()
        except BaseException:
            self._scratch.cleanup()
            raise

    def close(self) -> None:
        self._end()
        self._scratch.cleanup()

    def is_open(self) -> bool:
        return self._master.poll() is None

    def run(self, *command: str) -> str:
        with self._lock:
            self._reconnect_if_closed()
        return self._ssh(command=_script(f"PATH=$PATH:/usr/sbin:/sbin; exec {shlex.join(command)}"))

    def user(self) -> str:
        return self._user

    def free_space(self, path: Path) -> int | None:
        script = 'for path; do stat -f -c "%a %S" "$path" && break; done'
        with contextlib.suppress(OSError, subprocess.SubprocessError, ValueError):
            blocks, size = self.run("sh", "-c", script, "-", *map(str, (path, *path.parents))).split()
            return int(blocks) * int(size)
        return None

    def try_lock(self, folder: Path) -> Callable[[], None] | None:
        with self._lock:
            self._reconnect_if_closed()
        # The lock lasts until the input closes, which the end of this process also brings about.
        command = ["flock", "-n", "-E", str(_LOCK_IS_TAKEN), str(folder), "sh", "-c", "echo locked; exec cat"]
        pipe = subprocess.PIPE
        words = [*self._client, self._host.name, _script(shlex.join(command))]
        holder = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe)

        def release() -> None:
            holder.communicate()

        if b"locked\n" in (holder.stdout or ()):
            return release
        said = holder.communicate()[1].decode(errors="replace").strip()
        if holder.returncode != _LOCK_IS_TAKEN:
            raise ConnectionError(f"cannot lock {folder} on {self._host.name}: {said}")
        return None

    def check_forwarding(self) -> None:
        # The one port that is known to answer there is the SSH server's own.
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            self._ssh("-W", self._server)
        if "administratively prohibited" in self._master_log():
            raise RefusedError(
                f"the SSH server of {self._host.name} forwards no connections, so no node can be reached",
                hint=f"set AllowTcpForwarding for {self._user} in its sshd_config",
            )

    def socket_file(self, address: IPv4Address | IPv6Address | str, port: int) -> str:
        target = f"[{address}]:{port}" if ":" in str(address) else f"{address}:{port}"
        with self._lock:
            self._reconnect_if_closed()
            if target not in self._files:
                path = Path(self._scratch.name, f"{address}:{port}".replace(":", "-"))
                path.unlink(missing_ok=True)
                self._forward(f"{path}:{target}")
                self._files[target] = str(path)
            return self._files[target]

    def open_port(self, port: int, address: IPv4Address, target_port: int) -> int:
        try:
            with socket.create_server(("127.0.0.1", port)) as trial:
                port = int(trial.getsockname()[1])
            self._forward(f"127.0.0.1:{port}:{address}:{target_port}")
        except (OSError, OverflowError) as error:
            raise ConflictError(
                f"cannot listen on port {port}: {error}", hint="choose another --port"
            ) from error
        return port

    def _forward(self, what: str) -> None:
        try:
            self._ssh("-O", "forward", "-L", what)
        except subprocess.SubprocessError as error:
            raise ConnectionError(f"ssh to {self._host.name} does not forward {what}") from error

    def _ssh(self, *options: str, command: str | None = None) -> str:
        return facts.run(*self._client, *options, self._host.name, *([command] if command else []))

    def _reconnect_if_closed(self) -> None:
        if not self.is_open():
            self._end()
            self._files.clear()
            try:
                self._start()
            except ProvisionerError as error:
                raise ConnectionError(error.cause) from error

    def _start(self) -> None:
        settings = (
            "ControlMaster=yes",
            "ControlPersist=no",
            "ClearAllForwardings=yes",
            "ServerAliveInterval=15",
        )
        options = [word for setting in (*settings, "LogLevel=INFO") for word in ("-o", setting)]
        Path(self._control).unlink(missing_ok=True)
        try:
            with Path(self._scratch.name, "log").open("wb") as log:
                self._master = subprocess.Popen(
                    ["ssh", "-T", "-S", self._control, *options, *self.jump[1:], _script(_GREETING)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                    errors="replace",
                    start_new_session=True,
                )
        except OSError as error:
            raise HypervisorError(
                f"cannot run ssh: {error.strerror}", hint="install OpenSSH's client"
            ) from error
        # A login script may print other lines before the greeting.
        greetings = (line.split() for line in self._master.stdout or () if line.startswith("provisioner "))
        if (words := next(greetings, None)) is None:
            self._end()
            raise self._refusal()
        self._user, self._server = words[1], f"[{words[-2]}]:{words[-1]}"

    def _end(self) -> None:
        with self._master:
            processes.end(self._master)

    def _master_log(self) -> str:
        return Path(self._scratch.name, "log").read_text(errors="replace")

    def _refusal(self) -> ProvisionerError:
        """The error that explains, from ssh's log, why the master connection did not open."""
        said, name = self._master_log().strip(), self._host.name
        login = shlex.join(["ssh", *self.jump[5:]])
        if "IDENTIFICATION HAS CHANGED" in said:
            return RefusedError(
                f"the SSH host key of {name} has changed", hint=f"find out why; `{login}` shows both keys"
            )
        if "Host key verification failed" in said:
            return RefusedError(
                f"the SSH host key of {name} is not known",
                hint=f"run `{login}` once, and accept the key if its fingerprint is that host's",
            )
        if "Permission denied" in said:
            return RefusedError(
                f"{name} does not accept your SSH key",
                hint="put it there with ssh-copy-id, or load it with ssh-add",
            )
        cause = said.rpartition("\n")[2] or "the connection was closed"
        return HypervisorError(f"cannot reach {name}: {cause}", hint=f"check that `{login}` works")


def _script(text: str) -> str:
    """Wrap the text in `sh -c`, because the user's login shell need not be a Bourne shell."""
    return shlex.join(["sh", "-c", text])
