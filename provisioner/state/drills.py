"""`fault.json`, the record of a network fault. It exists while any node may have the fault's rules."""

from __future__ import annotations

import json
from collections.abc import Iterable

from pydantic import TypeAdapter

from provisioner.plan.model.seen import SeenCluster
from provisioner.plan.network.faults import Drill
from provisioner.state import files
from provisioner.state.folder import Folder

VERSION = 1
_DRILL = TypeAdapter(Drill)


def read(folder: Folder, nodes: Iterable[str]) -> Drill:
    """If the record cannot be understood, any of the `nodes` may have rules, which `heal` then removes."""
    try:
        document = json.loads(folder.network_fault.read_bytes())
        if isinstance(document, dict) and document.get("version") == VERSION:
            return _DRILL.validate_python(document)
    except (FileNotFoundError, NotADirectoryError):
        return Drill()
    except (OSError, ValueError):
        pass
    return Drill(pending=tuple(nodes))


def of(cluster: SeenCluster) -> Drill:
    return read(Folder(cluster.record.folder), (node.record.name for node in cluster.nodes))


def store(folder: Folder, drill: Drill) -> None:
    if drill:
        document = {"version": VERSION, **_DRILL.dump_python(drill, mode="json")}
        files.write(folder.network_fault, json.dumps(document, indent=2) + "\n")
    else:
        folder.network_fault.unlink(missing_ok=True)
