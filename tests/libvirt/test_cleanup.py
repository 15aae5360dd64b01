import json
import re
import shutil
import time
import uuid

import pytest

import provisioner
from tests.support import host as lab
from tests.support.partial_deploy import deploy_until
from tests.support.programs import cli, cli_json, virsh


def test_an_unknown_name_removes_nothing_and_suggests_near_ones(host, spec):
    deploy_until("network", spec("course1"))
    assert (
        "nothing removed, as there is no such cluster; did you mean course1?"
        in cli("cleanup", "corse1").stdout
    )


def test_a_dry_run_lists_what_cleanup_then_removes(host, spec, file):
    deploy_until("host-dns", spec("dry"))
    before = lab.inventory()
    [planned] = cli_json("cleanup", "dry", "--dry-run")
    assert lab.inventory() == before
    assert [change["kind"] for change in planned["changes"]] == ["vm", "pool", "folder", "network"]
    assert cli_json("cleanup", file("dry")) == [planned]


def test_only_expired_clusters_go_with_expired(host, spec):
    for name, ttl in (("brief", "1s"), ("lasting", "8h"), ("forever", None)):
        deploy_until("network", spec(name, ttl=ttl, tags=["ttl"]))
    time.sleep(1)
    cli("cleanup", "--expired", "--tag", "ttl")
    assert [status["name"] for status in cli_json("list", "--tag", "ttl")] == ["forever", "lasting"]


def test_a_folder_with_another_uuid_stays(host, spec, home):
    deploy_until("machines", spec("swapped"))
    state = home / "clusterconfigs/swapped/state.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"uuid": str(uuid.uuid4())}))
    assert "does not carry the cluster's UUID" in cli("cleanup", "swapped").stderr
    assert state.exists()


def test_a_copy_of_a_node_is_not_the_clusters_and_its_disks_are_safe(host, spec):
    deploy_until("machines", spec("copied"))
    copy = virsh("dumpxml", "copied.cp1").replace(">copied.cp1<", ">my-copy<")
    copy = re.sub(r"<uuid>.*</uuid>", f"<uuid>{uuid.uuid4()}</uuid>", copy)
    virsh("define", "/dev/stdin", input=copy)
    try:
        assert "the VM my-copy is not the cluster's, but uses" in cli("cleanup", "copied", status=2).stderr
        virsh("define", "/dev/stdin", input=copy.replace("/copied.", "/elsewhere."))
        assert "my-copy" not in cli("cleanup", "copied").stdout
    finally:
        virsh("undefine", "my-copy")


def test_a_cluster_whose_ttl_was_extended_after_it_was_chosen_stays(host, spec):
    deploy_until("network", spec("extended", ttl="1s", tags=["late"]))
    time.sleep(1)
    [chosen] = host.clusters(tags=["late"], expired=True)
    deploy_until("network", spec("extended", ttl="8h", tags=["late"]))
    with pytest.raises(provisioner.ConflictError, match="changed since it was chosen"):
        chosen.cleanup()


def test_cleanup_gets_past_saved_memory_snapshots_and_missing_parts(host, spec, idle, home):
    host.deploy(spec("worn", workers=1)).create_snapshot("kept")
    virsh("managedsave", "worn.cp1")
    virsh("destroy", "worn.worker1")
    virsh("pool-destroy", "provisioner.worn")
    virsh("net-destroy", "provisioner.worn")
    virsh("net-undefine", "provisioner.worn")
    shutil.rmtree(home / "clusterconfigs")
    assert [change.kind for change in host.cluster("worn").cleanup().changes] == ["vm", "vm", "pool"]


def test_the_disks_go_too_where_the_pool_was_undefined_by_hand(host, spec):
    before = lab.inventory()
    deploy_until("machines", spec("unpooled"))
    virsh("pool-destroy", "provisioner.unpooled")
    virsh("pool-undefine", "provisioner.unpooled")
    assert "delete pool provisioner.unpooled" in cli("cleanup", "unpooled").stdout
    assert lab.inventory() == before


def test_a_newer_releases_cluster_is_left_alone(host, spec, file):
    deploy_until("network", spec("newer"))
    ours = virsh("net-dumpxml", "--inactive", "provisioner.newer")
    virsh("net-define", "/dev/stdin", input=ours.replace('version="1"', 'version="2"'))
    assert "newer release" in cli("cleanup", "newer", status=2).stderr
    assert "newer release" in cli("deploy", file("newer"), status=2).stderr
    virsh("net-define", "/dev/stdin", input=ours)


def test_the_seed_of_a_finished_bake_is_swept_and_its_image_stays(host, blank):
    before = lab.image_files()
    digest = host.images()[-1].digest
    virsh("vol-create-as", "provisioner-images", f"node-{digest}.iso", "1M")
    host.cluster("none-such").cleanup()
    assert lab.image_files() == before
