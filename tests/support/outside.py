"""A machine beyond the lab's host, with a mirror or with a proxy that is the only way to upstream."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

from tests.lab.labkit import annex
from tests.lab.labkit.layout import PARTS
from tests.support.hosts import TREE
from tests.support.programs import eventually, run

ADDRESS = "203.0.113.2"
USER, PASSWORD = "lab", "open-sesame"
# The mirror's code, serving each site under its own name.
SITES = """
import ssl, sys
sys.path.insert(0, sys.argv[1] + "/server")
import mirror

class Site(mirror.Handler):
    def do_GET(self):
        self.path = "/" + self.headers["Host"].partition(":")[0] + self.path
        super().do_GET()

server = mirror.Server(sys.argv[1], "127.0.0.1", 443)
server.RequestHandlerClass = Site
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(*sys.argv[2:])
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
"""


@contextmanager
def _serving(servers):
    """`servers` gets the machine, and returns each server's command by its port."""
    with ExitStack() as stack, annex.machine() as machine:
        machine.plug("outside", "203.0.113.1/24", f"{ADDRESS}/24")
        log = stack.enter_context((machine.folder / "log").open("w"))
        for port, command in servers(machine).items():
            server = subprocess.Popen(machine.inside(*map(str, command)), stdout=log, stderr=log)
            stack.callback(server.wait, 60)
            listens = machine.inside("ss", "-Hltn", f"sport = :{port}")
            eventually(lambda listens=listens: run(*listens).stdout, f"port {port} is open", 60, 0.1)
        yield machine


@contextmanager
def mirror():
    """Yields its URL."""
    with _serving(
        lambda _: {8080: [sys.executable, "-IB", PARTS / "server/mirror.py", PARTS, ADDRESS, 8080]}
    ):
        yield f"http://{ADDRESS}:8080"


def _certify(folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", f"{name}.key"]
    run("openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.crt", *options, cwd=folder)


@contextmanager
def proxy(folder):
    """Yields tinyproxy's host and port. The sites behind it have a certificate of `folder`/ca.crt."""
    names = sorted({site.name for site in PARTS.glob("*/www/*")})
    folder.mkdir()
    _certify(folder, "ca", "-addext", "keyUsage=keyCertSign")
    extensions = ["basicConstraints=CA:false", f"subjectAltName=DNS:{',DNS:'.join(names)}"]
    _certify(
        folder, "sites", "-CA", "ca.crt", "-CAkey", "ca.key", *(f"-addext={each}" for each in extensions)
    )
    (folder / "hosts").write_text("".join(f"127.0.0.1 {name}\n" for name in names))
    (folder / "tinyproxy.conf").write_text(
        f"Port 3128\nListen {ADDRESS}\nConnectPort 443\nBasicAuth {USER} {PASSWORD}\nTimeout 600\n"
    )

    def servers(machine):
        machine.sh('mount --bind "$1" /etc/hosts', folder / "hosts")
        return {
            443: [sys.executable, "-IBc", SITES, PARTS, folder / "sites.crt", folder / "sites.key"],
            3128: [TREE / "usr/bin/tinyproxy", "-d", "-c", folder / "tinyproxy.conf"],
        }

    with _serving(servers):
        yield f"{ADDRESS}:3128"
