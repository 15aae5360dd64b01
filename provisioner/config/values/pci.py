"""Parses the addresses of PCI devices."""

from __future__ import annotations

import re

from provisioner.config.values.scalars import each, word

MAX_DEVICES = 256

_ADDRESS = re.compile(
    r"(?:pci[_@:])?(?:([0-9a-f]{1,8})[:_])?([0-9a-f]{1,2})[:_]([01]?[0-9a-f])[._]([0-7])",
)


def pci_address(value: object) -> str:
    """Parse an address as lspci, sysfs, virsh or nvidia-smi prints it, into the form 0000:01:00.0."""
    typed = word(value)
    if match := _ADDRESS.fullmatch(typed):
        return format_address(*(int(part or "0", 16) for part in match.groups()))
    if re.fullmatch(r"[0-9]+\.[0-9]+", typed):
        raise ValueError(
            "is a number, not a PCI address; other YAML readers take 01:00.0 for 60.0, so put it in quotes"
        )
    if re.fullmatch(r"[0-9a-f]{4}:[0-9a-f]{4}", typed):
        raise ValueError(f"names a vendor and a model; `lspci -D -d {typed}` prints the device's address")
    raise ValueError("must be a PCI address with its function, such as 0000:01:00.0; `lspci -D` lists them")


def format_address(domain: int, bus: int, slot: int, function: int) -> str:
    return f"{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"


def address_parts(address: str) -> dict[str, str]:
    """Split what `pci_address` returns into its `domain`, `bus`, `slot` and `function`, in hexadecimal."""
    return dict(zip(("domain", "bus", "slot", "function"), re.split(r"[:.]", address), strict=True))


def pci_addresses(value: object) -> tuple[str, ...]:
    if isinstance(value, list | tuple) and len(value) > MAX_DEVICES:
        raise ValueError(f"lists more than {MAX_DEVICES} devices")
    addresses = each(value, pci_address, commas=True)
    if len(addresses) > MAX_DEVICES:
        raise ValueError(f"lists more than {MAX_DEVICES} devices")
    if repeated := next((address for address in addresses if addresses.count(address) > 1), None):
        raise ValueError(f"lists {repeated} twice, and a device goes to one node")
    return addresses
