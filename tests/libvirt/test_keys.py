"""Keys that are gone from a cluster's folder, or damaged there. The nodes would trust no new ones."""

import base64

import pytest
import yaml

import provisioner
from tests.support import host as lab
from tests.support.programs import run


@pytest.fixture
def folder(host, spec, idle, home):
    host.deploy(spec("keyed"))
    return home / "clusterconfigs/keyed"


def contents(folder):
    return {path: data for path, (data, _) in lab.fingerprint("keyed", folder)["files"].items()}


def test_a_key_that_no_node_can_give_back_is_refused_by_name_and_never_replaced(host, spec, folder):
    host.cluster("keyed").kill()
    for name in ("id_ed25519", "pki/sa.key", "pki/ca.key", "pki/ca.crt", "pki/etcd/ca.key"):
        path, whole = folder / name, (folder / name).read_bytes()
        for harm in (path.unlink, path.touch):
            harm()
            before = contents(folder)
            for command in (host.plan, host.deploy):
                with pytest.raises(provisioner.ConflictError, match=f"{name} is gone or damaged"):
                    command(spec("keyed", control_plane=3))
            assert contents(folder) == before
        path.write_bytes(whole)


def test_an_emptied_admin_certificate_is_issued_again_by_the_same_ca(host, spec, folder):
    authority, events = (folder / "pki/ca.crt").read_bytes(), []
    (folder / "pki/admin.crt").write_text("")
    assert [(c.action, c.name) for c in host.plan(spec("keyed")).changes] == [
        ("restore", str(folder / "pki/admin.crt"))
    ]
    host.deploy(spec("keyed"), on_event=events.append)
    assert any(e.kind == "warning" and "admin.crt was gone or damaged" in e.message for e in events)
    assert (folder / "pki/ca.crt").read_bytes() == authority
    run("openssl", "verify", "-CAfile", folder / "pki/ca.crt", folder / "pki/admin.crt")
    [user] = yaml.safe_load((folder / "kubeconfig").read_text())["users"]
    assert (
        base64.b64decode(user["user"]["client-certificate-data"]) == (folder / "pki/admin.crt").read_bytes()
    )


def test_a_host_key_comes_back_from_the_nodes_seed_disk(host, spec, folder):
    before = contents(folder)
    for name in ("nodes/cp1.host_key", "nodes/cp1.host_key.pub", "known_hosts"):
        (folder / name).unlink()
    host.deploy(spec("keyed"))
    assert contents(folder) == before
