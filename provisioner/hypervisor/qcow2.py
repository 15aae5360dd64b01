"""The space that a qcow2 file's internal snapshots take, which libvirt does not tell.

The format is in QEMU's docs/interop/qcow2.rst. A snapshot, like the present disk, is a first-level table
that leads through second-level tables to clusters of data. Saved memory is data beyond the disk's end.
"""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache

# Takes an offset and a length.
Read = Callable[[int, int], bytes]
# The offset of a first-level table, and the number of its entries.
Table = tuple[int, int]

_HEADER = struct.Struct(">20xIQ4xIQ12xIQ")
_SNAPSHOT = struct.Struct(">QIHH20xI")
_OFFSET_BITS = (1 << 56) - 512


def snapshot_sizes(read: Read) -> dict[str, int]:
    """Return, by each snapshot's name, the bytes that it shares neither with the disk nor with another."""
    cluster_bits, size, entries, offset, count, first = _HEADER.unpack(read(0, _HEADER.size))
    cluster = 1 << cluster_bits
    # Just after a snapshot is made or restored, the present disk's table still leads to the memory too.
    entries = min(entries, math.ceil(size / (cluster * cluster // 8)))

    @cache
    def targets(offset: int, entries: int) -> set[int]:
        table = struct.unpack(f">{entries}Q", read(offset, entries * 8)) if entries else ()
        return {entry & _OFFSET_BITS for entry in table} - {0}

    def clusters(table: Table) -> set[int]:
        return {data for second in targets(*table) for data in targets(second, cluster // 8)}

    held = {name: clusters(table) for name, table in _snapshots(read, first, count)}
    holders = Counter(data for each in (clusters((offset, entries)), *held.values()) for data in each)
    return {name: cluster * sum(holders[data] == 1 for data in each) for name, each in held.items()}


def _snapshots(read: Read, position: int, count: int) -> Iterator[tuple[str, Table]]:
    for _ in range(count):
        offset, entries, id_size, name_size, extra_size = _SNAPSHOT.unpack(read(position, _SNAPSHOT.size))
        position += _SNAPSHOT.size + extra_size + id_size
        yield read(position, name_size).decode(errors="replace"), (offset, entries)
        position += name_size + -(position + name_size) % 8
