"""The program in the check's pods. It runs there from its source, on the node's own Python.

So it imports nothing of provisioner, and must work on Python 3.9, which Rocky and CentOS have.

    serve NAME   answers every HTTP request with NAME
    idle NAME    only waits, for a pod on the node's own network
    store DIR    writes a file in DIR, and reads it back
    probe        reads a line of JSON with probes, runs them all at once, and prints each one's error or null
"""

from __future__ import annotations

import base64
import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

PORT = 8765
# An answer takes several full packets, so that a pod network with a wrong MTU does not pass.
PADDING = 8192


def listen(port: int) -> socket.socket:
    """Listen in both families, unless the kernel has no IPv6."""
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    return socket.create_server(("", port), family=family, backlog=256, dualstack_ipv6=both)


def serve(name: str, listener: socket.socket) -> None:
    body = f"{name}\n".encode() + b"." * PADDING
    response = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body

    def answer(link: socket.socket) -> None:
        with suppress(OSError), link, link.makefile("rb") as request:
            link.settimeout(60)
            while request.readline(8192).strip():
                pass
            link.sendall(response)

    while True:
        threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()


def store(folder: str) -> None:
    path, content = Path(folder, "check"), os.urandom(PADDING)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if path.read_bytes() != content:
        sys.exit("the file that was read differs from the one that was written")
    path.unlink()


def identify(_: float, name: str) -> str | None:
    """Check that this process runs in the pod of that name."""
    return None if os.environ.get("POD") == name else "the command ran in another pod"


def fetch(timeout: float, address: str, port: int, name: str) -> str | None:
    """Check that a whole answer comes from a pod whose name begins with `name`."""
    with socket.create_connection((address, port), timeout) as link, link.makefile("rb") as response:
        link.sendall(b"GET / HTTP/1.0\r\n\r\n")
        body = response.read(2 * PADDING).partition(b"\r\n\r\n")[2]
    if not body.startswith(name.encode()):
        return "something other than the pod answers"
    return None if body.endswith(b"." * PADDING) else "the answer is cut short"


def resolve(_: float, name: str, address: str) -> str | None:
    """Check that the pod's resolver gives that address for the name."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    found = socket.getaddrinfo(name, None, family)[0][4][0]
    return None if found == address else f"the answer is {found}, not {address}"


def reach(timeout: float, url: str, proxy: str | None) -> str | None:
    """Check that a server answers. Any status counts, as a registry wants a login, and none is sent."""
    target = urlsplit(url)
    host = target.netloc.rpartition("@")[2]
    if proxy is None:
        _ask(target, f"GET {target.path or '/'} HTTP/1.1\r\nHost: {host}\r\n", timeout)
        return None
    via, tunnel = urlsplit(proxy), target.scheme == "https"
    if tunnel and not target.port:
        host += ":443"
    head = f"CONNECT {host}" if tunnel else f"GET http://{host}{target.path or '/'}"
    head += f" HTTP/1.1\r\nHost: {host}\r\n"
    if via.username:
        login = f"{unquote(via.username)}:{unquote(via.password or '')}"
        head += f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n"
    status = _ask(via, head, timeout)
    refused = status != 200 if tunnel else status in (403, 407) or status >= 500
    return f"the proxy answers {status}" if refused else None


def _ask(server: SplitResult, head: str, timeout: float) -> int:
    """Send a request, and return the status of its answer."""
    secure = server.scheme == "https"
    link = socket.create_connection((server.hostname, server.port or (443 if secure else 80)), timeout)
    if secure:
        import ssl

        # The pod has none of the node's CAs.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        link = context.wrap_socket(link, server_hostname=server.hostname)
    with link, link.makefile("rb") as response:
        link.sendall(f"{head}\r\n".encode())
        words = response.readline(8192).split()
    if len(words) < 2 or not words[0].startswith(b"HTTP/") or not words[1].isdigit():
        raise OSError("the answer is not HTTP")
    return int(words[1])


PROBES: dict[str, Callable[..., str | None]] = {
    each.__name__: each for each in (identify, fetch, resolve, reach)
}


def probe(timeout: float, probes: list[list[object]]) -> list[str | None]:
    errors: list[str | None] = ["timed out"] * len(probes)

    def run(index: int, action: str, *arguments: object) -> None:
        try:
            errors[index] = PROBES[action](timeout, *arguments)
        except (OSError, ValueError) as error:
            errors[index] = getattr(error, "strerror", None) or str(error)

    # A look-up of a name has no timeout of its own, so a thread that takes too long is left behind.
    threads = [threading.Thread(target=run, args=(i, *each), daemon=True) for i, each in enumerate(probes)]
    ends = time.monotonic() + 2 * timeout
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, ends - time.monotonic()))
    return list(errors)


def main(command: str, argument: str = "") -> None:
    # A container's first process ignores every signal for which it has no handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    if command == "probe":
        print(json.dumps(probe(**json.loads(sys.stdin.readline()))))
    elif command == "store":
        store(argument)
    else:
        print(argument, flush=True)
        if command == "serve":
            serve(argument, listen(PORT))
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
