"""The one place that runs Ansible."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import subprocess
import sysconfig
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from provisioner import processes, secrecy
from provisioner.errors import GuestError
from provisioner.guest.playbooks.turns import Turns
from provisioner.waiting import Deadline

_PACKAGE = Path(__file__).resolve().parents[2]
# Inside the package in a wheel, and beside it in a checkout.
PLAYBOOKS = _PACKAGE / "playbooks" if (_PACKAGE / "playbooks").is_dir() else _PACKAGE.parent / "playbooks"
# ansible-runner writes its environment to a file, and the user's own ANSIBLE_* settings are for other work.
_INHERITED = {
    *("HOME", "USER", "LOGNAME", "SSH_AUTH_SOCK"),
    *("PYTHONPATH", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "PYENV_VERSION"),
}
_RUNNERS_OWN = {"ANSIBLE_CALLBACK_PLUGINS", "ANSIBLE_STDOUT_CALLBACK", "AWX_ISOLATED_DATA_DIR"}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_UNKNOWN_PATTERN = re.compile(r"Could not match supplied host pattern, ignoring:\s+(\S+)")
# Tasks with these actions do nothing on a node, so they are not reported as its progress.
_BOOKKEEPING = ("validate_argument_spec", "include_vars", "include_role", "include_tasks")
GRACE = 5


@dataclass(frozen=True)
class Outcome:
    """`hosts` are those that tasks ran on. `unknown` are names in a play's `hosts:` that match nothing."""

    hosts: frozenset[str] = frozenset()
    unknown: tuple[str, ...] = ()


def variable_in(path: Path) -> str | None:
    """Ansible puts the value of any of its environment's variables in place of `$NAME` in a path."""
    for word in re.findall(r"\$\{?\w+", str(path), re.ASCII):
        name = word.lstrip("${")
        if name in (*_INHERITED, *_RUNNERS_OWN, "PATH", "LC_ALL") or name.startswith("ANSIBLE_"):
            return str(word)
    return None


class Playbook:
    """A run of ansible-playbook, which begins at once and lasts until it is closed.

    `on_task` gets each host and task. `variables` show on a command line, so none may be a secret.

    A playbook with `turns` waits before each of its parts, by importing wait-for-turn.yml with that part's
    name. Each call of `carry_on` lets one part run.
    """

    def __init__(
        self,
        playbook: str,
        inventory: Path,
        hosts: Sequence[str],
        log: Path,
        *,
        on_task: Callable[[str, str], None],
        variables: Mapping[str, str] | None = None,
        scrub: Callable[[str], str] = secrecy.scrub,
        turns: Sequence[str] = (),
    ) -> None:
        self._log = log
        with contextlib.ExitStack() as stack:
            # Under /tmp itself, because the path of an SSH control socket holds only 107 bytes.
            scratch = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="provisioner-", dir="/tmp"))
            )
            output = stack.enter_context(log.open("a", buffering=1, encoding="utf-8"))
            thread = stack.enter_context(ThreadPoolExecutor(1))
            self._turns = stack.enter_context(contextlib.closing(Turns(scratch / "turns", turns)))
            self._run = _Run(scratch, output, on_task, scrub, self._turns)
            stack.callback(self._run.close_connections)
            if turns:
                hosts, variables = [*hosts, "localhost"], {**(variables or {}), **self._turns.variables}
            self._future = thread.submit(self._run.start, playbook, inventory, hosts, variables or {})
            stack.callback(processes.end, _Process(self._run, [self._future]))
            self._stack = stack.pop_all()

    def carry_on(self, watch: Callable[[], None], deadline: Deadline) -> Outcome:
        """Wait until the playbook or its next part ends. `watch` is called every second, and may raise."""
        run = self._run
        status = processes.supervise(
            _Process(run, [self._future, *self._turns.give_next()]),
            deadline,
            pending=lambda: f"the task “{run.task}” is still running",
            watch=watch,
        )
        # Between two parts there is no exit status, as Ansible goes on with the hosts that have not failed.
        if status or (run.failure and not self._future.done()):
            watch()  # a VM that died explains more than the task that noticed
            node, cause = run.failure or (None, f"ansible-playbook failed: {run.last_line}")
            raise GuestError(cause, node=node, log=self._log)
        return Outcome(frozenset(run.hosts), tuple(run.unknown))

    def close(self) -> None:
        self._stack.close()


