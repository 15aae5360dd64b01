"""When a node image is outdated, and what its user is told."""

import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from provisioner.cli import views
from provisioner.deploy.phases.image import get_image
from provisioner.downloads.releases import VERSIONS
from provisioner.guest.playbooks.recipe import recipe_version
from provisioner.hypervisor import images
from provisioner.images.outdated import assess
from provisioner.plan.images import newest_fit
from tests.support.plans import IMAGE, NOW, plan

CURRENT = replace(IMAGE, programs=dict(VERSIONS))
OLD = replace(CURRENT, digest="1" * 16, programs=VERSIONS | {"runc": "1.0.10"})
OLD_RUNC = f"runc 1.0.10 is older than {VERSIONS['runc']}"
BUILD = "provisioner image build --os debian-13 --kubernetes 1.34.3"


@pytest.mark.parametrize("programs", [{}, {"runc": "99.0.0"}, {"runc": "unknown"}, {"later": "1.0"}])
def test_an_image_of_todays_recipe_with_no_older_program_is_current(programs):
    found = assess(replace(CURRENT, programs=VERSIONS | programs), [])
    assert (found.outdated, found.remedy) == ((), None)


def test_an_older_program_is_named_with_the_command_that_renews_the_image():
    found = assess(OLD, [OLD, replace(CURRENT, kubernetes="1.34.4"), replace(CURRENT, os="rocky-9")])
    assert (found.outdated, found.remedy) == ((OLD_RUNC,), BUILD)


@pytest.mark.parametrize(("recipe", "reason"), [(1, "an earlier release"), (7, "no node is made from it")])
def test_another_recipe_is_outdated(recipe, reason):
    [found] = assess(replace(CURRENT, recipe=recipe), []).outdated
    assert reason in found


def test_an_image_that_has_been_renewed_is_to_be_pruned():
    assert assess(OLD, [OLD, CURRENT]).remedy == f"provisioner image prune {OLD.digest}"


@pytest.mark.parametrize(
    ("file", "word"), [(None, "CLUSTER-FILE"), (Path("/my lab/a.yml"), "'/my lab/a.yml'")]
)
def test_an_image_of_the_users_own_os_is_renewed_through_a_cluster_file(file, word):
    found = assess(replace(OLD, os="debian-13@0123456789abcdef"), [], file)
    assert found.remedy == f"provisioner image build {word} --kubernetes 1.34.3"


def test_newer_programs_are_preferred_to_a_later_bake():
    later = replace(OLD, created=NOW + timedelta(days=1))
    assert newest_fit([CURRENT, later], "debian-13", "stable", recipe_version()) == CURRENT


def test_a_manifest_holds_the_versions_but_no_verdict():
    manifest = json.loads(images.manifest_of(assess(OLD, [])))
    assert (manifest["programs"], {"outdated", "remedy"} & set(manifest)) == (OLD.programs, set())
    read = images.image_of(manifest | {"outdated": ["stale"], "remedy": "stale"})
    assert (read, read.outdated, read.remedy) == (OLD, (), None)


def test_the_table_marks_an_outdated_image_and_gives_the_remedy():
    header, current, old, *notes = views.images([CURRENT, assess(OLD, [])]).splitlines()
    assert [line.split()[-1] for line in (header, current, old)] == ["OUTDATED", "no", "yes"]
    assert notes == ["", f"{OLD.digest} is outdated: {OLD_RUNC}", f"  remedy: {BUILD}"]


@pytest.mark.parametrize("image", [CURRENT, OLD])
def test_a_deploy_warns_of_an_outdated_image_and_uses_it(image):
    warnings, planned = [], replace(plan(), image=image)
    run = SimpleNamespace(plan=planned, spec=planned.spec, report=SimpleNamespace(warn=warnings.append))
    assert list(get_image(run)) == []
    assert [OLD_RUNC in text and f"`{BUILD}`" in text for text in warnings] == [True] * (image is OLD)


def test_a_deploy_names_its_file_so_that_the_builder_gets_the_proxy():
    assert assess(OLD, [], Path("/lab/a.yml")).remedy == BUILD.replace("build", "build /lab/a.yml")
