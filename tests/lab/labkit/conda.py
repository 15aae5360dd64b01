"""Programs from conda-forge."""

from .layout import CHECKOUT, FIRST, SOURCE
from .shell import LabError, call

PYTHON = CHECKOUT / ".venv/bin/python"
# The channel's index, which every part shares. Packages are large, and go with their part's work folder.
INDEX = FIRST / "conda-index"


def install(prefix, specs, work, *, dependencies=True, moved_to=None):
    """conda_install.py does the work, as it needs py-rattler, which the system's Python lacks."""
    if not PYTHON.exists():
        raise LabError(f"there is no {PYTHON}, which fetches the lab's programs: run `make setup`")
    options = ["--index-cache", INDEX, "--downloads", work / "downloads"]
    if not dependencies:
        options.append("--no-deps")
    if moved_to:
        options += ["--relocate-prefix", moved_to]
    call(PYTHON, "-IB", SOURCE / "conda_install.py", *options, prefix, *specs)
