"""`--name` and `--set`."""

import pytest

POOLS = "workers: [{name: web, count: 2}, {name: gpu, count: 0}]"
WEB = "workers: [{name: web, count: 2, labels: {tier: web}, taints: [a=b:NoSchedule]}]"
QUAY = "registry_mirrors: {quay.io: {url: 'https://old.test', username: u, password: p}}"


def test_a_name_replaces_the_files_or_stands_in_for_it(file):
    assert file.load_with("name: not valid", name="B").name == "b"
    assert file.load("control_plane: 1", name="b").name == "b"
    assert file.refusal_of("", name="a.b").startswith('--name: name: "a.b"')


@pytest.mark.parametrize(
    ("lines", "override", "meant"),
    [
        ("", "workers.count=2", "workers: 2"),
        (WEB, "workers=3", WEB.replace("2", "3")),
        (POOLS, "workers=0", POOLS.replace("2", "0")),
        (POOLS, "workers={count: 2}", "workers: 2"),
        ("control_plane: {count: 1, cpus: 4}", "control_plane=3", "control_plane: {count: 3, cpus: 4}"),
        (QUAY, "registry_mirrors.quay.io.url=https://new.test", QUAY.replace("old", "new")),
        (QUAY, "registry_mirrors.quay.io.password=q", QUAY.replace("p}", "q}")),
        ("", "registry_mirrors.quay.io.url=https://m.test", "registry_mirrors: {quay.io: 'https://m.test'}"),
        ("", "registry_mirrors.hub.ca=https://m.test", "registry_mirrors: {hub.ca: 'https://m.test'}"),
        ("", "tags='class,ttl=8h'", "tags: [class, ttl=8h]"),
        (
            "",
            "workers.taints=a=b:NoSchedule,os=c:NoExecute",
            "workers: {taints: [a=b:NoSchedule, os=c:NoExecute]}",
        ),
        ("workers: 2", "workers.memory=4G", "workers: {count: 2, memory: 4G}"),
        ("Workers: [{name: a, Count: 1}]", "workers.count=3", "workers: {name: a, count: 3}"),
        (POOLS, "workers.gpu.count=1", POOLS.replace("0", "1")),
        (POOLS, "workers.gpu=1", POOLS.replace("0", "1")),
        ("control_plane: 1", "control_plane.memory=4G", "control_plane: {count: 1, memory: 4G}"),
        ("", "kubernetes=1.40", "kubernetes: '1.40'"),
        ("ttl: 8h", "ttl=", ""),
        ("", "network.cidr=192.168.9.0/24", "network: {cidr: 192.168.9.0/24}"),
        ("", "tags=a,b", "tags: [a, b]"),
        ("", "tags=[a, 'b,c']", "tags: [a, 'b,c']"),
        ("", "tags={{ 7*7 }} #a=$(b)", "tags: ['{{ 7*7 }} #a=$(b)']"),
        ("workers: {labels: {A: b}}", "workers.labels.a=c", "workers: {labels: {A: b, a: c}}"),
        ("", "workers.labels.example.com/a=no", "workers: {labels: {example.com/a: 'no'}}"),
        (
            "kubeadm: {ClusterConfiguration: {scheduler: {extraArgs: [{name: a, value: 1}]}}}",
            "kubeadm.ClusterConfiguration.scheduler.extraArgs.v=2",
            "kubeadm: {ClusterConfiguration: {scheduler: {extraArgs: {a: 1, v: 2}}}}",
        ),
    ],
)
def test_an_override_means_what_the_edit_would(file, lines, override, meant):
    assert file.load_with(lines, overrides=[override]) == file.load_with(meant)


def test_an_override_does_not_reach_other_uses_of_an_anchor(file):
    spec = file.load_with("control_plane: &a {count: 1}\nworkers: *a", overrides=["workers.cpus=8"])
    assert (spec.control_plane.cpus, spec.workers[0].cpus) == (2, 8)


def test_naming_a_new_pool_adds_it_with_a_warning(file):
    spec = file.load_with("workers: 1", overrides=["workers.gpu.count=2"])
    assert [(pool.name, pool.count) for pool in spec.workers] == [("worker", 1), ("gpu", 2)]
    assert "no pool gpu" in spec.warnings[0]


@pytest.mark.parametrize(
    ("lines", "override", "message"),
    [
        ("", "workers", "--set: workers: must be KEY=VALUE"),
        ("", "network.cdir=auto", "--set: network.cdir: unknown key; did you mean cidr?"),
        ("workers: {count: 1}", "workers.count=many", '--set: workers[0].count: "many"'),
        ("workers:\n  count: 1\n  cpus: 0", "workers.count=2", "line 5: workers[0].cpus"),
        (POOLS, "workers.count=1", "name one: workers.web.count"),
        (POOLS, "workers=2", "name one: workers.web.count"),
        ("", "tags=class,ttl=8h", "also seems to set ttl; give that a --set of its own"),
        (QUAY, "registry_mirrors.quay.io.ulr=https://m.test", "did you mean url?"),
        ("tags: [a]", "tags.0=b", "set the whole list"),
        ("", "tags=[a", "is not valid YAML"),
    ],
)
def test_a_fault_is_laid_at_the_right_door(file, lines, override, message):
    assert message in file.refusal_of(lines, overrides=[override])
