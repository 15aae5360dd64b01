"""kube-proxy's version, which tells whether kubeadm has upgraded its add-ons."""

from __future__ import annotations

import re

from provisioner.kube.apiserver import Kube
from provisioner.plan.images import numbers

DAEMON_SET = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"


def is_behind(kube: Kube, version: str) -> bool:
    """One that is gone, or that has an image of the user's own, is not."""
    found = kube.get(DAEMON_SET)
    image = found["spec"]["template"]["spec"]["containers"][0]["image"] if found else ""
    tag = re.search(r"/kube-proxy:v(\d+\.\d+\.\d+)$", image)
    return tag is not None and numbers(tag[1]) < numbers(version)
