"""A pytest plugin that gives each test a real cluster in a known state. See docs/pytest.md.

pytest loads it in every project that has provisioner installed, so it imports little until it is used.
"""

from __future__ import annotations

import contextlib
import os
import re
import secrets
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import provisioner
from provisioner import DeadlineError, ProvisionerError

if TYPE_CHECKING:
    from provisioner import Cluster, ClusterSpec

FILE = "provisioner-cluster"
DIAGNOSES = "provisioner-diagnoses"
TAG = "pytest"
SNAPSHOT = "pytest"
# A run that is killed cannot remove its cluster, but `cleanup --expired` can after this time.
DEFAULT_TTL = timedelta(days=1)
_KEPT_OF_NAME = 24
_HELP = {
    FILE: ("FILE", "the cluster file for the fixture provisioner_cluster"),
    DIAGNOSES: ("DIR", f"the folder for the cluster's logs after a failure (default: {DIAGNOSES})"),
}
# An attribute of a test. pytest's stash would keep pytest 6 from starting, even in a suite with no cluster.
_IN_USE = "_provisioner_cluster"


@dataclass
class _Deployed:
    cluster: Cluster
    used: bool = False


def pytest_addoption(parser: pytest.Parser) -> None:
    for name, (metavar, text) in _HELP.items():
        parser.getgroup("provisioner").addoption(f"--{name}", metavar=metavar, help=text)
        parser.addini(name, text)


@pytest.fixture
def provisioner_cluster(
    request: pytest.FixtureRequest, _provisioner_deployed: _Deployed
) -> Iterator[Cluster]:
    """A Ready `provisioner.Cluster`, as it was just after its deploy. KUBECONFIG names its kubeconfig."""
    cluster = vars(request.node)[_IN_USE] = _provisioner_deployed.cluster
    if _provisioner_deployed.used:
        # A test's own snapshot may hold a node that the restore has to remove.
        for label in {snapshot.label for snapshot in cluster.snapshots()} - {SNAPSHOT}:
            cluster.delete_snapshot(label)
        if users := [grant.user for grant in cluster.grants()]:
            # A grant outlives a restore. Revoking it also works if the last test has broken the API.
            with contextlib.suppress(DeadlineError):
                cluster.revoke(users)
        cluster.restore_snapshot(SNAPSHOT)
    _provisioner_deployed.used = True
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(cluster.kubeconfig))
        yield cluster


@pytest.fixture(scope="session")
def _provisioner_deployed(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[_Deployed]:
    """Each worker of pytest-xdist is a session, and so has a cluster of its own."""
    try:
        spec, host = _spec(pytestconfig), provisioner.connect(state_dir=tmp_path_factory.mktemp("clusters"))
    except ProvisionerError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    cluster = host.cluster(spec.name)
    try:
        try:
            host.deploy(spec).create_snapshot(SNAPSHOT)
            cluster.wait()
        except ProvisionerError as error:
            saved = f"\n{_diagnose(pytestconfig, cluster, spec.name)}" if error.log else ""
            raise pytest.fail.Exception(f"{error}{saved}", pytrace=False) from None
        yield _Deployed(cluster)
    finally:
        cluster.cleanup()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """The logs are collected before the test's own fixtures are torn down, which might remove evidence."""
    report = (yield).get_result()
    if report.failed and report.when != "teardown" and _IN_USE in vars(item):
        report.sections.append(("provisioner", _diagnose(item.config, vars(item)[_IN_USE], item.nodeid)))


def _path(config: pytest.Config, name: str) -> Path | None:
    """A relative path starts where pytest was run if it is an option's, and otherwise at the ini file."""
    if given := config.getoption(f"--{name}"):
        return Path(config.invocation_params.dir, given)
    if given := config.getini(name):
        return Path(config.inipath.parent if config.inipath else config.rootpath, given)
    return None


def _spec(config: pytest.Config) -> ClusterSpec:
    """The name is new, so that runs on one host neither share a cluster nor touch the file's own."""
    if (file := _path(config, FILE)) is None:
        pytest.fail(f"name a cluster file with --{FILE} FILE, or with the ini key {FILE}", pytrace=False)
    stem = TAG
    with contextlib.suppress(ProvisionerError):
        stem = provisioner.cluster_name(file)[:_KEPT_OF_NAME].rstrip("-")
    name = "-".join(filter(None, [stem, secrets.token_hex(3), os.environ.get("PYTEST_XDIST_WORKER")]))
    spec = provisioner.load(file, name=name)
    return spec.model_copy(update={"tags": (TAG,), "ttl": spec.ttl or DEFAULT_TTL})


def _diagnose(config: pytest.Config, cluster: Cluster, title: str) -> str:
    folder = _path(config, DIAGNOSES) or config.rootpath / DIAGNOSES
    # Two titles may differ only in what a file's name cannot hold.
    path = (
        folder / f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', title).strip('-')[-150:]}-{secrets.token_hex(3)}.tar.gz"
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return f"the cluster's logs are in {cluster.diagnose(path)}"
    except (ProvisionerError, OSError) as error:
        return f"the cluster's logs could not be collected: {error}"
