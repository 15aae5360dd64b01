"""Helm's release, traefik's image with a chart for it, and an SSH server for the lab's other machines."""

import json
import shutil
import tarfile

from .. import conda
from ..debian import GUEST_SUITE, Suite
from ..layout import FILES, PARTS, SOURCE
from ..mirror import ANY_VERSION
from ..oci import Layer, push
from ..publish import digest, site
from ..shell import call
from .images import libc_layer

CHART = FILES / "traefik"
INPUTS = (SOURCE / "oci.py", *sorted(path for path in CHART.rglob("*") if path.is_file()))
HELM, TRAEFIK = "kubernetes-helm=4.2.0", "traefik=3.7.1"


def build(out, work):
    conda.install(work / "tools", [HELM, TRAEFIK], work, dependencies=False)
    conda.install(out / "ssh", ["openssh"], work, moved_to=PARTS / "tools/ssh")
    helm, traefik = work / "tools/bin/helm", work / "tools/bin/traefik"

    archive = site(out, "get.helm.sh") / f"helm-v{ANY_VERSION}-linux-amd64.tar.gz"
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        tar.add(helm, "linux-amd64/helm")
    archive.with_name(f"{archive.name}.sha256").write_text(digest(archive) + "\n")
    shutil.copy(helm, out / "helm")

    (work / "image").mkdir()
    call("strip", "-o", work / "image/traefik", traefik)
    layers = [libc_layer(Suite(GUEST_SUITE, work), work / "libc"), Layer.of(work / "image")]
    push(out, "registry-1.docker.io/library/traefik:v3", layers, Entrypoint=["/traefik"])

    # As upstream's, the index names the archive by an absolute URL.
    charts = site(out, "traefik.github.io/charts")
    call(helm, "package", CHART, "--destination", charts)
    [package] = charts.iterdir()
    version = package.stem.removeprefix("traefik-")
    entry = {
        "name": "traefik",
        "version": version,
        "urls": [f"https://traefik.github.io/charts/{package.name}"],
    }
    (charts / "index.yaml").write_text(json.dumps({"apiVersion": "v1", "entries": {"traefik": [entry]}}))

    registry, blob = "ghcr.io/v2/traefik/helm/traefik", f"sha256:{digest(package)}"
    shutil.copy(package, site(out, f"{registry}/blobs") / blob)
    layer = {"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": blob}
    (site(out, f"{registry}/manifests") / version).write_text(json.dumps({"layers": [layer]}))
