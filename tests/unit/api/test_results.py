"""The JSON of each result, with its keys in order."""

import json
from dataclasses import replace
from datetime import datetime, timezone
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

import pytest

import provisioner as p
from provisioner.plan.model.records import Role
from provisioner.plan.model.seen import Power
from provisioner.session.reporter import PhaseTime
from tests.support import plans

WHEN, WHEN_JSON = datetime(2030, 1, 2, tzinfo=timezone.utc), "2030-01-02T00:00:00+00:00"
ADDRESS = IPv4Address("10.0.0.9")
IMAGE = p.Image("0f", "debian-13", "1.34.3", 1, WHEN, 5, {"runc": "ab"})
IMAGE_JSON = {**vars(IMAGE), "created": WHEN_JSON, "outdated": []}
STATUS = p.Status(
    name="a",
    state="ready",
    owner="ana",
    created=WHEN,
    kubernetes="1.34.3",
    endpoint="https://10.0.0.2:8443",
    cidr=IPv4Network("10.0.0.0/24"),
    folder=Path("/é"),
    kubeconfig=Path("/é/kubeconfig"),
    nodes=(p.NodeStatus("cp1", Role.CONTROL_PLANE, None, ADDRESS, "a.cp1", Power.RUNNING, True, "1.34.3"),),
    tags=("dev",),
    expires=WHEN,
    notes=("note",),
    etcd=(p.EtcdMember("255", "cp1", "10.0.0.9", True, True, False),),
    pending_certificates=(p.CertificateRequest("csr-1", "cp1", None),),
    exposed=p.Exposure(ADDRESS, 16443, ((8080, 80),), True),
    running=p.RunningCommand("deploy", "ana", 7, WHEN),
    addons=(p.AddonStatus("traefik", "installed"),),
    ingress=p.Ingress(ADDRESS, "apps.a.test"),
    fault=p.NetworkFault(("cp1",), ("cp1",), 100.0, 0.5),
)
STATUS_JSON = {
    **vars(STATUS),
    "created": WHEN_JSON,
    "cidr": "10.0.0.0/24",
    "folder": "/é",
    "kubeconfig": "/é/kubeconfig",
    "nodes": [{**vars(STATUS.nodes[0]), "role": "control-plane", "address": "10.0.0.9", "power": "running"}],
    "tags": ["dev"],
    "expires": WHEN_JSON,
    "notes": ["note"],
    "etcd": {"leader": "cp1", "members": [{**vars(STATUS.etcd[0]), "id": "ff"}]},
    "pending_certificates": [{"name": "csr-1", "requester": "cp1", "objection": None}],
    "warnings": [],
    "exposed": {
        "address": "10.0.0.9",
        "api": 16443,
        "ports": {"8080": 80},
        "mappings": [{"address": "10.0.0.9", "host": 8080, "port": 80, "node": None, "protocol": "tcp"}],
    },
    "running": {"command": "deploy", "user": "ana", "pid": 7, "since": WHEN_JSON},
    "addons": [{"name": "traefik", "state": "installed", "optional": False}],
    "ingress": {"address": "10.0.0.9", "domain": "apps.a.test", "address6": None},
    "fault": {"partitioned": ["cp1"], "degraded": ["cp1"], "delay_ms": 100.0, "loss_percent": 0.5},
}
CHANGES = (p.Change("create", "vm", "a.cp1"), p.Change("update", "setting", "ttl", None, "8h"))
CHANGES_JSON = [
    {"action": "create", "kind": "vm", "name": "a.cp1"},
    {"action": "update", "kind": "setting", "name": "ttl", "old": None, "new": "8h"},
]
# This is how Python spells a file name whose bytes are not UTF-8.
LATIN_1 = "/caf\udce9"
CASES = [
    (IMAGE, IMAGE_JSON),
    (p.Pruned(IMAGE, "a"), {**IMAGE_JSON, "needed_by": "a"}),
    (STATUS, STATUS_JSON),
    (
        replace(STATUS, folder=Path(LATIN_1), notes=(LATIN_1,)),
        {**STATUS_JSON, "folder": LATIN_1, "notes": [LATIN_1]},
    ),
    (
        p.Deployment("a", STATUS, True, (PhaseTime("join", 1.5),), None),
        {
            **STATUS_JSON,
            "changed": True,
            "phases": [{"name": "join", "seconds": 1.5, "skipped": False, "changes": []}],
            "error": None,
        },
    ),
    (
        p.Deployment("a", None, False, (), p.ConfigError(LATIN_1)),
        dict.fromkeys(STATUS_JSON)
        | {"name": "a", "nodes": [], "changed": False, "phases": []}
        | {"error": {"kind": "config", "message": LATIN_1}},
    ),
    (p.Removal("a", CHANGES), {"name": "a", "changes": CHANGES_JSON, "similar": []}),
    (
        p.Change("update", "folder", LATIN_1, LATIN_1, {"a": [1.5]}),
        {"action": "update", "kind": "folder", "name": LATIN_1, "old": LATIN_1, "new": {"a": [1.5]}},
    ),
    (
        replace(plans.plan(network={"cidr": "10.0.0.0/24"}), changes=CHANGES),
        {
            "name": "test1",
            "cidr": "10.0.0.0/24",
            "changes": CHANGES_JSON,
            "totals": {"nodes": 1, "cpus": 2, "memory": 2 << 30, "disk": 20 << 30},
            "cidr6": None,
        },
    ),
    (p.Tunnel("https://a", Path("/k"), None), {"endpoint": "https://a", "kubeconfig": "/k"}),
    (p.CheckResult("dns", "failed", "a"), {"check": "dns", "result": "failed", "message": "a"}),
    (p.LoadedImages("a", ("b:1",), ("cp1",)), {"name": "a", "images": ["b:1"], "nodes": ["cp1"]}),
    (
        p.Certificate(None, "/ca.crt", "CN=a", WHEN, True),
        {"node": None, "path": "/ca.crt", "subject": "CN=a", "expires": WHEN_JSON, "authority": True},
    ),
    (
        p.Snapshot("clean", WHEN, True, False, ("cp1",), 512),
        {
            "label": "clean",
            "created": WHEN_JSON,
            "whole": True,
            "memory": False,
            "nodes": ["cp1"],
            "size": 512,
        },
    ),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("result", "expected"), CASES, ids=[type(result).__name__ for result, _ in CASES])
def test_a_result_gives_its_json(result, expected):
    assert result.to_json() == expected
    assert json.dumps(result.to_json()) == json.dumps(expected)
