"""Programs from conda-forge."""

from .layout import CHECKOUT, LAB, SOURCE
from .shell import LabError, call

PYTHON = CHECKOUT / ".venv/bin/python"
# The channel's index, which every part shares. Packages are large, and go with their part's work folder.
INDEX = LAB / "conda-index"


def install(prefix, specs, *options):
    """`options` are those of conda_install.py. It needs py-rattler, which the system's Python lacks."""
    if not PYTHON.exists():
        raise LabError(f"there is no {PYTHON}, which fetches the lab's programs: run `make setup`")
    call(PYTHON, "-IB", SOURCE / "conda_install.py", "--index-cache", INDEX, *options, prefix, *specs)
