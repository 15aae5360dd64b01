"""The spec that is rebuilt from what a deploy has stored."""

import json
import os
from datetime import timedelta

import pytest

from provisioner import ClusterSpec, ConfigError

BRIDGE = {"name": "br0", "cidr": "10.1.0.0/24", "gateway": "10.1.0.1", "range": "10.1.0.9-10.1.0.99"}
SPECS = [
    {},
    {"ttl": "90m", "network": {"cidr": "192.168.150.0/24"}, "expose": {"api": 7000, "ports": {8080: 80}}},
    {"ttl": "2031-01-31 18:00", "control_plane": {"schedulable": True}, "expose": {"address": "10.0.0.1"}},
    {"os": {"image": "https://images.example/a.qcow2", "sha256": "0" * 64, "like": "debian-13"}},
    {"workers": {"count": 1, "labels": {"a": "1"}, "taints": "a=b:NoSchedule,c:NoExecute", "extra_disks": 1}},
    {"network": {"bridge": BRIDGE | {"dns": "10.1.0.2"}}, "zones": ["a", {"name": "b", "uri": "test:///b"}]},
    {"kubeadm": {"KubeletConfiguration": {"maxPods": 50, "clusterDNS": ["10.96.0.10"]}}},
    {"registry_mirrors": {"docker.io": "https://mirror.example"}, "proxy": {"no_proxy": "a.example"}},
    {"addons": ["local-path", {"preset": "traefik", "node_ports": [30080, 30443], "timeout": "2m"}]},
    {"addons": [{"preset": "metallb", "addresses": "10.1.0.9-10.1.0.19", "values": {"a": [{"b": None}]}}]},
]


def stored(**keys):
    return json.loads(json.dumps(ClusterSpec(name="test1", **keys).to_json(secrets=True)))


@pytest.mark.parametrize("keys", SPECS, ids=str)
def test_a_stored_spec_equals_the_one_that_was_deployed(keys):
    rebuilt = ClusterSpec.as_deployed(stored(**keys))
    assert rebuilt == ClusterSpec(name="test1", **keys)
    assert json.dumps(rebuilt.to_json(secrets=True)) == json.dumps(stored(**keys))


def test_missing_keys_get_their_defaults():
    assert ClusterSpec.as_deployed({"name": "test1"}) == ClusterSpec(name="test1")


def test_no_file_is_looked_at(monkeypatch):
    document = stored() | {
        "os": {"image": "/gone/a.qcow2", "like": "debian-13"},
        "hooks": {"after_deploy": ["/gone/site.yml"]},
        "addons": [{"chart": "/gone/chart", "values": "/gone/values.yml"}],
    }
    with monkeypatch.context() as patch:
        for function in ("stat", "lstat", "access"):
            patch.delattr(os, function)
        spec = ClusterSpec.as_deployed(document)
    assert (spec.os.image, spec.hooks.after_deploy) == ("/gone/a.qcow2", ("/gone/site.yml",))
    assert spec.addons[0].values == "/gone/values.yml"


def test_what_todays_rules_refuse_is_still_read():
    spec = ClusterSpec.as_deployed(
        stored() | {"kubernetes": "1.29", "ssh": {"user": "www-data"}, "ttl": "1m"}
    )
    assert (spec.kubernetes, spec.ssh.user, spec.ttl) == ("1.29", "www-data", timedelta(minutes=1))


@pytest.mark.parametrize("document", [{}, {"name": "a", "ssh": 1}, {"name": "a", "network": {"pods": "x"}}])
def test_a_damaged_spec_is_named_as_such(document):
    with pytest.raises(ConfigError, match="the stored spec is damaged"):
        ClusterSpec.as_deployed(document)
