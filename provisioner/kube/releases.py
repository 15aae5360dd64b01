"""What the cluster knows of a Helm release, and of why it is failing."""

from __future__ import annotations

import base64
import gzip
import json
from datetime import datetime

from provisioner.kube import manifests, scheduling
from provisioner.kube.apiserver import Kube, is_ready, parse_time
from provisioner.kube.https import Object

MAX_EVENTS = 12


def exists(kube: Kube, name: str, namespace: str) -> bool:
    return bool(_revisions(kube, name, namespace))


def unlock(kube: Kube, name: str, namespace: str) -> None:
    """Clear the pending revision of a Helm that was killed. No other Helm would touch the release."""
    for secret, revision in _revisions(kube, name, namespace).items():
        if revision["metadata"]["labels"].get("status", "").startswith("pending-"):
            kube.delete(f"{_secrets(namespace)}/{secret}")


def disown_definitions(kube: Kube, name: str, namespace: str) -> None:
    """Strike CustomResourceDefinitions from Helm's record of a manifest, so that Helm never deletes them.

    Earlier releases of provisioner left those of a `kind: List` in the chart."""
    for secret, revision in _revisions(kube, name, namespace).items():
        # Helm encodes its record once, and the Secret does so again.
        record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(revision["data"]["release"]))))
        templates = [template["name"] for template in record["chart"].get("templates") or ()]
        if (record["chart"]["metadata"]["name"], templates) != (
            manifests.CHART["name"],
            [manifests.TEMPLATE],
        ):
            continue
        old = record.get("manifest", "")
        if (new := manifests.without_definitions(old)) != old:
            packed = gzip.compress(json.dumps(record | {"manifest": new}).encode())
            data = {"release": base64.b64encode(base64.b64encode(packed)).decode()}
            kube.patch(f"{_secrets(namespace)}/{secret}", {"data": data})


def is_uninstalling(kube: Kube, name: str, namespace: str) -> bool:
    revisions = _revisions(kube, name, namespace).values()
    return any(revision["metadata"]["labels"].get("status") == "uninstalling" for revision in revisions)


def complaints(kube: Kube, namespace: str, since: datetime) -> list[str]:
    """Collect the events that explain a failure.

    They are those of pods that are not ready, in `namespace` or new, and of whatever could not make a pod.
    The scheduler's reason is taken from the pod, because an event expires.
    """
    ailing = {
        pod["metadata"]["uid"]: pod
        for pod in kube.items("/api/v1/pods")
        if not is_ready(pod) and pod["status"].get("phase") != "Succeeded"
        if pod["metadata"]["namespace"] == namespace
        or parse_time(pod["metadata"]["creationTimestamp"]) >= since
    }
    lines = [
        f"{_title(about, about['kind'])}: {event.get('reason')}: {event.get('message', '').strip()[:400]}"
        for event in kube.items("/api/v1/events", fieldSelector="type=Warning")
        if (about := event["involvedObject"]).get("uid") in ailing
        or (event.get("reason") == "FailedCreate" and about.get("namespace") == namespace)
        if event.get("reason") != "FailedScheduling"
    ]
    lines += [
        f"{_title(pod['metadata'], 'Pod')} cannot be scheduled: {reason}"
        for pod in ailing.values()
        if (reason := scheduling.refusal(pod))
    ]
    quiet = [
        f"{_title(pod['metadata'], 'Pod')}: {pod['status'].get('phase')}, not ready"
        for pod in ailing.values()
    ]
    return list(dict.fromkeys(lines or quiet))[-MAX_EVENTS:]


def _title(metadata: Object, kind: str) -> str:
    return f"{kind} {metadata.get('namespace')}/{metadata['name']}"


def _revisions(kube: Kube, name: str, namespace: str) -> dict[str, Object]:
    return kube.named(_secrets(namespace), labelSelector=f"owner=helm,name={name}")


def _secrets(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/secrets"
