"""Container images made from the lab's busybox: as an archive, and behind a private registry or a proxy."""

import base64
import io
import json
import os
import ssl
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import IPv4Address
from urllib.parse import urlsplit

import httpx

from provisioner.state.credentials import pki


def _busybox(kind, reference):
    url = f"{os.environ['PROVISIONER_MIRROR']}/registry-1.docker.io/v2/library/busybox/{kind}/{reference}"
    return httpx.get(url, trust_env=False)


def write_archive(path, name):
    """As `docker save | gzip`."""
    manifest = _busybox("manifests", "latest").json()
    digests = [part["digest"] for part in (manifest["config"], *manifest["layers"])]
    files = {digest[7:]: _busybox("blobs", digest).content for digest in digests}
    config, *layers = files
    files["manifest.json"] = json.dumps([{"Config": config, "RepoTags": [name], "Layers": layers}]).encode()
    with tarfile.open(path, "w:gz") as tar:
        for file, data in files.items():
            entry = tarfile.TarInfo(file)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))


class _Handler(BaseHTTPRequestHandler):
    """Every image is busybox, for those who give the login."""

    def do_GET(self):
        self.server.requests.append(self.path)
        if self.headers[self.server.login_header] != self.server.login:
            self.send_error(403)
            return
        answer = _busybox(*urlsplit(self.path).path.split("/")[-2:])
        self.send_response(answer.status_code)
        for name in {"content-type", "content-length", "docker-content-digest"} & set(answer.headers):
            self.send_header(name, answer.headers[name])
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(answer.content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(login, *, tls_in=None):
    """A registry with a CA of its own in the folder `tls_in`, or else a proxy for plain http."""
    address = urlsplit(os.environ["PROVISIONER_MIRROR"]).hostname
    with ThreadingHTTPServer((address, 0), _Handler) as server:
        server.requests, server.where = [], f"{address}:{server.server_port}"
        server.login = "Basic " + base64.b64encode(login.encode()).decode()
        server.login_header = "Authorization" if tls_in else "Proxy-Authorization"
        if tls_in:
            pki.ensure(tls_in)
            pki.issue(tls_in, pki.Leaf("registry", "ca", "registry", addresses=(IPv4Address(address),)))
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls_in / "registry.crt", tls_in / "registry.key")
            server.socket = context.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
