"""Digests of the files that may change on a running node, by which a deploy knows whether to update them.

They are stored in state.json. Any change to how they are computed makes every existing cluster look changed,
so they keep the form of the first release, which had a list of files in Python where the roles are now.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping

import jinja2

from provisioner.guest import registries, variables
from provisioner.guest.playbooks.ansible import PLAYBOOKS
from provisioner.plan.cluster import Plan
from provisioner.plan.nodes import Node

# These settings are Ansible's, and `to_json` is the one filter of Ansible's that these templates use.
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(PLAYBOOKS / "roles"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["to_json"] = json.dumps


def of_balancers(plan: Plan) -> str:
    """Changes whenever the playbook update-balancers.yml would change a file on some node."""
    every = (balancer_files(plan, node) for node in plan.having(plan.layout.balancer))
    return _digest("".join("".join(files.values()) + _digest_of(files) for files in every))


def of_registries(plan: Plan, mirror: str | None) -> str:
    """Changes whenever the playbook update-registries.yml would change a file."""
    return _digest_of(registry_files(plan, mirror))


def of_trusted_cas(plan: Plan) -> str:
    """Changes whenever the playbook update-trust.yml would change a file. It is empty if there are none."""
    return _digest("".join(plan.spec.trusted_cas)) if plan.spec.trusted_cas else ""


def balancer_files(plan: Plan, node: Node) -> dict[str, str]:
    values = variables.load_balancer(plan, node)
    return {
        "/etc/haproxy/haproxy.cfg": _render("load_balancer", "haproxy.cfg", values),
        "/etc/keepalived/keepalived.conf": _render("load_balancer", "keepalived.conf", values),
    }


def registry_files(plan: Plan, mirror: str | None) -> dict[str, str]:
    every = registries.mirrored(mirror, plan.spec.registry_mirrors)
    hosts = {str(each["name"]): _render("containerd", "hosts.toml", {"registry": each}) for each in every}
    folder = "/etc/containerd/certs.d"
    # The order counts: first the registries behind `--mirror`, then those of the cluster file.
    files = {
        f"{folder}/{each['name']}/hosts.toml": hosts[str(each["name"])] for each in every if "server" in each
    }
    for name, own in plan.spec.registry_mirrors.items():
        files[f"{folder}/{name}/hosts.toml"] = hosts[name]
        if own.ca:
            files[f"{folder}/{name}/mirror-ca.pem"] = own.ca
    return files | {
        "/etc/provisioner/registry-files": "".join(f"{path}\n" for path in files),
        "/etc/provisioner/proxy.env": _render("containerd", "proxy.env", variables.containerd(plan, mirror)),
    }


def _render(role: str, name: str, values: Mapping[str, object]) -> str:
    return _TEMPLATES.get_template(f"{role}/templates/{name}.j2").render(values)


def _digest_of(files: Mapping[str, str]) -> str:
    return _digest(json.dumps(files, indent=2, ensure_ascii=False) + "\n")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
