"""A mirror in front of the lab's, on which two images share a layer in different compressions."""

import gzip
import hashlib
import io
import json
import os
import re
import tarfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import httpx

MEDIA = "application/vnd.oci.image"
# kubeadm pulls the API server's image first, and a worker needs only kube-proxy's.
_TAGGED = re.compile(r"/registry\.k8s\.io/v2/(kube-apiserver|kube-proxy)/manifests/(v[\d.]+)")


def _digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _layer(name):
    """A layer with one empty file. Each version gets its own, so that no older node has it already."""
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo(name))
    return archive.getvalue()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        name = path.rpartition("/")[2]
        with suppress(ConnectionError):
            if tagged := _TAGGED.fullmatch(path):
                self._send(self._manifest(path, *tagged.groups()))
            elif name in self.server.compressed and self.server.withholding:
                self.send_error(404)
            elif name in self.server.blobs:
                self._send(name)
            else:
                self._relay()

    do_HEAD = do_GET

    def _manifest(self, path, image, version):
        """Put one more layer beneath the image's own, and return the digest of the new manifest."""
        lab, plain = self.server.lab, _layer(version)
        manifest = lab.get(path).json()
        config = lab.get(f"{path.partition('/manifests/')[0]}/blobs/{manifest['config']['digest']}").json()
        config["rootfs"]["diff_ids"].insert(0, _digest(plain))
        if image == "kube-proxy":
            layer = self._store(gzip.compress(plain, mtime=0), "layer.v1.tar+gzip")
            self.server.compressed.add(layer["digest"])
        else:
            layer = self._store(plain, "layer.v1.tar")
        manifest["layers"].insert(0, layer)
        manifest["config"] = self._store(json.dumps(config).encode(), "config.v1+json")
        return self._store(json.dumps(manifest).encode(), "manifest.v1+json")["digest"]

    def _store(self, content, kind):
        self.server.blobs[_digest(content)] = content, f"{MEDIA}.{kind}"
        return {"mediaType": f"{MEDIA}.{kind}", "digest": _digest(content), "size": len(content)}

    def _send(self, digest):
        content, kind = self.server.blobs[digest]
        headers = {"Content-Type": kind, "Content-Length": len(content), "Docker-Content-Digest": digest}
        self._answer(200, headers, [content])

    def _relay(self):
        with self.server.lab.stream(self.command, self.path) as answer:
            self._answer(answer.status_code, answer.headers, answer.iter_raw())

    def _answer(self, status, headers, blocks):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            for block in blocks:
                self.wfile.write(block)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """The server's `url` is for --mirror. While it is `withholding`, it lacks the gzipped layer."""
    behind = os.environ["PROVISIONER_MIRROR"]
    address = urlsplit(behind).hostname
    with (
        httpx.Client(base_url=behind, trust_env=False, timeout=300) as lab,
        ThreadingHTTPServer((address, 0), _Handler) as server,
    ):
        server.lab, server.url = lab, f"http://{address}:{server.server_port}"
        server.blobs, server.compressed, server.withholding = {}, set(), False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
