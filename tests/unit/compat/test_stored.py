"""What a release has stored opens whole. store.py wrote these files with that release's own code."""

import json
import shutil
import xml.etree.ElementTree as ET
from dataclasses import replace

import pytest

from provisioner import ClusterSpec, load
from provisioner.downloads.releases import VERSIONS
from provisioner.guest.playbooks.recipe import recipe_version
from provisioner.hypervisor import images, snapshots
from provisioner.images.outdated import assess
from provisioner.plan.images import image_digest, newest_fit
from provisioner.plan.model.records import Place, Role, SnapshotPart
from provisioner.state.folder import Folder
from provisioner.state.model import Installed
from tests.support import released
from tests.support.plans import IMAGE, NOW
from tests.support.programs import run


def restricted(new, old):
    """`new` without the keys that `old` lacks."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: restricted(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(restricted, new, old))
    return new


def in_release(release, script, **options):
    return run(*released.python(release.tree), "-c", script, cwd=release.stored, **options).stdout


def test_a_state_is_read_whole(release):
    state = Folder(release.stored / "states/pools").read()
    assert (state.uuid.int, state.name, state.initialised, state.changing) == (7, "pools", True, True)
    assert state.uris == ("qemu:///system", "qemu+ssh://b.example/system")
    assert (state.joined, state.leaving) == ({"cp1", "worker1"}, {"worker1"})
    assert state.places == {"worker1": Place(Role.WORKER, 1), "cp1": Place(Role.CONTROL_PLANE, 0, "a")}
    assert (state.balanced, state.runtime, state.mirror) == ("00ff", "ff00", "http://mirror.example")
    assert state.addons == {"web": Installed("shop", "0f"), "db": Installed("shop")}
    assert (state.hooked, state.unknown_settings) == (("/clusters/é/site.yml",), ())


def test_a_state_is_written_in_the_same_bytes_but_for_new_keys(release, tmp_path):
    for path in release.stored.glob("states/*/state.json"):
        copy = tmp_path / path.parent.name
        assert Folder(copy).write(Folder(path.parent).read())
        old, new = path.read_text(), (copy / "state.json").read_text()
        assert new == json.dumps(json.loads(new), indent=2) + "\n"
        assert old == json.dumps(restricted(json.loads(new), json.loads(old)), indent=2) + "\n"


def test_an_unedited_file_leaves_the_state_as_it_is(release, tmp_path):
    for file in release.examples.glob("*.yml"):
        original = release.stored / "states" / file.stem
        folder, spec = Folder(shutil.copytree(original, tmp_path / file.stem)), load(file)
        state = folder.read()
        assert ClusterSpec.as_deployed(state.spec) == spec
        assert not folder.write(replace(state, spec=spec.to_json(secrets=True)))
        assert (folder.path / "state.json").read_bytes() == (original / "state.json").read_bytes()


@pytest.mark.parametrize("later", [{}, {"later": 1}])
def test_an_images_manifest_is_read_whole(release, later):
    manifest = json.loads((release.stored / "image.json").read_text())
    image = images.image_of(manifest | later)
    assert restricted(json.loads(images.manifest_of(image)), manifest) == manifest


def test_a_cached_or_exported_image_is_still_accepted(release):
    """The recipe of each release must be in RELEASED_RECIPES."""
    image = images.image_of(json.loads((release.stored / "image.json").read_text()))
    assert image.digest == image_digest(image.recipe, f"{image.os}/{image.kubernetes}", image.sources)
    assert newest_fit([image], "debian-13", "stable", recipe_version()) == image


def test_an_image_is_known_to_have_the_programs_that_its_release_pinned(release):
    image = images.image_of(json.loads((release.stored / "image.json").read_text()))
    script = "import json; from provisioner.downloads.releases import VERSIONS; print(json.dumps(VERSIONS))"
    assert image.programs == json.loads(in_release(release, script))
    assert f"containerd {image.programs['containerd']} is older" in assess(image, []).outdated[0]


def test_a_release_reads_todays_manifest(release):
    script = (
        "import json, sys; from provisioner.hypervisor.images import image_of;"
        " print(json.dumps(image_of(json.load(sys.stdin)).to_json()))"
    )
    image = replace(IMAGE, programs=dict(VERSIONS))
    read = json.loads(in_release(release, script, input=images.manifest_of(image).decode()))
    assert read == restricted(image.to_json(), read)


@pytest.mark.parametrize("later", [{}, {"later": 1}])
def test_a_snapshots_description_is_read_whole(release, later):
    root = ET.parse(release.stored / "snapshot.xml").getroot()
    root.find("description").text = json.dumps(json.loads(root.findtext("description")) | later)
    assert snapshots._part(root) == SnapshotPart("clean", "0f", NOW, ("cp1", "worker1"), True)
