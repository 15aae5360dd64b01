"""What identifies a node image, and which one a cluster takes."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping

from packaging.version import Version

from provisioner.plan.model.records import Image

# Raise this whenever the bake playbook's result changes, so that cached images are baked again.
RECIPE = 1
DIGEST_LENGTH = 16


def image_digest(os: str, sources: Mapping[str, str]) -> str:
    inputs = json.dumps([RECIPE, os, sources], sort_keys=True)
    return hashlib.sha256(inputs.encode()).hexdigest()[:DIGEST_LENGTH]


def version_fits(exact: str, wanted: str) -> bool:
    """Tell whether a release such as `1.34.3` satisfies `wanted`: `stable`, `1.34` or that same release."""
    return wanted in ("stable", exact) or exact.startswith(f"{wanted}.")


def newest_fit(images: Iterable[Image], os: str, kubernetes: str) -> Image | None:
    fits = (i for i in images if i.os == os and i.recipe == RECIPE and version_fits(i.kubernetes, kubernetes))
    return max(fits, key=lambda i: (Version(i.kubernetes), i.created), default=None)
