"""Version numbers."""

from __future__ import annotations

from packaging.version import Version

# The Kubernetes that hints and the starter file suggest. Upstream supports it until October 2027.
EXAMPLE_RELEASE = "1.37.1"
EXAMPLE_MINOR = EXAMPLE_RELEASE.rpartition(".")[0]


def plain_version(text: str) -> Version | None:
    """Parse a version that has only numbers, such as `1.34` or `v1.34.3`. Anything else gives None.

    `Version` alone also takes Python's own forms, such as `1.34rc1`, which Kubernetes and Helm do not use.
    """
    try:
        version = Version(text)
    except ValueError:
        return None
    return version if text.removeprefix("v") == ".".join(map(str, version.release)) else None
