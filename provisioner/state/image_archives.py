"""Archives of container images, as `docker save`, `podman save` and `skopeo copy` write them."""

from __future__ import annotations

import gzip
import json
import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from provisioner.errors import ConfigError

# What reading a tar archive raises if it is cut short or damaged, with or without compression.
DAMAGED_ARCHIVE = (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError)
_INDEX_LIMIT = 4 << 20
_NAME_KEYS = ("io.containerd.image.name", "org.opencontainers.image.ref.name")


@contextmanager
def open_plain(path: Path) -> Iterator[IO[bytes]]:
    """Open an archive as an uncompressed tar, because the host decompresses it faster than a node would."""
    with tarfile.open(path) as tar:
        plain = cast(IO[bytes], tar.fileobj)
        plain.seek(0)
        yield plain


def image_names(path: Path) -> list[str]:
    """List the images in an archive. It is read to its end, so that a truncated one is refused."""
    hint = "make it with `docker save NAME:TAG`, or `podman save`"
    indexes = {}
    try:
        with tarfile.open(path) as tar:
            for entry in tar:
                name = entry.name.removeprefix("./")
                if name in ("manifest.json", "index.json") and (index := tar.extractfile(entry)):
                    indexes[name] = json.loads(index.read(_INDEX_LIMIT))
        names = [tag for image in indexes.get("manifest.json", ()) for tag in image.get("RepoTags") or ()]
        notes = [each.get("annotations", {}) for each in indexes.get("index.json", {}).get("manifests", ())]
        # The second key may hold only a tag, such as `latest`, which does not name an image.
        names = names or [
            n for note in notes for key in _NAME_KEYS if set(n := note.get(key, "")) & set("/:")
        ]
    except (*DAMAGED_ARCHIVE, ValueError, TypeError, AttributeError) as error:
        detail = str(error).partition(":\n")[0]  # tarfile goes on to list each compression that it tried.
        raise ConfigError(
            f"{path} is not a whole archive of container images ({detail})", hint=hint
        ) from error
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror or error}") from error
    if not names:
        cause = "names none of its images" if indexes else "is not a whole archive of container images"
        raise ConfigError(f"{path} {cause}", hint=hint)
    return list(dict.fromkeys(names))
