"""One attempt to bring a partial file to its full length."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from provisioner.downloads.http import Session, TransientError
from provisioner.waiting import Deadline

_REPORT_SECONDS = 0.25


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def extend(
    partial: Path, url: str, session: Session, deadline: Deadline, report: Callable[[int, int | None], object]
) -> None:
    """Download the rest of `url`, and append it to `partial`.

    `report` gets the bytes done and the total. It is not called for the complete file, which the caller
    reports once the checksum is right.
    """
    done = size_of(partial)
    with session.get(url, start=done) as response:
        if response.status_code == 416:  # There are no bytes after those that we have.
            return
        if response.status_code == 206:
            span = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
            if span is None or int(span[1]) != done:
                partial.unlink()
                raise TransientError(f"{url} resumed at the wrong byte", hint="run the command again")
            length = span[2]
        else:
            done, length = 0, response.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() else None

        report_at = 0.0
        with partial.open("ab" if done else "wb") as file:
            for block in response.iter_raw():
                file.write(block)
                done += len(block)
                if time.monotonic() >= report_at and done != total:
                    report(done, total)
                    report_at = time.monotonic() + _REPORT_SECONDS
                deadline.check(f"downloading {url}")
            file.flush()
            os.fsync(file.fileno())
    if total is not None and done < total:
        raise TransientError(f"{url} ended after {done} of {total} bytes", hint="run the command again")
