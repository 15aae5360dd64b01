"""Digests of files, and the forms in which upstream publishes them."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from provisioner.downloads.artifacts import Artifact, Source
from provisioner.errors import DownloadError, StorageError

_ALGORITHM_BY_LENGTH = {64: "sha256", 128: "sha512"}
_DIGEST = r"(?P<digest>[0-9a-fA-F]{128}|[0-9a-fA-F]{64})"
_GNU_OR_BARE = re.compile(rf"{_DIGEST}(?:\s+\*?(?P<name>.+))?")
_BSD = re.compile(rf"SHA(?:2-)?(?:256|512) ?\((?P<name>.+)\) ?= ?{_DIGEST}")


def algorithm_of(digest: str) -> str | None:
    """sha256 or sha512, by the length of a hexadecimal digest. None if it is neither."""
    return _ALGORITHM_BY_LENGTH[len(digest)] if re.fullmatch(_DIGEST, digest) else None


def file_digest(path: Path, algorithm: str) -> str:
    if algorithm not in _ALGORITHM_BY_LENGTH.values():
        raise DownloadError(f"{algorithm!r} is not a supported checksum", hint="use sha256 or sha512")
    state = hashlib.new(algorithm)
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                state.update(block)
    except OSError as error:
        raise StorageError(
            f"cannot read {path}: {error.strerror}", hint="check the path and its permissions"
        ) from error
    return state.hexdigest()


def find_artifact(source: Source, checksum_file: str) -> Artifact:
    """Pick the source's digest out of the text of its checksum file. A PGP signature is not verified."""
    wanted = PurePosixPath(source.url.partition("?")[0]).name
    entries = list(_entries(checksum_file))
    digests = [digest for name, digest in entries if name == wanted]
    if not digests and len(entries) == 1:
        name, digest = entries[0]
        # The checksum file beside a "latest" link may name the dated file that the link points to.
        if not name or source.checksum_url.startswith(f"{source.url}."):
            digests = [digest]
    if not digests:
        raise DownloadError(
            f"the checksum file {source.checksum_url} has no SHA-256 or SHA-512 digest for {wanted}",
            hint="check what that address returns: a proxy or mirror may answer with a page of its own",
        )
    strongest = max(digests, key=len)
    return Artifact(source.name, source.url, _ALGORITHM_BY_LENGTH[len(strongest)], strongest)


def _entries(text: str) -> Iterator[tuple[str, str]]:
    for line in map(str.strip, text.splitlines()):
        if match := _GNU_OR_BARE.fullmatch(line) or _BSD.fullmatch(line):
            yield PurePosixPath(match["name"] or "").name, match["digest"].lower()
