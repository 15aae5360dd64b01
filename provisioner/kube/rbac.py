"""The namespaces, quotas and role bindings that give the holders of grants their rights."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from provisioner.kube.apiserver import Kube
from provisioner.kube.https import DeniedError, Object
from provisioner.plan import access
from provisioner.plan.access import Rights

NAMESPACES = "/api/v1/namespaces"
_GROUP = "rbac.authorization.k8s.io"
_ENFORCE, _WARN = (f"pod-security.kubernetes.io/{mode}" for mode in ("enforce", "warn"))
_OWN_NAME = "provisioner"
ANONYMOUS = ("system:anonymous", "system:unauthenticated")
AUTHENTICATED = ("system:authenticated",)
# Kubernetes and kubeadm give these roles to everyone.
_PUBLIC_ROLES = (
    "system:basic-user",
    "system:discovery",
    "system:public-info-viewer",
    "kubeadm:bootstrap-signer-clusterinfo",
)
# Under a quota for one of these, Kubernetes refuses a container that does not say how much it takes.
_DEFAULTS = {
    "cpu": {"requests": "100m", "limits": "500m"},
    "memory": {"requests": "128Mi", "limits": "256Mi"},
}


def way_out(kube: Kube, namespace: str) -> str | None:
    """Tell how someone with rights in this namespace could reach beyond it, or return None."""
    if _pod_security(kube, namespace) == "privileged":
        return "is marked for privileged pods, which can take over a node"
    for binding in kube.items(f"/apis/{_GROUP}/v1/clusterrolebindings"):
        for subject in binding.get("subjects") or ():
            if subject.get("namespace") == namespace:
                return f"has the service account {subject['name']}, which has rights in the whole cluster"
    return None


def bound_to(kube: Kube, subjects: Collection[str]) -> list[str]:
    """Name the bindings that give these users or groups more than a new cluster does."""
    return [
        "/".join(filter(None, [binding["metadata"].get("namespace"), binding["metadata"]["name"]]))
        for binding in _bindings(kube)
        if binding["roleRef"]["name"] not in _PUBLIC_ROLES
        and any(subject["name"] in subjects for subject in binding.get("subjects") or ())
    ]


def converge(kube: Kube, grants: Mapping[str, Rights], warn: Callable[[str], None]) -> str | None:
    """Give exactly these identities their rights. Returns what is still missing, or None."""
    unsettled = unbind_all_but(kube, grants)
    # If several grants name one namespace, the latest quota counts.
    quotas: dict[str, Mapping[str, str]] = {}
    for rights in grants.values():
        if rights.namespace:
            quotas[rights.namespace] = rights.quota or quotas.get(rights.namespace, {})
    privileged = [name for name in quotas if _pod_security(kube, name) == "privileged"]
    for name in privileged:
        warn(f"the namespace {name} is marked for privileged pods, so its grants are not applied")
        del quotas[name]
    unready = {name: why for name, quota in quotas.items() if (why := _prepare(kube, name, quota))}
    for identity, rights in grants.items():
        if rights.namespace not in (*unready, *privileged):
            _bind(kube, identity, rights)
    return next(iter(unready.values()), unsettled)


def unbind_all_but(kube: Kube, kept: Collection[str]) -> str | None:
    """Take the identities of all other grants out of every binding, also one that their holder has made.

    A holder may make another meanwhile. So this is a condition to wait for, which holds once none is found.
    """
    found = None
    for binding in _bindings(kube):
        subjects, metadata = binding.get("subjects") or [], binding["metadata"]
        staying = [s for s in subjects if s["name"] in kept or not access.is_identity(s["name"])]
        if staying == subjects:
            continue
        found = f"the binding {metadata['name']} named a grant that has ended"
        path = _binding_path(metadata.get("namespace"), metadata["name"])
        # A finalizer could hold up the deletion, but the subjects go at once.
        kube.patch(path, {"subjects": staying})
        if not staying:
            kube.delete(path)
    return found


def restore_administrators(kube: Kube, group: str) -> None:
    """Bind kubeadm's group of administrators again, in case one of them has taken its rights."""
    path = _binding_path(None, group)
    wanted = {
        "roleRef": {"apiGroup": _GROUP, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": _GROUP, "kind": "Group", "name": group}],
    }
    found = kube.get(path) or {}
    if any(found.get(key) != value for key, value in wanted.items()):
        kube.delete(path)
        kube.create(path.rpartition("/")[0], {"metadata": {"name": group}, **wanted})


def _bindings(kube: Kube) -> Iterator[Object]:
    for kind in ("clusterrolebindings", "rolebindings"):
        yield from kube.items(f"/apis/{_GROUP}/v1/{kind}")


def _pod_security(kube: Kube, namespace: str) -> str | None:
    """The level that a namespace enforces, or None if it has none or does not exist."""
    found = kube.get(f"{NAMESPACES}/{namespace}") or {"metadata": {}}
    level: str | None = found["metadata"].get("labels", {}).get(_ENFORCE)
    return level


def _prepare(kube: Kube, namespace: str, quota: Mapping[str, str]) -> str | None:
    path = f"{NAMESPACES}/{namespace}"
    level = "restricted" if _pod_security(kube, namespace) == "restricted" else "baseline"
    made = _apply(kube, path, "v1", "Namespace", metadata={"labels": {_ENFORCE: level, _WARN: level}})
    if "deletionTimestamp" in made["metadata"]:
        return f"the namespace {namespace} is still being deleted"
    if quota:
        limits = [_container_defaults(quota)]
        _apply(kube, f"{path}/limitranges/{_OWN_NAME}", "v1", "LimitRange", spec={"limits": limits})
        found = _apply(
            kube, f"{path}/resourcequotas/{_OWN_NAME}", "v1", "ResourceQuota", spec={"hard": quota}
        )
        if found.get("status", {}).get("hard") != found["spec"]["hard"]:
            return f"the quota of the namespace {namespace} is not in force yet"
    return (
        None
        if kube.get(f"{path}/serviceaccounts/default")
        else f"the namespace {namespace} takes no pods yet"
    )


def _container_defaults(quota: Mapping[str, str]) -> Object:
    limited = [name for name in _DEFAULTS if f"limits.{name}" in quota]
    requested = [name for name in _DEFAULTS if name in limited or {name, f"requests.{name}"} & set(quota)]
    return {
        "type": "Container",
        "defaultRequest": {name: _DEFAULTS[name]["requests"] for name in requested},
        "default": {name: _DEFAULTS[name]["limits"] for name in limited},
    }


def _bind(kube: Kube, identity: str, rights: Rights) -> None:
    path = _binding_path(rights.namespace, identity)
    role = {"apiGroup": _GROUP, "kind": "ClusterRole", "name": rights.role}
    # A binding's role cannot be changed. If the holder has made it anew, that must not hold up the others.
    if (found := kube.get(path)) and found["roleRef"] != role:
        return
    _apply(
        kube,
        path,
        f"{_GROUP}/v1",
        "RoleBinding" if rights.namespace else "ClusterRoleBinding",
        roleRef=role,
        subjects=[{"apiGroup": _GROUP, "kind": "User", "name": identity}],
    )


def _binding_path(namespace: str | None, name: str) -> str:
    collection = f"namespaces/{namespace}/rolebindings" if namespace else "clusterrolebindings"
    return f"/apis/{_GROUP}/v1/{collection}/{quote(name, safe=':@+')}"


def _apply(kube: Kube, path: str, version: str, kind: str, **fields: Any) -> Object:
    metadata = {"name": path.rpartition("/")[2], **fields.pop("metadata", {})}
    found = kube.apply(
        path, json.dumps({"apiVersion": version, "kind": kind, "metadata": metadata, **fields})
    )
    if found["kind"] == "Status":
        raise DeniedError(f"the API server refuses the {kind} {metadata['name']}: {found.get('message')}")
    return found
