"""A program that was written against a release keeps working."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import released
from tests.support.programs import ROOT, run
from tests.unit.compat.comparison import breaks

PARTS = ("commands", "library", "cluster file", "settings", "JSON", "examples")
# Edits to a copy of the first release: the file, the text, what replaces it, and the complaints that are due.
BREAKING = [
    ("__init__.py", '    "format_size",\n', "", ["provisioner.format_size is gone"]),
    ("api/cluster.py", "def kill(", "def slay(", ["Cluster.kill is gone"]),
    ("api/cluster.py", "self.deployment = deployment", "pass", ["Cluster.deployment is gone"]),
    ("plan/records.py", "def dns_zone(", "def zone(", ["ClusterRecord.dns_zone is gone"]),
    ("plan/records.py", 'ETCD = "etcd"', 'ETCD = "store"', ["Role.ETCD: value was"]),
    (
        "plan/records.py",
        "    kubernetes: str\n    recipe: int\n",
        "    recipe: int\n    kubernetes: str\n    arch: str\n",
        [
            "class Image: order was",
            "parameter recipe of Image(): position was 3, and is 2",
            "parameter arch of Image() is new, and required",
        ],
    ),
    (
        "config/loading.py",
        "def cluster_name(path",
        "def cluster_name(*, path",
        ["of cluster_name(): position"],
    ),
    ("errors.py", "CapacityError(RefusedError)", "CapacityError(ProvisionerError)", ["CapacityError: bases"]),
    ("errors.py", "exit_status = 130", "exit_status = 1", ["CancelledError: exit status was 130, and is 1"]),
    ("cli/images.py", "def export(", "def save(", ["command `provisioner image export` is gone"]),
    ("cli/options.py", '"--zone"', '"--area"', ["flag --zone of `provisioner stop` is gone"]),
    (
        "cli/images.py",
        "file: AnyFile, timeout: Timeout = None)",
        "file: AnyFile, to: AnyFile, timeout: Timeout)",
        [
            "argument 2 of `provisioner image import` is new, and required",
            "flag --timeout of `provisioner image import`: required was False, and is True",
        ],
    ),
    (
        "cli/images.py",
        "archive: Annotated[Path,",
        "archive: Annotated[list[Path],",
        ["argument 2 of `provisioner load-image`: arity was 1, and is -1"],
    ),
    (
        "cli/files.py",
        "overcommit: Overcommit = False",
        "overcommit: Overcommit = True",
        ["flag --overcommit of `provisioner plan`: default was"],
    ),
    ("cli/files.py", '{"content": text}', '{"text": text}', ["JSON field .content of `init` is gone"]),
    ("config/runtime.py", "    no_proxy: ", "    direct: ", ["cluster-file key .proxy.no_proxy is gone"]),
    (
        "config/sections.py",
        'setting("kube",',
        'setting("core",',
        [
            "cluster-file key .ssh.user: default was 'kube'",
            ".ssh.user of example cluster.yml: value was 'kube'",
        ],
    ),
    ("host/settings.py", "PROVISIONER_MIRROR", "MIRROR", ["setting mirror: variable was"]),
]
# Each of these adds something optional that is called `novel`.
HARMLESS = [
    ("config/loading.py", "Sequence[str] = ()", "Sequence[str] = (), novel: int = 0"),
    ("config/access.py", "    api: fields", "    novel: int = 0\n    api: fields"),
    ("cli/files.py", "def schema(_: Invocation", "def schema(_: Invocation, novel: bool = False"),
]


@pytest.fixture(scope="session")
def surfaces(release):
    with ThreadPoolExecutor() as pool:
        return tuple(pool.map(release.describe, (release.tree, ROOT)))


@pytest.mark.parametrize("part", PARTS)
def test_all_that_was_released_is_still_there(surfaces, part):
    old, new = surfaces
    found = breaks(old[part], new[part])
    assert old[part]
    assert not found, "\n".join(found)


def test_the_commands_that_were_compared_did_their_work(surfaces):
    documents = surfaces[0]["JSON"]
    failed = {name.split("`")[1] for name in documents if name.startswith("JSON field .error ")}
    assert failed == {"validate of no file", "status of no cluster"}
    assert "JSON field [].nodes[].power of `list`" in documents
    assert "JSON field [].changes[].kind of `cleanup`" in documents


def test_a_release_runs_its_own_code_even_in_the_checkout(release):
    arguments = ("validate", release.stored / "missing.yml", "--debug")
    traceback = run(*released.command(release.tree), *arguments, cwd=ROOT, status=2).stderr
    assert str(release.tree / "provisioner") in traceback
    assert str(ROOT / "provisioner") not in traceback


def test_a_commit_that_the_clone_lacks_is_explained(tmp_path):
    with pytest.raises(AssertionError, match="git fetch --unshallow"):
        released.unpack("0" * 7, tmp_path)


def test_each_kind_of_break_is_caught_and_no_addition_is(release, surfaces, tmp_path):
    if release.tree.name != released.RELEASES[0]:
        pytest.skip("the edits fit the first release")
    tree = shutil.copytree(release.tree, tmp_path / "edited")
    for name, before, after, *_ in (*BREAKING, *HARMLESS):
        file = tree / "provisioner" / name
        assert before in file.read_text(), (name, before)
        file.write_text(file.read_text().replace(before, after))
    edited = release.describe(tree)
    complaints = "\n".join(line for part in PARTS for line in breaks(surfaces[0][part], edited[part]))
    assert [line for *_, due in BREAKING for line in due if line not in complaints] == []
    assert sum("novel" in name for part in PARTS for name in edited[part]) >= len(HARMLESS)
    assert "novel" not in complaints


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        ({"required": True}, {"required": False}),
        ({"repeatable": False}, {"repeatable": True}),
        ({"by keyword": True}, {"by keyword": True, "position": 1}),
        ({"choices": ["a"]}, {"choices": ["b", "a"]}),
        ({"minimum": 1}, {"minimum": 0}),
        ({"maximum": 9}, {"maximum": 10}),
    ],
)
def test_a_rule_may_be_loosened_but_not_tightened(strict, loose):
    assert not breaks({"it": strict}, {"it": loose})
    assert breaks({"it": loose}, {"it": strict})
