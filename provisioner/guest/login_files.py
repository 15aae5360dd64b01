"""The files with which OpenSSH and Ansible reach a set of VMs."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Address
from pathlib import Path

import yaml


def known_hosts(host_keys: Mapping[IPv4Address, str]) -> str:
    return "".join(f"{address} {key}\n" for address, key in host_keys.items())


def ssh_config(
    hosts: Mapping[str, IPv4Address],
    user: str,
    key: Path,
    known: Path,
    jump: Sequence[str] = (),
    key_exchange: str | None = None,
) -> str:
    """`jump` is an ssh command that ends with the name of the host to go through.

    Without a `key_exchange`, OpenSSH chooses its best.
    """
    blocks = [f"Host {name}\n  HostName {address}\n" for name, address in hosts.items()]
    common = {
        "User": user,
        "IdentityFile": _ssh_path(key),
        "IdentitiesOnly": "yes",
        "IdentityAgent": "none",
        "UserKnownHostsFile": _ssh_path(known),
        "GlobalKnownHostsFile": "/dev/null",
        "StrictHostKeyChecking": "yes",
        "UpdateHostKeys": "no",
        "PreferredAuthentications": "publickey",
        **({"KexAlgorithms": key_exchange} if key_exchange else {}),
        "ServerAliveInterval": "30",
        "ServerAliveCountMax": "6",
    }
    if jump:
        common["ProxyCommand"] = f"{shlex.join(jump[:-1]).replace('%', '%%')} -W %h:%p {jump[-1]}"
    everyone = " ".join([*hosts, *map(str, hosts.values())])
    return "".join(blocks) + f"Host {everyone}\n" + "".join(f"  {k} {v}\n" for k, v in common.items())


def _ssh_path(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def inventory(
    groups: Mapping[str, Mapping[str, Mapping[str, object]]], config: Path, variables: Mapping[str, object]
) -> str:
    """`groups` maps each group to its hosts' variables."""
    common = {
        "ansible_ssh_common_args": shlex.join(["-F", str(config)]),
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_pipelining": True,
        **variables,
    }
    children = {
        group: {"hosts": {name: _as_text(values) for name, values in hosts.items()}}
        for group, hosts in groups.items()
    }
    return _dump({"all": {"vars": _as_text(common), "children": children}})


def variables_file(variables: Mapping[str, object]) -> str:
    """A file for the module `include_vars`."""
    return _dump(_as_text(variables))


def _dump(document: object) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 16)


class _Text(str):
    """A string that Ansible must not evaluate."""


class _Dumper(yaml.SafeDumper):
    pass


def _represent_text(dumper: _Dumper, text: _Text) -> yaml.ScalarNode:
    """Under `!unsafe` Ansible ignores the quotes, and would take "" for null and "123" for a number.

    Text of that kind cannot hold a template, so it is only quoted.
    """
    plain = dumper.DEFAULT_SCALAR_TAG
    guessed = dumper.resolve(yaml.ScalarNode, text, (True, False))
    return dumper.represent_scalar("!unsafe" if guessed == plain else plain, str(text), style='"')


_Dumper.add_representer(_Text, _represent_text)


def _as_text(value: object) -> object:
    """Mark every string as unsafe, or Ansible would evaluate any `{{ }}` in a user's text."""
    if isinstance(value, Mapping):
        return {key: _as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return value if isinstance(value, int) else _Text(value)
