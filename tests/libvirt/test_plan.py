"""Whatever `deploy` would change, `plan` lists."""

import random
import xml.etree.ElementTree as ET

import pytest

import provisioner
from tests.support.programs import cli, virsh

CHOICES = {
    "ttl": [None, "8h", "2w", "2099-01-31"],
    "tags": [[], ["a"], ["a", "b"]],
    "autostart": [False, True],
    "zones": [[], ["a", "b"]],
    "registry_mirrors": [{}, {"docker.io": "https://m.test"}],
}


def observed(folder):
    """The cluster as virsh and the folder's own file tell it."""
    records = [virsh("net-dumpxml", "--inactive", "provisioner.told"), virsh("dumpxml", "told.cp1")]
    return {
        "metadata": [ET.tostring(ET.fromstring(xml).find("metadata")) for xml in records],
        "power": virsh("domstate", "told.cp1"),
        "autostart": virsh("list", "--all", "--autostart", "--name"),
        "files": {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()},
    }


@pytest.mark.parametrize("seed", [1, 2])
def test_deploy_changes_what_plan_lists_and_nothing_else(host, spec, idle, home, seed):
    chance, keys, folder = random.Random(seed), {}, home / "clusterconfigs/told"
    cluster = host.deploy(spec("told"))
    cluster.kill()
    cluster.create_snapshot("first")
    past = [{}]
    mishaps = [
        lambda: None,
        cluster.kill,
        lambda: cluster.restore_snapshot("first"),
        lambda: cluster.restore_snapshot("first"),
        lambda: virsh("autostart", "told.cp1", *chance.choice([[], ["--disable"]])),
        lambda: (folder / chance.choice(["kubeconfig", "inventory.yml", "known_hosts"])).unlink(),
    ]
    for _ in range(12):
        chance.choice(mishaps)()
        key = chance.choice(list(CHOICES))
        keys = chance.choice([keys, chance.choice(past), keys | {key: chance.choice(CHOICES[key])}])
        past.append(keys)
        wanted, before, status = spec("told", **keys), observed(folder), cluster.status()

        changes = host.plan(wanted).changes
        assert observed(folder) == before
        done = host.deploy(wanted).deployment

        assert bool(changes) == done.changed, (keys, changes)
        assert changes or observed(folder) == before
        settings = {each.name: (each.old, each.new) for each in changes if each.kind == "setting"}
        assert ("ttl" in settings) == (status.expires != done.status.expires)
        tags = list(status.tags), list(done.status.tags)
        assert settings.get("tags") == (tags if tags[0] != tags[1] else None)
        assert host.plan(wanted).changes == ()


def test_after_a_restore_plan_shows_the_ttl_and_tags_that_the_old_file_would_take_away(
    host, spec, file, idle
):
    cluster = host.deploy(spec("told"))
    cluster.kill()
    cluster.create_snapshot("first")
    host.deploy(spec("told", ttl="8h", tags=["class"]))
    cluster.restore_snapshot("first")
    assert provisioner.load("clusterconfigs/told/cluster.yml").tags == ("class",)
    assert cli("plan", file("told")).stdout.splitlines()[1:-1] == [
        '  update setting tags: from ["class"] to []',
        '  update setting ttl: from "8h" to none',
    ]


def test_a_deploy_shows_only_the_phases_that_have_work(host, spec, idle):
    def deploy(**keys):
        events = []
        done = host.deploy(spec("brief", **keys), on_event=events.append).deployment
        shown = [event.message for event in events if event.kind == "phase"]
        assert shown == [phase.name for phase in done.phases if not phase.skipped]
        return shown, {(change.action, change.kind) for phase in done.phases for change in phase.changes}

    deploy()
    assert deploy() == (["plan", "ready"], set())
    assert deploy(ttl="8h") == (
        ["plan", "network", "keys", "machines", "ready"],
        {("update", "network"), ("write", "file"), ("update", "metadata")},
    )
