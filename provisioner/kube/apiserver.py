"""The few requests that provisioner makes of a Kubernetes API server."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

from provisioner.kube.https import ApiError, Https, Object
from provisioner.reach import DIRECT, Reach

NODES = "/api/v1/nodes"
# The namespace of the Leases that kubelets renew.
NODE_LEASES = "kube-node-lease"
_MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}


class Kube(Https):
    denials = (400, 401, 403, 405, 413, 415, 422)

    def __init__(self, endpoint: str, pki: Path, timeout: float, reach: Reach = DIRECT) -> None:
        super().__init__("the API server", endpoint, pki / "ca.crt", pki / "admin", timeout, reach)

    def check_ready(self, server: str = "") -> None:
        """Raises unless the API server at `server`, or else behind the endpoint, passes /readyz."""
        self._request("GET", f"{server}/readyz")

    def get(self, path: str) -> Object | None:
        response = self._request("GET", path, tolerate=(404,))
        return response.json() if response.is_success else None

    def items(self, path: str, **query: str) -> list[Object]:
        return list(self._request("GET", path, params=query).json()["items"])

    def named(self, path: str, **query: str) -> dict[str, Object]:
        """A collection's objects by name."""
        return {item["metadata"]["name"]: item for item in self.items(path, **query)}

    def nodes(self) -> dict[str, Object]:
        return self.named(NODES)

    def leases(self, namespace: str) -> dict[str, Object]:
        return self.named(leases_path(namespace))

    def log(self, pod: str, container: str) -> str:
        """The log of a container, which the API server fetches from the kubelet. `pod` is the pod's path."""
        return self._request("GET", f"{pod}/log", params={"container": container}).text

    def create(self, path: str, body: Object, tolerate: tuple[int, ...] = ()) -> Object:
        """The new object, or the Status of a refusal that is tolerated."""
        return dict(self._request("POST", path, tolerate, json=body).json())

    def put(self, path: str, body: Object) -> None:
        self._request("PUT", path, json=body)

    def patch(self, path: str, body: Object) -> None:
        self._request("PATCH", path, json=body, headers=_MERGE_PATCH)

    def would_patch(self, path: str, body: Object) -> bool:
        """Whether no webhook or policy stops the patch. Nothing is changed, and the object need not exist."""
        try:
            self._request("PATCH", path, (404,), json=body, headers=_MERGE_PATCH, params={"dryRun": "All"})
        except ApiError:
            return False
        return True

    def apply(self, path: str, text: str) -> Object:
        """Server-side apply of YAML. Returns the object, or the Status that says what is wrong with it."""
        options = {"params": {"fieldManager": "provisioner", "force": "true"}, "content": text.encode()}
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return dict(self._request("PATCH", path, (400, 422), headers=headers, **options).json())

    def delete(self, path: str, *, version: str | None = None, at_once: bool = False) -> None:
        """With `version`, only if the object has not changed since. One that is gone is no error."""
        options: Object = {"preconditions": {"resourceVersion": version}} if version else {}
        options |= {"gracePeriodSeconds": 0} if at_once else {}
        self._request("DELETE", path, json=options, tolerate=(404, 409))


def leases_path(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


def is_ready(node: Object) -> bool:
    return ready_condition(node).get("status") == "True"


def ready_condition(node: Object) -> Object:
    conditions = node.get("status", {}).get("conditions", ())
    return next((condition for condition in conditions if condition["type"] == "Ready"), {})


def renewed(lease: Object | None) -> str | None:
    return lease["spec"].get("renewTime") if lease else None


def holder(lease: Object | None) -> str:
    return str((lease and lease["spec"].get("holderIdentity")) or "")


def node_of(leader: str) -> str:
    """A leader calls itself by its node's name and a random ID."""
    return leader.partition("_")[0]


def parse_time(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))
