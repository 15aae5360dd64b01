"""Building the parts of the lab, each only when its recipe has changed.

A part is a module with `INPUTS`, the files and other parts that its result depends on besides its own
source, and `build(out, work)`. What it leaves in `out/www` is served by the mirror.
"""

import hashlib
import shutil
import tempfile
import time
from pathlib import Path

from .layout import FIRST, PARTS
from .parts import (
    cloud_image,
    daemon_settings,
    hosts,
    images,
    kubernetes,
    nodes,
    packages,
    rootfs,
    runtime,
    server,
    tools,
)
from .shell import say

ORDER = (
    server,
    nodes,
    kubernetes,
    runtime,
    images,
    rootfs,
    cloud_image,
    packages,
    tools,
    hosts,
    daemon_settings,
)
WORK = FIRST / "work"


def refresh(parts):
    """Build those that are missing or out of date, and return their names."""
    stale = [part for part in parts if not _current(part)]
    for part in stale:
        _build(part)
    return [_name(part) for part in stale]


def _name(part):
    return part.__name__.rpartition(".")[2]


def _recipe(part):
    digest = hashlib.sha256()
    for item in (Path(part.__file__), *part.INPUTS):
        digest.update(item.read_bytes() if isinstance(item, Path) else _recipe(item).encode())
    return digest.hexdigest()


def _current(part):
    stamp = PARTS / _name(part) / "recipe"
    return stamp.exists() and stamp.read_text() == _recipe(part)


def _build(part):
    say(f"building {_name(part)}")
    started = time.monotonic()
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(exist_ok=True)
    PARTS.mkdir(exist_ok=True)
    # A fresh name, because the children of a killed build may still be writing to the last one.
    work = Path(tempfile.mkdtemp(dir=WORK))
    work.chmod(0o755)
    out, target = work / "out", PARTS / _name(part)
    out.mkdir()
    recipe = _recipe(part)
    part.build(out, work)
    (out / "recipe").write_text(recipe)
    if target.exists():
        target.rename(work / "replaced")
    out.rename(target)
    shutil.rmtree(work)
    say(f"built {_name(part)} in {time.monotonic() - started:.0f} s")
