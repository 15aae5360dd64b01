"""A small Kubernetes API server on loopback. It stores objects, and a test plays the controllers."""

import json
import ssl
import threading
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import IPv4Address
from urllib.parse import parse_qsl, urlsplit

from provisioner.kube.apiserver import Kube
from provisioner.state.credentials import pki


class FakeApi:
    """`objects` has each object by its path.

    `controllers` has, by a resource's name, a function that gets the path and the body of each new object.
    `answers` has, by a method and the end of a path, a function that gives the status and the body instead.
    """

    def __init__(self):
        self.objects, self.controllers, self.answers, self.created = {}, {}, {}, {}
        self.lock = threading.RLock()

    def add(self, collection, name, **body):
        metadata = {"name": name, "creationTimestamp": datetime.now(timezone.utc).isoformat()}
        self.objects[f"{collection}/{name}"] = added = body | {
            "metadata": metadata | body.get("metadata", {})
        }
        return added

    def within(self, collection):
        return [body for path, body in self.objects.items() if path.rpartition("/")[0] == collection]

    def purge(self, namespace):
        """Remove a namespace and all in it."""
        for path in [path for path in self.objects if f"/namespaces/{namespace}/" in f"{path}/"]:
            del self.objects[path]

    def handle(self, method, path, query, body):
        for (wanted, end), answer in self.answers.items():
            if method == wanted and path.endswith(end):
                return answer(path, body)
        if method == "POST":
            if f"{path}/{body['metadata']['name']}" in self.objects:
                return 409, {"message": "already exists"}
            resource, added = path.rpartition("/")[2], self.add(path, body["metadata"]["name"], **body)
            self.created.setdefault(resource, []).append(added)
            self.controllers.get(resource, lambda *_: None)(path, added)
            return 201, added
        if path not in self.objects:
            return (200, {"items": self._selected(path, query)}) if _is_collection(path) else (404, {})
        if method == "PATCH":
            self.objects[path]["spec"] |= body["spec"]
        elif method == "DELETE":
            self.objects[path]["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
            return 200, self.controllers["deletion"](path.rpartition("/")[2]) or {}
        return 200, self.objects[path]

    def _selected(self, path, query):
        found = self.within(path)
        if "labelSelector" in query:
            key, _, value = query["labelSelector"].partition("=")
            labels = [each["metadata"].get("labels", {}) for each in found]
            found = [
                e for e, own in zip(found, labels, strict=True) if key in own and value in ("", own[key])
            ]
        return found


def _is_collection(path):
    """After the group and the version, a path alternates between resources and names."""
    words = path.split("/")[3 if path.startswith("/api/") else 4 :]
    return len(words) % 2 == 1


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url, content = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.api.lock:
            request = self.command, url.path, dict(parse_qsl(url.query)), json.loads(content or "null")
            status, body = self.server.api.handle(*request)
            data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler, tls_in=None, **attributes):
    """An HTTP server on loopback. With `tls_in`, it has a certificate of the CA in that folder."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(attributes)
        if tls_in:
            pki.ensure(tls_in)
            pki.issue(tls_in, pki.Leaf("server", "ca", "server", addresses=(IPv4Address("127.0.0.1"),)))
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls_in / "server.crt", tls_in / "server.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def running(folder):
    """Yields the server's objects, and a client."""
    api = FakeApi()
    with (
        serving(_Handler, folder, api=api) as server,
        closing(Kube(f"https://127.0.0.1:{server.server_port}", folder, 60)) as kube,
    ):
        yield api, kube
