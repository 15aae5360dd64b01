"""A client that keeps writing ConfigMaps through the kubeconfig, and notes which were acknowledged."""

import base64
import itertools
import ssl
import threading
import time
import uuid
from contextlib import contextmanager, suppress

import httpx
import yaml

from tests.support.programs import eventually

PATH = "/api/v1/namespaces/default/configmaps"
PAUSE = 0.25


class Writer:
    def __init__(self, live):
        config = yaml.safe_load((live.folder / "kubeconfig").read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        identity = live.home / "writer.pem"
        identity.write_bytes(b"".join(map(base64.b64decode, user.values())))
        self._context = ssl.create_default_context(
            cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()
        )
        self._context.load_cert_chain(identity)
        self._live, self._server = live, cluster["server"]
        self._series = uuid.uuid4().hex[:8]
        self.done = threading.Event()
        self.acknowledged = {}

    def run(self):
        with httpx.Client(base_url=self._server, verify=self._context, timeout=10, trust_env=False) as client:
            for number in itertools.count():
                name, sent = f"write-{self._series}-{number}", time.monotonic()
                with suppress(httpx.HTTPError):
                    if client.post(PATH, json={"metadata": {"name": name}}).status_code == 201:
                        self.acknowledged[name] = sent, time.monotonic()
                if self.done.wait(PAUSE):
                    return

    def wait_for(self, count):
        """Writes that are sent from now on."""
        since = time.monotonic()

        def enough():
            return sum(sent > since for sent, _ in list(self.acknowledged.values())) >= count

        eventually(enough, f"{count} more writes")

    @property
    def longest_gap(self):
        times = [at for _, at in self.acknowledged.values()]
        return max(later - earlier for earlier, later in itertools.pairwise(times))

    def check_nothing_is_lost(self):
        stored = {item["metadata"]["name"] for item in self._live.get("configmaps")["items"]}
        assert set(self.acknowledged) <= stored


@contextmanager
def writing(live):
    writer = Writer(live)
    thread = threading.Thread(target=writer.run)
    thread.start()
    try:
        writer.wait_for(5)
        yield writer
    finally:
        writer.done.set()
        thread.join()