@dataclass(frozen=True)
class _Process:
    """ansible-playbook as a `processes.Child`. ansible-runner starts it, in the thread behind `ends[0]`.

    It also counts as ended once any other of `ends` is done.
    """

    run: _Run
    ends: Sequence[Future[int]]

    def wait(self, timeout: float | None = None) -> int:
        if not wait(self.ends, timeout, FIRST_COMPLETED).done:
            raise subprocess.TimeoutExpired("ansible-playbook", timeout or 0)
        return next(end for end in self.ends if end.done()).result()

    def terminate(self) -> None:
        if self.run.pid is None:
            self.kill()  # No playbook has started, so there are no workers yet.
        elif not self.ends[0].done():
            # Before ansible-core 2.19, the workers are in Ansible's group, and it passes no signal on. Since
            # then, each has a group of its own, which ansible-runner's SIGKILL would not reach.
            processes.terminate_group(self.run.pid)

    def kill(self) -> None:
        self.run.cancelled.set()


class _Run:
    def __init__(
        self,
        scratch: Path,
        output: TextIO,
        on_task: Callable[[str, str], None],
        scrub: Callable[[str], str],
        turns: Turns,
    ) -> None:
        self._turns = turns
        self._scratch, self._output, self._on_task, self._scrub = scratch, output, on_task, scrub
        self.cancelled = threading.Event()
        self.pid: int | None = None
        self.task = "start Ansible"
        self.last_line = ""
        self.hosts: set[str] = set()
        self.unknown: dict[str, None] = {}
        self.failure: tuple[str | None, str] | None = None

    def start(
        self, playbook: str, inventory: Path, hosts: Sequence[str], variables: Mapping[str, str]
    ) -> int:
        import ansible_runner.interface

        text = {name: {"__ansible_unsafe": value} for name, value in variables.items()}
        runner = ansible_runner.interface.init_runner(
            private_data_dir=str(self._scratch),
            project_dir=str(PLAYBOOKS),
            playbook=playbook,
            cmdline=shlex.join(["--inventory", str(inventory), "--extra-vars", json.dumps(text)]),
            limit=",".join(hosts),
            quiet=True,
            suppress_env_files=True,
            settings={"pexpect_timeout": 0.2},
            event_handler=self._event,
            # Given this, ansible-runner leaves the signal handlers alone.
            cancel_callback=self.cancelled.is_set,
        )
        inherited = {k: v for k, v in runner.config.env.items() if k in _INHERITED | _RUNNERS_OWN}
        runner.config.env = inherited | {
            # A virtual environment that is not activated has Ansible, but not on PATH.
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]),
            "LC_ALL": "C.UTF-8",
            "ANSIBLE_CONFIG": str(PLAYBOOKS / "ansible.cfg"),
            "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true",
            "ANSIBLE_HOME": str(self._scratch / "home"),
            # Where they would be with ANSIBLE_HOME left alone, for the user's hooks.
            "ANSIBLE_COLLECTIONS_PATH": "~/.ansible/collections:/usr/share/ansible/collections",
            "ANSIBLE_ROLES_PATH": "~/.ansible/roles:/usr/share/ansible/roles:/etc/ansible/roles",
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(self._scratch / "ssh"),
        }
        _, status = runner.run()
        return 1 if status is None else int(status)  # A process that a signal ended has no status.

    def close_connections(self) -> None:
        for socket in self._scratch.glob("ssh/*"):
            command = ["ssh", "-F", "/dev/null", "-S", str(socket), "-O", "exit", "node"]
            with contextlib.suppress(subprocess.TimeoutExpired):
                subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=GRACE)

    def _event(self, event: dict[str, Any]) -> bool:
        kind, data = event.get("event"), event.get("event_data", {})
        if kind == "playbook_on_start":
            self.pid = event.get("pid")
        if text := _COLOUR.sub("", event.get("stdout", "")).replace("\r", "").strip():
            self.last_line = text.rpartition("\n")[2]
            self.unknown |= dict.fromkeys(_UNKNOWN_PATTERN.findall(text))
            with contextlib.suppress(OSError):  # a full disk must not abandon a running Ansible
                self._output.write(self._scrub(text) + "\n")
        if kind == "runner_on_start" and self._turns.is_waiting_task(data["task"]):
            self._turns.arrive()
        elif kind == "runner_on_start":
            self.task = data["task"]
            self.hosts.add(data["host"])
            if not data.get("task_action", "").endswith(_BOOKKEEPING):
                self._on_task(data["host"], self.task)
        elif kind in ("runner_on_failed", "runner_on_unreachable") and not data.get("ignore_errors"):
            self.failure = data["host"], f"the task “{data['task']}” failed: {_reason(data.get('res', {}))}"
        return False  # keep no file of the event


def _reason(result: dict[str, Any]) -> str:
    failed = next((item for item in result.get("results", ()) if item.get("failed")), result)
    text = str(_output(failed) or failed.get("msg") or "no reason given")
    return "\n".join(text.strip().splitlines()[-6:])


def _output(result: dict[str, Any]) -> str:
    """A script runs on a terminal, so all that it says is in stdout, and stderr has only SSH's farewell."""
    errors = re.sub(r"(Shared c|C)onnection to \S+ closed\.", "", result.get("stderr") or "").strip()
    return errors or str(result.get("stdout") or "").strip()
