"""A cluster of a scenario's own, on a host that has other people's too."""

import json
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.programs import PROVISIONER

# If the run is killed outright, `provisioner cleanup --tag test-host` removes what it has left.
TAG = "test-host"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Cluster:
    """`home` holds the cluster file and the state folder."""

    name: str
    home: Path
    program: tuple[str, ...]

    def run(self, command, *arguments, status=0):
        """Run a command, show its progress, and return its stdout. `status=None` accepts any.

        The command has its own session, so that it is told to end once, by this process, and is waited for.
        """
        words = [*command.split(), "--state-dir", str(self.home / "clusters"), *map(str, arguments)]
        print(f"\n$ provisioner {' '.join(words)}", flush=True)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([*self.program, *words], start_new_session=True, **streams) as process:
            try:
                output, _ = process.communicate()
            except BaseException:
                with _on_stop_signals(lambda *_: None):
                    process.terminate()
                    process.communicate()
                raise
        assert status in (None, process.returncode), f"`{command}` gave {process.returncode}\n{output}"
        return output

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, *arguments, "--json", **options))

    def keep_logs(self, folder):
        """`diagnose` needs a cluster that exists, and the deploy's own logs do not."""
        folder.mkdir(parents=True, exist_ok=True)
        if (logs := self.home / "clusters" / self.name / "logs").exists():
            shutil.copytree(logs, folder, dirs_exist_ok=True)
        self.run(
            "diagnose", self.name, "--output", folder / "diagnosis.tar.gz", "--timeout", "5m", status=None
        )
        print(f"The logs are in {folder}.")


@contextmanager
def cluster(keys, logs, program=PROVISIONER):
    """Yields a cluster that is yet to be deployed, and removes it however the block ends.

    If the block fails, the cluster's logs are first kept in a folder within `logs`.
    """
    made = Cluster(f"{TAG}-{uuid.uuid4().hex[:12]}", Path(tempfile.mkdtemp(prefix=f"{TAG}-")), program)
    (made.home / "cluster.yml").write_text(json.dumps({"name": made.name, "tags": [TAG], **keys}))
    with _on_stop_signals(signal.default_int_handler):
        try:
            yield made
        except Exception:
            made.keep_logs(logs / made.name)
            raise
        finally:
            with _on_stop_signals(lambda *_: None):
                _remove(made)


def _remove(made):
    """This prints nothing, because the terminal may have gone."""
    command = [*made.program, "cleanup", "--state-dir", made.home / "clusters", made.name]
    done = subprocess.run(command, input="", capture_output=True, text=True, start_new_session=True)
    assert done.returncode == 0, f"run `provisioner cleanup {made.name}`, which failed:\n{done.stderr}"
    shutil.rmtree(made.home)


@contextmanager
def _on_stop_signals(handler):
    before = {number: signal.signal(number, handler) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
