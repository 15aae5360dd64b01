"""Which programs go into a node image, at which versions, and from where."""

from __future__ import annotations

from provisioner.config.distributions import Distribution
from provisioner.config.values.versions import EXAMPLE_MINOR, EXAMPLE_RELEASE, plain_version
from provisioner.downloads.artifacts import Source
from provisioner.downloads.downloader import Downloader
from provisioner.downloads.http import MissingError
from provisioner.errors import ConfigError, DownloadError

VERSIONS = {
    "containerd": "2.3.7",
    "runc": "1.4.4",
    "cni-plugins": "1.9.1",
}

_KUBERNETES = "https://dl.k8s.io/release"


def resolve_kubernetes(downloader: Downloader, wanted: str) -> str:
    """The exact, existing release that `stable`, `1.34` or `1.34.3` stands for."""
    asked = plain_version(wanted)
    numbers = asked.release if asked and str(asked) == wanted else ()
    exact = len(numbers) == 3
    if exact:
        url = _kubernetes_binary(wanted, "kubeadm").checksum_url
    elif len(numbers) == 2:
        url = f"{_KUBERNETES}/stable-{wanted}.txt"
    elif wanted == "stable":
        url = f"{_KUBERNETES}/stable.txt"
    else:
        raise ConfigError(
            f"{wanted!r} is not a Kubernetes version",
            hint=f"write stable, {EXAMPLE_MINOR} or {EXAMPLE_RELEASE}",
        )

    try:
        answer = downloader.text(url).strip()
    except MissingError as error:
        if wanted == "stable":
            raise
        raise DownloadError(
            f"there is no Kubernetes release {wanted} ({error.cause})",
            hint="set `kubernetes:` to stable, or to a version that upstream (or your mirror) has",
        ) from error
    if exact:
        return wanted

    found = plain_version(answer)
    if found is None or len(found.release) != 3 or found.release[: len(numbers)] != numbers:
        raise DownloadError(
            f"{url} does not name a {wanted} release of Kubernetes: {answer[:60]!r}",
            hint="check the proxy or mirror, or set `kubernetes:` to an exact version",
        )
    return str(found)


def node_sources(kubernetes: str, distribution: Distribution) -> tuple[Source, ...]:
    """Everything a node image needs that does not come from its distribution."""
    build = "containerd-static" if distribution.static_containerd else "containerd"
    containerd = _github("containerd/containerd", "containerd", build + "-{version}-linux-amd64.tar.gz")
    runc = _github("opencontainers/runc", "runc", "runc")
    plugins = _github("containernetworking/plugins", "cni-plugins", "cni-plugins-linux-amd64-v{version}.tgz")
    return (
        *(_kubernetes_binary(kubernetes, name) for name in ("kubeadm", "kubelet", "kubectl")),
        Source("containerd.tar.gz", containerd, f"{containerd}.sha256sum"),
        Source("runc", f"{runc}.amd64", f"{runc}.sha256sum"),
        Source("cni-plugins.tgz", plugins, f"{plugins}.sha256"),
    )


def _kubernetes_binary(version: str, name: str) -> Source:
    url = f"{_KUBERNETES}/v{version}/bin/linux/amd64/{name}"
    return Source(name, url, f"{url}.sha256")


def _github(repository: str, program: str, file: str) -> str:
    version = VERSIONS[program]
    return f"https://github.com/{repository}/releases/download/v{version}/{file.format(version=version)}"
