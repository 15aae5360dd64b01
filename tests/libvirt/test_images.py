"""Exporting, importing and pruning node images. Only the test's own images are ever pruned."""

import gzip
import json
import tarfile

import pytest

import provisioner
from provisioner.plan.images import image_digest
from tests.support import host as lab
from tests.support.idle import blank_os
from tests.support.partial_deploy import deploy_until
from tests.support.programs import cli, cli_json, run, virsh


@pytest.fixture
def image(host, home, idle):
    before, os = lab.image_files(), blank_os(home)
    yield os, host.build_image(provisioner.CustomImage(**os))
    host.cluster("user").cleanup()
    for name in lab.image_files() - before:
        virsh("vol-delete", "--pool", "provisioner-images", name)


def test_an_image_comes_back_from_its_file_byte_for_byte(host, home, image):
    _, built = image
    disk = lab.pool_dir() / f"node-images/node-{built.digest}.qcow2"
    content = disk.read_bytes()
    cli("image", "export", built.digest[:6], "node.tar")
    assert "overwrites" in cli("image", "export", built.digest, "node.tar", status=2).stderr
    run("sh", "-c", "tar -xf node.tar && sha256sum -c SHA256SUMS")
    assert [each["needed_by"] for each in cli_json("image", "prune", built.digest)] == [None]
    assert not disk.exists()
    assert [cli_json("image", "import", "node.tar") for _ in "12"] == [built.to_json()] * 2
    assert (disk.read_bytes(), host.images()[-1]) == (content, built)


def test_an_export_may_be_compressed_on_its_way(host, home, image):
    built = host.export_image(image[1].digest, "node.tar")
    host.prune_images([built.digest])
    run("gzip", "node.tar")
    assert host.import_image("node.tar.gz") == built


def test_a_damaged_or_foreign_file_is_refused_and_leaves_nothing(host, home, image):
    host.export_image(image[1].digest, "node.tar")
    host.prune_images([image[1].digest])
    whole, before = (home / "node.tar").read_bytes(), lab.image_files()
    with tarfile.open(home / "other.tar", "w") as tar:
        tar.add(image[0]["image"], "disk.qcow2")
    cases = [
        *((whole[:size], "truncated") for size in (600, 2000, len(whole) // 2, len(whole) - 1500)),
        (gzip.compress(whole)[:-200], "truncated"),
        (whole[:9000] + b"x" + whole[9001:], "damaged"),
        (whole.replace(b"1.34.3", b"1.35.3"), "damaged"),
        *(
            (content, "not a node image")
            for content in (b"", b"text" * 999, (home / "other.tar").read_bytes())
        ),
    ]
    for content, cause in cases:
        (home / "bad.tar").write_bytes(content)
        with pytest.raises(provisioner.ConfigError, match=cause):
            host.import_image("bad.tar")
    assert lab.image_files() == before


def test_prune_keeps_what_a_cluster_or_a_strangers_disk_needs(host, spec, image):
    os, built = image

    def need():
        [outcome] = host.prune_images([built.digest])
        assert (built in host.images()) == bool(outcome.needed_by)
        return outcome.needed_by

    deploy_until("keys", spec("user", os=os))
    assert need() == "the cluster user"
    deploy_until("machines", spec("user", os=os))
    backing = lab.pool_dir() / f"node-images/node-{built.digest}.qcow2"
    virsh("undefine", "user.cp1")
    virsh("net-destroy", "provisioner.user")
    virsh("net-undefine", "provisioner.user")
    assert need() == "the volume provisioner.user/cp1.qcow2"
    host.cluster("user").cleanup()
    assert host.prune_images([built.digest], dry_run=True)[0].needed_by is None
    assert backing.exists()
    assert need() is None


def test_an_image_of_an_unknown_recipe_is_imported_and_listed_with_a_warning(host, home, image):
    built = host.export_image(image[1].digest, "node.tar")
    run("tar", "-xf", "node.tar")
    digest = image_digest(7, f"{built.os}/{built.kubernetes}", built.sources)
    manifest = json.loads((home / "image.json").read_text()) | {"recipe": 7, "digest": digest}
    (home / "image.json").write_text(json.dumps(manifest))
    run("sh", "-c", "sha256sum image.json disk.qcow2 >SHA256SUMS")
    run("tar", "-cf", "other.tar", "image.json", "disk.qcow2", "SHA256SUMS")
    assert "another version of provisioner" in cli("image", "import", "other.tar").stderr
    assert [each.recipe for each in host.images() if each.digest == digest] == [7]
    host.prune_images([digest])
