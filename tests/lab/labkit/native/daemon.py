"""Starts a supervisor for each emulator that connects. Those that run do not depend on it."""

import shutil
import signal
import socket
import subprocess
import sys

from . import places


def main(lab):
    path = lab / places.SOCKET
    path.unlink(missing_ok=True)
    supervisor = [sys.executable, *sys.orig_argv[1:-2], "supervisor", lab]
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(path))
        path.chmod(0o600)
        shutil.chown(path, places.QEMU_USER)
        listener.listen(64)
        while True:
            with listener.accept()[0] as link:
                subprocess.Popen(supervisor, stdin=link, start_new_session=True)
