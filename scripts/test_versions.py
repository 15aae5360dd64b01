"""Run the unit tests on the oldest or the newest Python and dependencies that pyproject.toml allows.

Python comes from conda-forge. Each environment is kept in .venv/versions for the next run.
"""

import argparse
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

CHECKOUT = Path(__file__).resolve().parent.parent
VENV = CHECKOUT / ".venv"
PROJECT = "kvm-cluster-provisioner"
TEST_TOOLS = ("hypothesis", "jsonschema", "pytest", "pytest-xdist")


def floor(allowed: SpecifierSet) -> Version:
    [lowest] = (Version(each.version) for each in allowed if each.operator == ">=")
    return lowest


def oldest_dependencies() -> list[str]:
    """Pin each to its floor, so that a floor that cannot be installed fails and is not passed over."""
    required = map(Requirement, metadata.requires(PROJECT) or ())
    floors = {each.name: floor(each.specifier) for each in required if each.marker is None}
    # libvirt-python does not build against a libvirt that is newer than itself.
    headers = subprocess.check_output(["pkg-config", "--modversion", "libvirt"], text=True)
    floors["libvirt-python"] = max(floors["libvirt-python"], Version(headers))
    return [f"{name}=={version}" for name, version in floors.items()]


def install(prefix: Path, python: str, dependencies: list[str]) -> None:
    """An environment is made afresh when what it is to hold has changed."""
    stamp, wanted = prefix / "stamp", "\n".join([python, *dependencies, *(metadata.requires(PROJECT) or ())])
    if not stamp.exists() or stamp.read_text() != wanted:
        shutil.rmtree(prefix, ignore_errors=True)
        subprocess.run([CHECKOUT / "scripts/from-conda-forge", prefix, python], check=True)
    # uv takes a fraction of pip's time.
    uv = [VENV / "bin/uv", "pip", "install", "--quiet", "--python", prefix / "bin/python"]
    packages = ["--editable", CHECKOUT, *dependencies, *TEST_TOOLS]
    subprocess.run([*uv, "--upgrade", "--compile-bytecode", *packages], check=True)
    stamp.write_text(wanted)


def check_development_tools(python: str) -> None:
    """`make setup` installs the pinned linters on every Python that the project allows."""
    resolve = [VENV / "bin/uv", "pip", "compile", "--quiet", "--python", python, "--extra", "dev"]
    subprocess.run([*resolve, CHECKOUT / "pyproject.toml"], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("end", choices=("oldest", "newest"))
    parser.add_argument("pytest", nargs=argparse.REMAINDER, help="for pytest, in place of tests/unit")
    arguments = parser.parse_args()
    prefix = VENV / "versions" / arguments.end
    if arguments.end == "oldest":
        python = floor(SpecifierSet(metadata.metadata(PROJECT)["Requires-Python"]))
        install(prefix, f"python={python}", oldest_dependencies())
    else:
        # This is the usual build of the newest release, and not the free-threaded one.
        install(prefix, "python-gil", [])
    program = str(prefix / "bin/python")
    check_development_tools(program)
    os.chdir(CHECKOUT)
    os.execv(program, [program, "-m", "pytest", *(arguments.pytest or ["tests/unit"])])


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))
