"""The script that a guest runs, against servers on this machine's loopback."""

import base64
import json
import socket
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import IPv4Address

import pytest

from provisioner.config import ClusterSpec
from provisioner.guest import egress_probe, registries
from provisioner.host.facts import find_tool
from provisioner.state.credentials import pki
from tests.support.programs import background


def probe(url, proxy=None, cas="", seconds=30):
    request = {"seconds": seconds, "questions": [{"url": url, "proxy": proxy, "cas": cas}]}
    command = [sys.executable, "-IS", egress_probe.__file__]
    done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True, check=True)
    [answer] = json.loads(done.stdout)
    return answer["step"], answer["reason"]


class Intercepting(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        if self.headers["Proxy-Authorization"] != f"Basic {base64.b64encode(b'ana:p@ss').decode()}":
            self.send_error(407)
            return
        self.send_response(200)
        self.end_headers()
        try:
            self.server.context.wrap_socket(self.connection, server_side=True).recv(1)
        except OSError:
            return

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(tmp_path):
    pki.ensure(tmp_path)
    pki.issue(tmp_path, pki.Leaf("site", "ca", "site", addresses=(IPv4Address("127.0.0.1"),)))
    with ThreadingHTTPServer(("127.0.0.1", 0), Intercepting) as server:
        server.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.context.load_cert_chain(tmp_path / "site.crt", tmp_path / "site.key")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", (tmp_path / "ca.crt").read_text()
        server.shutdown()


def test_each_step_through_a_proxy_is_told_apart(proxy):
    where, ca = proxy
    step, reason = probe("https://127.0.0.1", f"http://{where}")
    assert (step, reason[:3]) == ("proxy", "407")
    step, reason = probe("https://127.0.0.1", f"http://ana:p%40ss@{where}")
    assert (step, reason.partition(": ")[0]) == ("tls", "certificate")
    assert probe("https://127.0.0.1", f"http://ana:p%40ss@{where}", ca)[0] == "done"


def test_a_closed_port_and_a_silent_name_server_fail_to_connect():
    with socket.socket() as closed, socket.socket(type=socket.SOCK_DGRAM) as silent:
        for link in (closed, silent):
            link.bind(("127.0.0.1", 0))
        assert probe(f"http://127.0.0.1:{closed.getsockname()[1]}") == ("connect", "Connection refused")
        assert probe(f"dns://127.0.0.1:{silent.getsockname()[1]}", seconds=1) == ("connect", "no answer")


@pytest.mark.parametrize(
    ("url", "direct"),
    [
        ("https://registry.k8s.io", False),
        ("https://corp.test", True),
        ("https://a.corp.test", True),
        ("https://notcorp.test", False),
        ("https://a.lan.test", True),
        ("https://10.1.2.3:5000", True),
        ("https://port.test:5000", True),
        ("https://port.test", False),
    ],
)
def test_no_proxy_is_read_as_containerd_reads_it(url, direct):
    environment = {
        "HTTPS_PROXY": "http://p.test",
        "NO_PROXY": "corp.test,.lan.test,10.0.0.0/8,port.test:5000",
    }
    assert (registries.proxy_for(url, environment) is None) == direct


def test_the_builders_package_manager_goes_the_same_way_as_containerd():
    proxy = ClusterSpec(name="a", proxy={"https": "http://p.test", "no_proxy": "10.0.0.0/8"}).proxy
    assert registries.builder_environment(proxy, None)["http_proxy"] == "http://p.test"
    mirrored = registries.builder_environment(proxy, "https://10.1.2.3")
    assert mirrored["no_proxy"] == "localhost,127.0.0.1,10.0.0.0/8,10.1.2.3"
    assert registries.builder_environment(ClusterSpec(name="a").proxy, "https://10.1.2.3") == {}


@pytest.mark.skipif(not find_tool("dnsmasq"), reason="needs dnsmasq")
def test_a_name_server_answers_although_its_own_server_is_silent():
    with socket.socket(type=socket.SOCK_DGRAM) as silent, socket.socket() as free:
        for link in (silent, free):
            link.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        flags = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--bind-interfaces", f"--port={port}"]
        flags += ["--listen-address=127.0.0.1", f"--server=127.0.0.1#{silent.getsockname()[1]}"]
        with background(find_tool("dnsmasq"), *flags) as server:
            server.wait_for("using nameserver")
            assert probe(f"dns://127.0.0.1:{port}")[0] == "done"
