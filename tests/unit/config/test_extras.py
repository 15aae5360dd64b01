"""Add-ons, mirrors, the proxy, hooks, bridges and exposure in the cluster file."""

import json

import pytest

from provisioner import ClusterSpec
from provisioner.state.credentials import pki

BRIDGE = "name: br0, cidr: 10.1.0.0/24, gateway: 10.1.0.1"
SECRETS = """
registry_mirrors:
  docker.io: {url: "https://m.test", username: ana, password: 0123secret, ca: ca/ca.crt}
proxy: {https: "http://ana:0123secret@p.test:3128"}
addons:
  - {chart: web, repo: "https://c.test", username: ana, password: 0123secret}
  - {preset: traefik, values: {auth: {apiToken: 0123secret}, env: [{name: PASSWORD, value: 0123secret}]}}
  - {manifest: "https://c.test/a.yml?token=0123secret"}
"""


@pytest.fixture(scope="module", autouse=True)
def _files(file):
    pki.ensure(file.path.with_name("ca"))
    file.path.with_name("My App.yaml").write_text("")
    file.path.with_name("chart").mkdir()
    file.path.with_name("chart").joinpath("Chart.yaml").write_text("")


@pytest.mark.parametrize(
    ("lines", "rule"),
    [
        ("addons: [metric-server]", "did you mean metrics-server?"),
        ("addons: [{chart: podinfo}]", "a chart from a repository needs repo"),
        ("addons: [{manifest: gone.yml}]", "there is no readable file at"),
        ("addons: [{chart: chart, values: gone.yml}]", "there is no readable file at"),
        ("addons: [{chart: chart, manifest: My App.yaml}]", "exactly one of"),
        ("addons: [{manifest: My App.yaml, values: {a: 1}}]", "does not go with manifest"),
        ("addons: [{chart: --help, repo: 'https://c.test'}]", "must be a plain name"),
        ("addons: [metallb, metallb]", "a second add-on is called metallb"),
        ("addons: [traefik, nginx]", "only one ingress"),
        ("addons: [calico]", "write network.cni: calico"),
        ("addons: [rook-ceph]", "needs workers with extra_disks"),
        ("hooks: {after_deploy: gone.yml}", "there is no readable file at"),
        ("registry_mirrors: {docker.io: 'http://localhost:5000'}", "means the node itself"),
        ("registry_mirrors: {../x: 'http://m.test'}", "the key must be a registry"),
        ("registry_mirrors: {docker.io: {url: 'http://m.test', ca: ca/ca.key}}", "whole certificates"),
        ("registry_mirrors: {docker.io: {url: 'http://m.test', username: a}}", "both username and password"),
        ('proxy: {http: "http://p.test/\'"}', "percent-encoded"),
        ("proxy: {http: 'http://a:(hidden)@p.test'}", "in place of a secret"),
        ("expose: {address: 0.0.0.0}", "one of the host's own addresses"),
        ("expose: {api: 8080, ports: {8080: 80}}", "also among the ports"),
        ("network: {bridge: br0}", "must be a mapping, such as {name: br0"),
        (f"network: {{bridge: {{{BRIDGE}, range: 10.1.0.1-10.1.0.9}}}}", "holds the gateway"),
        (f"network: {{bridge: {{{BRIDGE}, range: 10.1.0.9-10.1.1.9}}}}", "must lie within"),
        (f"network: {{bridge: {{{BRIDGE}, range: 10.1.0.8-10.1.0.9}}}}", "1 nodes need 3 addresses"),
        ("zones: [{name: b, uri: 'qemu+ssh://b/system'}]", "needs network.bridge"),
    ],
)
def test_a_fault_is_refused_with_its_line(file, lines, rule):
    refusal = file.refusal_of(lines)
    assert f"line 3: {lines.partition(':')[0]}" in refusal
    assert rule in refusal
    assert "faults:" not in refusal


def test_values_mean_what_was_typed_and_survive_the_folders_copy(file):
    values = (
        """{a: 1.10, b: 0123, c: "true", d: true, e: 2, f: 0.5, g: null, h: [], i: "{{ x }},y=z", j: 1e3}"""
    )
    spec = file.load_with(f"addons: [{{chart: chart, values: {values}}}, {{manifest: My App.yaml}}, metallb]")
    assert json.dumps(spec.addons[0].values) == (
        '{"a": "1.10", "b": "0123", "c": "true", "d": true, "e": 2, "f": 0.5, "g": null, "h": [], '
        '"i": "{{ x }},y=z", "j": "1e3"}'
    )
    assert [addon.release_names[0] for addon in spec.addons] == ["chart", "my-app", "metallb"]
    assert file.load(spec.to_yaml()) == spec


def test_credentials_are_stored_but_never_shown(file):
    spec = file.load_with(SECRETS)
    assert "0123secret" not in json.dumps(spec.to_json()) + spec.to_yaml(secrets=False) + repr(spec)
    assert ClusterSpec.as_deployed(spec.to_json(secrets=True)) == spec
    broken = SECRETS.replace("p.test", "localhost").replace("password", "passwort")
    for lines in (broken, "proxy: {http: 'ana:0123secret@p:1', https: 'http://ana:/0123secret@p:1'}"):
        assert "0123secret" not in file.refusal_of(lines)


def test_a_spread_cluster_survives_the_folders_copy(file):
    spec = file.load_with(
        f"network: {{bridge: {{{BRIDGE}, range: 10.1.0.10 - 10.1.0.40, dns: 10.1.0.2}}}}\n"
        "zones: [a, {name: b, uri: 'qemu+ssh://me@b:22/system'}]\nexpose: {ports: {8080: 80}}"
    )
    assert file.load(spec.to_yaml()) == spec
    assert spec.to_json()["expose"] == {"address": "127.0.0.1", "api": "auto", "ports": {"8080": 80}}
