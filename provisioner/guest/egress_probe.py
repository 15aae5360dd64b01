"""A script that tells how far a guest gets on its way to name servers and other servers.

It runs in the guest, whose Python may be as old as 3.9. It reads its questions as JSON, tries all of them
at once, and prints for each the step at which it failed or was stuck, with the reason.
"""

from __future__ import annotations

import base64
import json
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

# dnsmasq answers a query for version.bind by itself, even if its own name servers are silent.
QUERY = bytes.fromhex("706b01000001000000000000") + b"\x07version\x04bind\x00" + bytes.fromhex("00100003")
# With this flag an intermediate CA may end a chain, as it may for containerd. Python 3.9 has no name for it.
PARTIAL_CHAIN = 0x80000
PORTS = {"http": 80, "https": 443, "ssh": 22}


def ask_name_server(address: str, port: int) -> Iterator[str]:
    yield "connect"
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
        link.settimeout(0.5)
        link.connect((address, port))
        while True:
            link.send(QUERY)
            try:
                link.recv(512)
            except socket.timeout:  # noqa: UP041
                continue
            return


def visit(url: str, proxy: str | None, cas: str) -> Iterator[str]:
    """Go as far towards `url` as is possible without asking it for anything. Yields each step's name."""
    target, hop = urlsplit(url), urlsplit(proxy or url)
    yield "resolve"
    address = socket.gethostbyname(hop.hostname or "")
    yield "connect"
    link = socket.create_connection((address, hop.port or PORTS[hop.scheme]))
    if hop.scheme == "https":
        yield "tls"
        link = secure(link, hop.hostname, cas)
    # Few proxies make a tunnel to a port other than that of https.
    if proxy and target.scheme == "https":
        yield "proxy"
        login = f"{unquote(hop.username or '')}:{unquote(hop.password or '')}"
        header = f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n"
        where = f"{target.hostname}:{target.port or 443}"
        request = f"CONNECT {where} HTTP/1.1\r\nHost: {where}\r\n{header if hop.username else ''}\r\n"
        link.sendall(request.encode())
        with link.makefile("rb") as reply:
            status = reply.readline().decode(errors="replace").strip().partition(" ")[2]
            if not status.startswith("2"):
                raise OSError(status or "no answer")
            while reply.readline().strip():
                pass
        # Python cannot put one TLS connection inside another.
        if hop.scheme == "http":
            yield "tls"
            link = secure(link, target.hostname, cas)
    link.close()


def secure(link: socket.socket, name: str | None, cas: str) -> socket.socket:
    # This takes seconds to load under emulation, so only an https address pays for it.
    import ssl

    context = ssl.create_default_context()
    # containerd and apt accept certificates that Python's strict mode does not, as those of many proxies.
    context.verify_flags = (context.verify_flags | PARTIAL_CHAIN) & ~ssl.VERIFY_X509_STRICT
    if cas:
        context.load_verify_locations(cadata=cas)
    try:
        return context.wrap_socket(link, server_hostname=name)
    except ssl.SSLCertVerificationError as error:
        raise OSError(f"certificate: {error.verify_message}") from None


def follow(question: dict[str, Any], answer: dict[str, str]) -> None:
    url = urlsplit(question["url"])
    if url.scheme == "dns":
        steps = ask_name_server(url.hostname or "", url.port or 53)
    else:
        steps = visit(question["url"], question["proxy"], question["cas"])
    try:
        for step in steps:
            answer["step"] = step
    except OSError as error:
        answer["reason"] = error.strerror or str(error)
    else:
        answer["step"] = "done"


def main() -> None:
    request = json.load(sys.stdin)
    # A first name server that is dead would otherwise take all of the time.
    os.environ["RES_OPTIONS"] = "timeout:2 attempts:5"
    answers = [{"step": "resolve", "reason": "no answer"} for _ in request["questions"]]
    threads = [
        threading.Thread(target=follow, args=(question, answers[number]), daemon=True)
        for number, question in enumerate(request["questions"])
    ]
    end = time.monotonic() + request["seconds"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, end - time.monotonic()))
    print(json.dumps(answers))


if __name__ == "__main__":
    main()
