"""A state.json that has fewer keys than this release writes, or more."""

import copy
import json
from dataclasses import replace
from types import SimpleNamespace
from uuid import UUID

import pytest

from provisioner import ClusterSpec, ConflictError
from provisioner.config.model.section import Section, Sparse, setting
from provisioner.operations.upkeep import redeploy
from provisioner.plan.model.records import Place, Role
from provisioner.state import stored_spec
from provisioner.state.folder import Folder
from provisioner.state.model import Installed, State
from tests.support import plans

IDENTITY = {"version": 1, "uuid": str(UUID(int=7)), "name": "test1", "uris": ["qemu:///system"]}
BARE = State(UUID(int=7), "test1", ("qemu:///system",))
KEYS = {
    "os": {"image": "https://images.example/a.qcow2", "sha256": "0" * 64, "like": "debian-13"},
    "workers": [{"name": "big", "count": 1, "labels": {"later": "yes"}}],
    "zones": ["a", "b"],
    "kubeadm": {"KubeletConfiguration": {"maxPods": 50}},
    "registry_mirrors": {"docker.io": "https://mirror.example"},
    "addons": ["metallb", {"chart": "oci://charts.example/web", "values": {"later": {"x": 1}}}],
    "expose": {"ports": {8080: 80}},
}


def stored(folder, **keys):
    (folder / "state.json").write_text(json.dumps(IDENTITY | keys))
    return Folder(folder)


def test_every_field_but_the_identity_may_be_absent(tmp_path):
    assert stored(tmp_path).read() == BARE


@pytest.mark.parametrize("extra", [{}, {"later": [1]}])
def test_records_may_lack_keys_and_have_unknown_ones(tmp_path, extra):
    places, addons = (
        {"cp1": {"role": "control-plane", "slot": 0, **extra}},
        {"web": {"namespace": "a", **extra}},
    )
    assert stored(tmp_path, places=places, addons=addons, **extra).read() == replace(
        BARE, places={"cp1": Place(Role.CONTROL_PLANE, 0)}, addons={"web": Installed("a")}
    )


@pytest.mark.parametrize("key", IDENTITY)
def test_a_missing_identity_is_damage(tmp_path, key):
    (tmp_path / "state.json").write_text(json.dumps({k: v for k, v in IDENTITY.items() if k != key}))
    with pytest.raises(ConflictError, match=rf"is damaged.*\(.*{key}"):
        Folder(tmp_path).read()


@pytest.mark.parametrize(
    "keys",
    [
        {"version": "1"},
        {"version": True},
        {"uuid": "seven"},
        {"name": None},
        {"uris": "qemu:///system"},
        {"initialised": "no"},
        {"joined": "cp1"},
        {"places": []},
        {"places": {"cp1": {"role": "worker"}}},
        {"places": {"cp1": {"role": "cook", "slot": 0}}},
        {"addons": {"web": {"namespace": 1}}},
        {"spec": []},
    ],
    ids=str,
)
def test_a_wrong_type_is_damage(tmp_path, keys):
    with pytest.raises(ConflictError, match=rf"is damaged.*\(.*{next(iter(keys))}"):
        stored(tmp_path, **keys).read()


def test_a_file_that_is_cut_short_anywhere_is_damage(tmp_path):
    text = json.dumps(IDENTITY | {"joined": ["cp1"]})
    for end in range(len(text)):
        (tmp_path / "state.json").write_text(text[:end])
        with pytest.raises(ConflictError, match="is damaged"):
            Folder(tmp_path).read()


def test_another_releases_file_is_rewritten_only_for_a_change(tmp_path):
    folder = stored(tmp_path, later=1, spec={"name": "test1", "later": 1})
    before = (tmp_path / "state.json").read_bytes()
    state = replace(folder.read(), spec=ClusterSpec(name="test1").to_json(secrets=True))
    assert not folder.write(state)
    assert (tmp_path / "state.json").read_bytes() == before
    assert folder.write(replace(state, changing=True))
    assert folder.read() == replace(state, changing=True)


def test_a_stored_spec_gets_the_default_of_each_key_that_it_lacks(tmp_path):
    whole = ClusterSpec(name="test1", expose={"api": 7000}, workers=2).to_json(secrets=True)
    old = {"name": "test1", "expose": {"api": 7000}, "workers": [{"count": 2}], "network": {}, "ssh": {}}
    assert json.dumps(stored(tmp_path, spec=old).read().spec) == json.dumps(whole)


def test_a_cluster_from_before_a_fixed_key_has_nothing_to_change(tmp_path):
    done = plans.plan(workers=1)
    old = done.spec.to_json(secrets=True)
    del old["zones"], old["load_balancer"], old["network"]["bridge"], old["ssh"]["authorized_keys"]
    del old["workers"][0]["extra_disks"], old["control_plane"]["schedulable"]
    deployed = stored(tmp_path, spec=old).read().deployed_spec
    assert plans.replan(done, workers=1, request={"deployed": deployed}).changes == ()


def test_a_later_releases_settings_are_left_out_and_named(tmp_path):
    spec = plans.spec(**KEYS)
    whole = spec.to_json(secrets=True)
    later = copy.deepcopy(whole)
    mirror = later["registry_mirrors"]["docker.io"]
    for section in (later, later["os"], later["workers"][0], later["expose"], mirror, later["addons"][1]):
        section["later"] = 1
    state = stored(tmp_path, spec=later).read()
    assert state.spec == whole
    assert ClusterSpec.as_deployed(state.spec) == spec
    assert len(state.unknown_settings) == 6


def test_a_redeploy_warns_of_the_settings_that_it_drops(tmp_path):
    stored(tmp_path, joined=["cp1"], spec={"name": "test1", "network": {"later": 1}})
    cluster, warnings = (
        SimpleNamespace(record=replace(plans.plan().record, folder=tmp_path, uuid=BARE.uuid)),
        [],
    )
    session = SimpleNamespace(
        hosts=SimpleNamespace(find=lambda _: cluster),
        site=SimpleNamespace(user=lambda: cluster.record.owner),
        report=SimpleNamespace(warn=warnings.append),
    )
    assert redeploy._deployed(session, "test1") == (ClusterSpec(name="test1"), tmp_path)
    assert [warning.rpartition(": ")[2] for warning in warnings] == ["network.later"]


class Tuning(Sparse):
    note: str | None = setting(None, "It is empty, so it is not written.")
    retries: int = setting("3", "It is not empty, so it is written.")


class Future(Section):
    tunings: tuple[Tuning, ...] = setting([], "")


def test_a_new_key_of_a_sparse_section_is_filled_in_as_it_would_be_written():
    filled, _ = stored_spec.conform({"tunings": [{}]}, Future)
    assert filled == Future(tunings=[{}]).model_dump(mode="json") == {"tunings": [{"retries": 3}]}
