"""Compare generated text with a committed file, so that a review shows each change to it.

After an intended change, run the tests with UPDATE_GOLDEN=1 and read the result in `git diff`.
"""

import difflib
import os
from pathlib import Path

import pytest


def check(path: Path, text: str) -> None:
    """Fail with a diff unless the file holds exactly `text`. With UPDATE_GOLDEN=1, write the file."""
    __tracebackhide__ = True
    if os.environ.get("UPDATE_GOLDEN") == "1":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return
    if not path.exists():
        pytest.fail(f"{path} does not exist. Run the test with UPDATE_GOLDEN=1 to write it.")
    expected = path.read_bytes().decode()
    if text != expected:
        lines = difflib.unified_diff(
            expected.split("\n"), text.split("\n"), str(path), "generated", lineterm=""
        )
        pytest.fail("\n".join([*lines, "If this change is intended, run the test with UPDATE_GOLDEN=1."]))
