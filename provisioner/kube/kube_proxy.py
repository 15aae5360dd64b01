"""kube-proxy's version, which tells whether kubeadm has upgraded its add-ons."""

from __future__ import annotations

from packaging.version import Version

from provisioner.config.values.versions import plain_version
from provisioner.kube.apiserver import Kube

DAEMON_SET = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"


def is_behind(kube: Kube, version: str) -> bool:
    """Tell whether kube-proxy is older than `version`. A missing one, or a user's own image, is not."""
    found = kube.get(DAEMON_SET)
    image = found["spec"]["template"]["spec"]["containers"][0]["image"] if found else ""
    running = plain_version(image.partition("/kube-proxy:v")[2])
    return running is not None and running < Version(version)
