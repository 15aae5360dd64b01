"""scripts/setup, on made-up hosts whose PATH has only stand-ins and a few harmless tools."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.programs import ROOT, run

TOOLS = ("cat", "chmod", "cksum", "cp", "cut", "dirname", "env", "grep", "ln", "mkdir", "rm", "touch")
# Each keeps its state as files under $HOST, and writes down what changes the host.
STAND_INS = {
    "id": "echo 1000",
    "sudo": 'AS_ROOT=1 exec "$@"',
    "rpm": """
        [ "$1" = --eval ] && exec cat "$HOST/rhel"
        [ -e "$HOST/installed/$3" ]""",
    "dnf": """
        [ "$AS_ROOT" ] || exit 1
        [ "$1" = repolist ] && exec cat "$HOST/repositories"
        echo "dnf $*" >>"$HOST/changes"
        if [ "$1" = config-manager ]; then
            [ -e "$HOST/installed/dnf-plugins-core" ] && exec touch "$HOST/has-headers"
            exit 1
        fi
        shift 3
        for package; do
            [ "$package" != libvirt-devel ] || [ -e "$HOST/has-headers" ] || exit 1
            [ ! -e "$HOST/packaged/$package" ] || cp "$HOST/packaged/$package" "$HOST/bin"
            touch "$HOST/installed/$package"
        done""",
    "subscription-manager": """
        echo "subscription-manager $*" >>"$HOST/changes"
        touch "$HOST/has-headers" """,
    "systemctl": """
        verb=$1
        shift
        [ "$verb" = show ] && exec cat "$HOST/systemd"
        shift
        if [ "$verb" = enable ]; then
            [ "$AS_ROOT" ] || exit 1
            echo "systemctl enable --now $*" >>"$HOST/changes"
            cd "$HOST/on" && exec touch "$@"
        fi
        for unit; do [ -e "$HOST/on/$unit" ] && exit; done
        exit 3""",
}
PYTHON = """
    case $1 in
    --version) echo "Python {0}.{1}.0" ;;
    -c) exec {real} -ISc "import sys; sys.version_info = ({0}, {1}, 0); $2" ;;
    esac
    case $2 in
    venv) rm -rf .venv; mkdir -p .venv/bin; cp "$0" .venv/bin/python; echo "$PWD/.venv" >.venv/bin/pip ;;
    pip) [ "$3" != install ] || echo "pip install with {0}.{1}" >>"$HOST/changes" ;;
    esac"""
SOCKETS = "systemctl enable --now virtqemud.socket virtnetworkd.socket virtstoraged.socket"
REBUILDS = "repo id  repo name  status\ncrb-debug  CRB  disabled\ncrb  CRB  disabled\n"


@dataclass
class Host:
    folder: Path

    def program(self, path, text):
        (self.folder / path).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / path).chmod(0o755)

    def python(self, path, minor):
        self.program(path, PYTHON.format(3, minor, real=sys.executable))

    def with_dnf(self, rhel, python, repositories=REBUILDS):
        for name, text in STAND_INS.items():
            self.program(f"bin/{name}", text)
        self.python("bin/python3", python)
        self.python("packaged/python3.12", 12)
        (self.folder / "rhel").write_text(f"{rhel}\n")
        (self.folder / "repositories").write_text(repositories)
        for file in ("installed/rpm", "systemd", *(() if rhel else ("has-headers",))):
            (self.folder / file).touch()

    @property
    def installed(self):
        return {file.name for file in (self.folder / "installed").iterdir()}

    def setup(self, status=0):
        """Returns the changes that it made, and what it said."""
        (self.folder / "changes").write_text("")
        environment = {"HOST": str(self.folder), "PATH": f"{self.folder}/first:{self.folder}/bin"}
        done = run(self.folder / "checkout/scripts/setup", env=environment, status=status)
        return (self.folder / "changes").read_text().splitlines(), done.stderr


@pytest.fixture
def host(tmp_path):
    for folder in ("bin", "first", "installed", "packaged", "on", "checkout/scripts"):
        (tmp_path / folder).mkdir(parents=True)
    for name in TOOLS:
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    for file in ("scripts/setup", "pyproject.toml"):
        shutil.copy(ROOT / file, tmp_path / "checkout" / file)
    return Host(tmp_path.resolve())


@pytest.mark.parametrize(
    ("rhel", "python", "headers", "chosen"),
    [("", 14, "python3-devel", 14), (9, 9, "python3.12-devel", 12), (10, 12, "python3-devel", 12)],
    ids=["fedora", "el9", "el10"],
)
def test_a_dnf_host_gets_its_packages_sockets_and_python_once(host, rhel, python, headers, chosen):
    host.with_dnf(rhel, python)
    host.python("first/python3", 13)
    changes, _ = host.setup()
    assert {"libvirt-devel", "libvirt-daemon-kvm", "openssh-clients", "gcc", headers} <= host.installed
    assert ("dnf config-manager --set-enabled crb" in changes) == bool(rhel)
    assert changes[-2:] == [SOCKETS, f"pip install with 3.{chosen}"]
    assert host.setup() == ([], "")


@pytest.mark.parametrize(
    ("repository", "command"),
    [
        ("codeready-builder-for-rhel-9-x86_64-rpms", "subscription-manager repos --enable"),
        ("codeready-builder-for-rhel-9-rhui-rpms", "dnf config-manager --set-enabled"),
        ("ol9_codeready_builder", "dnf config-manager --set-enabled"),
    ],
)
def test_crb_is_enabled_under_the_name_that_the_host_has_for_it(host, repository, command):
    others = (f"codeready-builder-for-rhel-9-x86_64-{kind}-rpms" for kind in ("debug", "eus"))
    host.with_dnf(9, 9, "".join(f"{name}  Builder  disabled\n" for name in (*others, repository)))
    assert f"{command} {repository}" in host.setup()[0]


def test_a_host_without_crb_is_told_so_before_dnf_fails(host):
    host.with_dnf(9, 9, "baseos  BaseOS  enabled\n")
    assert "no CodeReady Builder (CRB) repository" in host.setup(status=1)[1]


@pytest.mark.parametrize(
    ("on", "enabled"),
    [("libvirtd.service", []), ("virtqemud.socket", ["virtnetworkd.socket virtstoraged.socket"])],
)
def test_daemons_that_run_are_left_alone(host, on, enabled):
    host.with_dnf("", 14)
    (host.folder / "on" / on).touch()
    assert [change.partition("--now ")[2] for change in host.setup()[0] if "systemctl" in change] == enabled


def test_a_container_without_systemd_still_gets_the_project(host):
    host.with_dnf("", 14)
    (host.folder / "systemd").unlink()
    changes, said = host.setup()
    assert changes[1:] == ["pip install with 3.14"]
    assert "libvirt has not been started" in said


def test_apt_on_a_dnf_host_is_not_used(host):
    host.with_dnf("", 14)
    host.program("bin/apt-get", "exit 100")
    host.program("bin/dpkg-query", "exit 1")
    assert SOCKETS in host.setup()[0]


def test_a_venv_with_too_old_a_python_is_made_again(host):
    host.with_dnf(9, 9)
    run(host.folder / "bin/python3", "-m", "venv", cwd=host.folder / "checkout")
    assert host.setup()[0][-1] == "pip install with 3.12"


def test_an_apt_host_gets_what_it_lacks(host):
    for name in ("id", "sudo"):
        host.program(f"bin/{name}", STAND_INS[name])
    host.program("bin/dpkg-query", 'for name; do [ "$name" = socat ] || echo "installed $name"; done')
    host.program("bin/apt-get", 'shift 3; echo "apt-get $*" >>"$HOST/changes"')
    host.python("bin/python3", 10)
    installing = "apt-get install --yes --no-install-recommends socat"
    assert host.setup()[0] == ["apt-get update", installing, "pip install with 3.10"]


def test_a_newer_python_is_taken_where_python3_is_too_old(host):
    host.python("bin/python3", 9)
    host.python("bin/python3.11", 11)
    assert host.setup()[0] == ["pip install with 3.11"]


@pytest.mark.parametrize(("minor", "found"), [(9, "Python 3.9.0"), (None, "none")])
def test_without_a_fitting_python_it_refuses_and_makes_no_venv(host, minor, found):
    if minor:
        host.python("bin/python3", minor)
    assert f"needs Python 3.10 or newer, and found {found}\n" in host.setup(status=1)[1]
    assert not (host.folder / "checkout/.venv").exists()


def test_it_asks_for_the_python_that_the_project_does():
    oldest = (ROOT / "scripts/setup").read_text().partition("OLDEST_PYTHON=")[2].split()[0]
    assert f'requires-python = ">={oldest}"' in (ROOT / "pyproject.toml").read_text()
