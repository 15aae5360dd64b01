"""What identifies a node image, and which one a cluster takes."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping

from packaging.version import Version

from provisioner.plan.model.records import Image

# The recipes of earlier releases whose images still serve, because the roles add what those images lack.
RELEASED_RECIPES = (1,)
DIGEST_LENGTH = 16


def image_digest(recipe: int, os: str, sources: Mapping[str, str]) -> str:
    inputs = json.dumps([recipe, os, sources], sort_keys=True)
    return hashlib.sha256(inputs.encode()).hexdigest()[:DIGEST_LENGTH]


def version_fits(exact: str, wanted: str) -> bool:
    """Tell whether a release such as `1.34.3` satisfies `wanted`: `stable`, `1.34` or that same release."""
    return wanted in ("stable", exact) or exact.startswith(f"{wanted}.")


def is_usable(image: Image, recipe: int) -> bool:
    """Tell whether new nodes can be made from the image. `recipe` is the version of today's recipe."""
    return image.recipe in (recipe, *RELEASED_RECIPES)


def newest_fit(images: Iterable[Image], os: str, kubernetes: str, recipe: int) -> Image | None:
    """Choose the newest Kubernetes that fits, and for that version prefer an image of today's `recipe`."""
    fits = (
        i for i in images if i.os == os and is_usable(i, recipe) and version_fits(i.kubernetes, kubernetes)
    )
    return max(fits, key=lambda i: (Version(i.kubernetes), i.recipe == recipe, i.created), default=None)
