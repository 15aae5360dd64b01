import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from provisioner.downloads import Downloader
from provisioner.waiting import Deadline


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files`. Each request first uses up one of `server.faults`."""

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers["Range"]))
        fault = server.faults.pop(0) if server.faults else None
        body = server.files.get(self.path)
        if isinstance(fault, dict):
            self.answer(429, b"", fault)
        elif isinstance(fault, int) or body is None:
            self.send_error(fault or 404)
        elif isinstance(body, str):
            self.answer(302, b"", {"Location": body})
        elif self.headers["Range"] and fault != "no ranges":
            start = 0 if fault == "wrong range" else int(self.headers["Range"][len("bytes=") : -1])
            span = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
            self.answer(206 if start < len(body) else 416, body[start:], span, fault)
        else:
            self.answer(200, body, {}, fault)

    def answer(self, status, body, headers, fault=None):
        self.send_response(status)
        if fault != "no length":
            self.send_header("Content-Length", len(body))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault in ("cut", "stall") else body)
        if fault == "stall":
            self.server.closing.wait(10)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def direct_and_quick(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("provisioner.downloads.downloader.RETRY_PAUSES", (0.01, 0.01))


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests = {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.closing = threading.Event()
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def events():
    return []


@pytest.fixture
def downloader(tmp_path, server, events):
    """Uses the server as its mirror."""
    with Downloader(tmp_path, server.url, events.append, Deadline().within(30)) as downloader:
        yield downloader
