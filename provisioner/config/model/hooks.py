"""The `hooks:` key."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from provisioner.config.model import fields
from provisioner.config.model.section import Sparse, setting
from provisioner.config.values.scalars import each, local_path, missing_file
from provisioner.config.yaml.faults import Fault
from provisioner.config.yaml.tree import Text

_COPY = re.compile(r"/(hooks/[0-9a-f]{16}/[^/]+)$")


def copy_within(folder: Path, playbook: str) -> Path | None:
    """If `playbook` is a copy of a hook in some cluster folder, return the same copy's path in `folder`.

    A stored spec names the copies by absolute paths, which go stale when the folder is moved.
    """
    return folder / found[1] if (found := _COPY.search(playbook)) else None


def _playbook(value: object) -> str:
    path = local_path(value)
    moved = copy_within(value.folder, str(path)) if isinstance(value, Text) else None
    return str(moved.resolve() if moved and not missing_file(moved) else path)


Playbooks = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: each(value, _playbook)),
    fields.list_of({"type": "string"}),
]


class Hooks(Sparse):
    """Playbooks of your own."""

    example = "after_deploy: site.yml"

    before_kubeadm: Playbooks = setting([], "Run on each new node, before it joins.")
    after_deploy: Playbooks = setting([], "Run once the cluster is Ready, and again when nodes are added.")

    def faults(self) -> Iterator[Fault]:
        for stage, paths in vars(self).items():
            for index, path in enumerate(paths):
                if rule := missing_file(Path(path)):
                    yield Fault((stage, index), rule)
