"""The program in the check's pods, against servers on loopback."""

import ast
import base64
import json
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

import pytest

from provisioner.cluster.check import agent
from provisioner.cluster.check.nodes import Runtime, agent_source
from tests.support.fake_api import serving
from tests.support.programs import run


class Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.headers["Proxy-Authorization"]))
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(b"ns/web")

    do_CONNECT = do_GET

    def log_message(self, *_):
        pass


def as_in_a_pod(*arguments, **options):
    command = Runtime("", sys.executable).command(*arguments)
    return run(*command, env={"AGENT": agent_source(), "POD": "ns/web"}, **options)


def probe(*probes):
    return json.loads(as_in_a_pod("probe", input=json.dumps({"timeout": 60, "probes": probes})).stdout)


def test_the_source_suits_the_oldest_nodes_and_has_nothing_that_kubernetes_would_expand():
    tree = ast.parse(agent_source(), feature_version=(3, 9))
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in ast.walk(tree) if isinstance(node, ast.Import) for name in node.names}
    assert {name.partition(".")[0] for name in modules} <= sys.stdlib_module_names
    assert "$" not in agent_source()


def test_a_request_passes_only_with_the_whole_answer_of_the_right_pod():
    def serve():
        with suppress(OSError):
            agent.serve("ns/web", listener)

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket() as deaf,
        serving(Answering, status=200, seen=[]) as brief,
    ):
        deaf.bind(("127.0.0.1", 0))
        threading.Thread(target=serve, daemon=True).start()
        port = listener.getsockname()[1]
        asked = [(port, "ns/"), (port, "other/"), (brief.server_port, "ns/"), (deaf.getsockname()[1], "ns/")]
        found = probe(*(("fetch", "127.0.0.1", *each) for each in asked))
        listener.shutdown(socket.SHUT_RDWR)
    assert found == [
        None,
        "something other than the pod answers",
        "the answer is cut short",
        "Connection refused",
    ]


def test_a_name_and_a_pod_must_be_the_expected_ones():
    assert probe(("resolve", "localhost", "127.0.0.1"), ("identify", "ns/web")) == [None, None]
    assert probe(("resolve", "localhost", "10.96.0.7"), ("identify", "ns/other")) == [
        "the answer is 127.0.0.1, not 10.96.0.7",
        "the command ran in another pod",
    ]


def test_a_server_that_stays_silent_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert agent.probe(0.05, [["fetch", "127.0.0.1", silent.getsockname()[1], ""]]) == ["timed out"]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_registry_that_wants_a_login_counts_as_reached(tmp_path, scheme):
    with serving(Answering, tmp_path if scheme == "https" else None, status=401, seen=[]) as registry:
        assert probe(("reach", f"{scheme}://127.0.0.1:{registry.server_port}/v2/", None)) == [None]
    assert registry.seen == [("GET", "/v2/", None)]


@pytest.mark.parametrize(
    ("url", "status", "asked", "error"),
    [
        ("https://a.test/v2/", 200, ("CONNECT", "a.test:443"), None),
        ("https://a.test:5000/v2/", 403, ("CONNECT", "a.test:5000"), "the proxy answers 403"),
        ("http://a.test/v2/", 401, ("GET", "http://a.test/v2/"), None),
        ("http://a.test/v2/", 407, ("GET", "http://a.test/v2/"), "the proxy answers 407"),
        ("http://a.test/v2/", 502, ("GET", "http://a.test/v2/"), "the proxy answers 502"),
    ],
)
def test_a_proxy_gets_its_login_and_must_let_the_request_through(url, status, asked, error):
    with serving(Answering, status=status, seen=[]) as proxy:
        assert probe(("reach", url, f"http://ana:p%40ss@127.0.0.1:{proxy.server_port}")) == [error]
    assert proxy.seen == [(*asked, "Basic " + base64.b64encode(b"ana:p@ss").decode())]


def test_a_volume_must_take_a_file_and_is_left_empty(tmp_path):
    as_in_a_pod("store", tmp_path)
    assert list(tmp_path.iterdir()) == []
    assert "No such file" in as_in_a_pod("store", tmp_path / "missing", status=1).stderr
