"""The rules for names: in DNS, in Kubernetes and in Unix."""

from __future__ import annotations

import ipaddress
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from provisioner.config.values.scalars import mapping, text, word
from provisioner.config.values.versions import EXAMPLE_MINOR, EXAMPLE_RELEASE, plain_version
from provisioner.config.yaml.faults import Faults
from provisioner.errors import ConfigError
from provisioner.secrecy import scrub_typed

MAX_CLUSTER_NAME = 40
MAX_NODE_NAME = 20
MAX_DNS_NAME = 253
ZONE_LABEL = "topology.kubernetes.io/zone"
OLDEST_MINOR = 31  # Kubernetes 1.31 is the first whose kubeadm reads the v1beta4 configuration.

_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_KUBERNETES_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_KUBERNETES_NAME_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"

# Accounts without a login that a supported cloud image, or a package on the node image, already has.
SYSTEM_USERS = frozenset(
    """
    _apt _chrony adm backup bin chrony clevis cockpit-ws cockpit-wsinstance daemon dbus dhcpcd ftp
    fwupd-refresh games gnats halt haproxy irc landscape libstoragemgmt list lp lxd mail man messagebus news
    nobody operator polkitd pollinate proxy rpc rpcuser setroubleshoot shutdown sshd sssd sync sys syslog
    tcpdump tss unbound uucp uuidd www-data
    """.split()  # noqa: SIM905
)


def dns_label(value: object, limit: int) -> str:
    name = word(value)
    if len(name) > limit:
        raise ValueError(f"has {len(name)} characters; the limit is {limit}")
    if not re.fullmatch(_LABEL, name):
        unaccented = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name)).lower()
        fit = re.sub(r"[^a-z0-9]+", "-", unaccented).strip("-")
        raise ValueError(
            "is part of a DNS name, so it takes only a-z, 0-9 and '-', with no '-' at either end"
            + (f"; write {fit}" if fit and scrub_typed(name) == name else "")
        )
    return name


def cluster_name(value: object) -> str:
    return dns_label(value, MAX_CLUSTER_NAME)


def pool_name(value: object) -> str:
    name = dns_label(value, MAX_NODE_NAME - 1)
    if re.fullmatch(r"(cp|etcd|lb)[0-9]*", name):
        raise ValueError("is reserved: cp, etcd and lb name the nodes that are not workers")
    return name


def dns_name(value: object) -> str:
    name = word(value).removesuffix(".")
    if len(name) > MAX_DNS_NAME or not re.fullmatch(rf"{_LABEL}(?:\.{_LABEL})*", name):
        raise ValueError(
            "must be a DNS name: parts of at most 63 of a-z, 0-9 and '-' (not at either end), joined by dots"
        )
    if name.rpartition(".")[2].isdigit():
        raise ValueError("must be a DNS name, whose last part cannot be a number")
    return name


def subject_alt_name(value: object) -> str:
    name = word(value)
    with suppress(ValueError):
        if "%" not in name:
            return str(ipaddress.ip_address(name))
    wildcard = "*." if name.startswith("*.") else ""
    try:
        return wildcard + dns_name(name.removeprefix(wildcard))
    except ValueError:
        raise ValueError("must be an IP address or a DNS name, with no port") from None


def tag(value: object) -> str:
    name = text(value)
    # Tags are kept in libvirt's XML, which cannot hold these characters.
    if not name.strip() or len(name) > 255 or re.search(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]", name):
        raise ValueError("must be 1 to 255 characters, with no control character")
    return name


def user_name(value: object) -> str:
    name = text(value).strip()
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]{0,31}", name):
        raise ValueError(
            "must be a Unix user name: at most 32 letters, digits, '_', '-' and '.', first a letter or '_'"
        )
    if name in SYSTEM_USERS or name.startswith("systemd-"):
        raise ValueError("is a system account on the nodes, and cannot log in; choose another, such as kube")
    return name


def kubernetes_version(value: object) -> str:
    if isinstance(value, float):
        raise ValueError(f'must be a string, such as "{EXAMPLE_MINOR}": as a float, 1.40 is 1.4')
    typed = word(value)
    if typed == "stable":
        return typed
    version = plain_version(typed)
    if not version or version.major != 1 or len(version.release) not in (2, 3) or max(version.release) > 999:
        raise ValueError(
            f'must be stable, a minor version such as "{EXAMPLE_MINOR}",'
            f" or a release such as {EXAMPLE_RELEASE}"
        )
    if version.minor < OLDEST_MINOR:
        raise ValueError(
            f'is too old, as it is before 1.{OLDEST_MINOR}; write a version such as "{EXAMPLE_MINOR}"'
        )
    return str(version)


def label_key(value: object) -> str:
    key = text(value)
    prefix, slash, name = key.rpartition("/")
    if slash and (len(prefix) > MAX_DNS_NAME or not re.fullmatch(rf"{_LABEL}(?:\.{_LABEL})*", prefix)):
        raise ValueError("the key's part before '/' must be a DNS name in lower case")
    if not re.fullmatch(_KUBERNETES_NAME, name):
        raise ValueError(f"the key must be {_KUBERNETES_NAME_RULE}, after an optional prefix and '/'")
    return key


def label_value(value: object) -> str:
    typed = "" if value is None else text(value)
    if typed and not re.fullmatch(_KUBERNETES_NAME, typed):
        raise ValueError(f"the value must be empty, or {_KUBERNETES_NAME_RULE}")
    return typed


def zone_name(value: object) -> str:
    """Parse a zone's name. It becomes the value of a node label, so it follows the rule for those."""
    typed = text(value).strip()
    if not re.fullmatch(_KUBERNETES_NAME, typed):
        raise ValueError(f"must be {_KUBERNETES_NAME_RULE}")
    return typed


def labels(value: object) -> dict[str, str]:
    faults, parsed = Faults(), {}
    for key, item in mapping(value, "tier: web").items():
        with faults.at(str(key)):
            parsed[label_key(key)] = label_value(item)
    faults.raise_any()
    return parsed


def refuse_repeated_clusters(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ConfigError(
            f"more than one cluster is named {', '.join(repeated)}", hint="give each its own name"
        )
