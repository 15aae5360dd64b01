"""An Ansible module that writes all of a role's files in one call.

`template` and `copy` start Python on the node two or three times for each file, which takes about a second
under KVM and many seconds under emulation. The action plugin of the same name runs this on the node, whose
Python may be as old as 3.9.
"""

from __future__ import annotations

import glob
import json
import os
import shutil
import stat
from pathlib import Path
from typing import Any

DOCUMENTATION = """
module: file_set
short_description: Write several files in one call, and remember which handlers they need
description:
  - Each file is replaced in one step, and is on the disk before the module returns.
  - Before a file changes, each of its O(files[].handlers) gets a marker in /var/lib/provisioner/pending.
    The handler deletes its marker when it has run. Until then the module reports a change, so a play that
    was interrupted before its handlers is finished by the next one.
  - The fact C(pending_handlers) names all the markers on the node.
options:
  files:
    description: The files, in the order in which they are written.
    type: list
    elements: dict
    default: []
    suboptions:
      path: {description: Where the file goes. Missing folders are made., type: str, required: true}
      folder: {description: The folder that a relative path starts from., type: str, default: /}
      content: {description: The text of the file., type: str}
      secret: {description: Text that only root may read, and that no diff or log shows., type: str}
      link: {description: Make a symbolic link to this path., type: str}
      executable: {description: Whether the content is a program., type: bool, default: false}
      index:
        description: The content lists other files, one on each line. One that leaves the list is deleted.
        type: bool
        default: false
      handlers: {description: The markers that a change sets., type: list, elements: str, default: []}
  remove:
    description: Shell patterns of files and folders to delete.
    type: list
    elements: str
    default: []
"""

PENDING = Path("/var/lib/provisioner/pending")


class File:
    """One entry of `files`."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.path = Path(options["folder"], options["path"])
        self.link, self.handlers, self.is_index = options["link"], options["handlers"], options["index"]
        self.is_secret = options["secret"] is not None
        self.text = options["secret"] or options["content"] or ""
        self.mode = 0o600 if self.is_secret else 0o755 if options["executable"] else 0o644

    def present_text(self) -> str:
        return self.path.read_bytes().decode(errors="replace") if self.path.is_file() else ""

    def dropped(self) -> list[Path]:
        """The files that an index lists on the node, and will no longer list."""
        listed = self.present_text().splitlines() if self.is_index else []
        return [Path(line) for line in listed if line not in self.text.splitlines() and Path(line).is_file()]

    def difference(self) -> dict[str, str] | None:
        """What `--diff` shows, or None if the file is as it should be."""
        if self.link:
            if self.path.is_symlink() and self.path.resolve() == Path(self.link).resolve():
                return None
            return {"prepared": f"{self.path} becomes a link to {self.link}\n"}
        if not self.path.is_file() or self.present_text() != self.text:
            if self.is_secret:
                return {"prepared": f"{self.path} differs, and its content is secret\n"}
            headers = dict.fromkeys(("before_header", "after_header"), str(self.path))
            return {**headers, "before": self.present_text(), "after": self.text}
        if (mode := stat.S_IMODE(self.path.stat().st_mode)) != self.mode:
            return {"prepared": f"{self.path} has the mode {mode:o}, and gets {self.mode:o}\n"}
        return None

    def write(self) -> None:
        make_folder(self.path.parent)
        partial = self.path.with_name(f".{self.path.name}.partial")
        partial.unlink(missing_ok=True)
        if self.link:
            partial.symlink_to(self.link)
        else:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, self.mode)) as file:
                file.write(self.text.encode())
            sync(partial)
        partial.replace(self.path)
        sync(self.path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir()
        sync(path.parent)


def mark(handlers: set[str]) -> None:
    if handlers:
        make_folder(PENDING)
        for name in handlers:
            (PENDING / name).touch()
        sync(PENDING)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
    sync(path.parent)


def converge(files: list[File], patterns: list[str], check_mode: bool) -> dict[str, Any]:
    unwanted = [Path(name) for pattern in patterns for name in sorted(glob.glob(pattern))]  # noqa: PTH207
    unwanted += [path for file in files for path in file.dropped()]
    differences = {file: difference for file in files if (difference := file.difference())}
    needed = {name for file in differences for name in file.handlers}
    pending = needed | {marker.name for marker in PENDING.glob("*")}
    if not check_mode:
        mark(needed)
        for path in unwanted:
            remove(path)
        for file in differences:
            file.write()
    unfinished = any(name in pending for file in files for name in file.handlers)
    return {
        "changed": bool(unwanted or differences or unfinished),
        "diff": [*({"prepared": f"{path} is deleted\n"} for path in unwanted), *differences.values()],
        "ansible_facts": {"pending_handlers": sorted(pending)},
    }


def answer(request: str) -> None:
    """Print the result for the options in `request`, which is JSON."""
    options = json.loads(request)
    os.umask(0o022)
    try:
        result = converge([File(each) for each in options["files"]], options["remove"], options["check_mode"])
    except OSError as error:
        result = {"failed": True, "msg": str(error)}
    print(json.dumps(result))
