"""Runs on a node as root, with Python 3.9 or newer. It reads one order as JSON, and answers in JSON.

`read` lists patterns, and the answer has the text of each file that they match. Before that, `remove` lists
patterns of files to delete, `write` has texts by path, and `link` has the targets of symbolic links.
What is deleted or replaced is overwritten too, as it may be a key.
"""

import glob
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def matches(patterns: Iterable[str]) -> list[Path]:
    found = {Path(name) for pattern in patterns for name in glob.glob(pattern, recursive=True)}  # noqa: PTH207
    return sorted(path for path in found if not path.is_dir())


@contextmanager
def wiped_afterwards(path: Path) -> Iterator[None]:
    """The old content is overwritten only once it has no name, so that a crash never leaves a blank file."""
    if path.is_symlink() or not path.is_file():
        yield
        return
    with path.open("r+b") as old:
        yield
        status = os.fstat(old.fileno())
        if status.st_nlink == 0:
            old.write(bytes(status.st_size))
            old.flush()
            os.fsync(old.fileno())


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = path.stat().st_mode if path.exists() else 0o644 if path.suffix == ".crt" else 0o600
    # The kubelet takes no hidden file for a static pod.
    draft = path.with_name(f".{path.name}.new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:  # noqa: PTH123
        file.write(text.encode(errors="surrogateescape"))
        file.flush()
        os.fsync(file.fileno())
    with wiped_afterwards(path):
        draft.replace(path)


def main() -> None:
    order = json.load(sys.stdin)
    for path in matches(order.get("remove", ())):
        if str(path) not in order.get("write", ()):
            with wiped_afterwards(path):
                path.unlink()
    for name, text in order.get("write", {}).items():
        write(Path(name).resolve(), text)
    for name, target in order.get("link", {}).items():
        Path(name).unlink(missing_ok=True)
        Path(name).symlink_to(target)
    found = filter(Path.is_file, matches(order.get("read", ())))
    json.dump({str(path): path.read_bytes().decode(errors="surrogateescape") for path in found}, sys.stdout)


if __name__ == "__main__":
    main()
