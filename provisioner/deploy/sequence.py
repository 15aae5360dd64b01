"""The phases of a deploy, in order. Each looks at what exists, and does what is missing."""

from __future__ import annotations

from collections.abc import Sequence

from provisioner.deploy.phase import Phase
from provisioner.deploy.phases import (
    addons,
    boot,
    clone,
    configure,
    control_plane,
    hooks,
    image,
    join,
    keys,
    machines,
    network,
    ready,
    resize,
    retire,
    settings,
    upgrade,
)

PHASES: Sequence[Phase] = (
    # Before an upgrade: all that can fail while the cluster is still recorded at its old version.
    image.IMAGE.also(when=lambda run: run.begins_upgrade),
    upgrade.BACKUP,
    # What the nodes need on the host.
    network.NETWORK,
    network.EXPOSE,
    retire.DISCARD,
    keys.KEYS,
    image.IMAGE,
    # What must happen to the old nodes before a new one can join.
    boot.BOOT_OLD_NODES,
    retire.RETIRE,
    keys.KEYS.again_after(retire.RETIRE),
    settings.RECONFIGURE,
    keys.KEYS.again_after(settings.RECONFIGURE),
    upgrade.UPGRADE,
    # The new nodes.
    machines.MACHINES,
    network.HOST_DNS,
    boot.BOOT,
    join.ATTEST,
    configure.CONFIGURE,
    settings.SETTINGS,
    hooks.BEFORE_KUBEADM,
    control_plane.ETCD,
    control_plane.CONTROL_PLANE,
    join.JOIN,
    addons.POD_NETWORK,
    # What disturbs old nodes, now that their pods have somewhere to go.
    ready.READY_FOR_DRAINING,
    retire.SHRINK,
    keys.KEYS.again_after(retire.SHRINK),
    network.NETWORK.again_after(retire.SHRINK),
    configure.CONFIGURE.again_after(retire.SHRINK),
    ready.READY_FOR_DRAINING.again_after(retire.SHRINK),
    resize.RESIZE,
    # The finished cluster.
    ready.READY,
    addons.ADDONS,
    hooks.AFTER_DEPLOY,
)

# A clone's disks already hold all that kubeadm, the add-ons and the hooks did in its source.
CLONE_PHASES: Sequence[Phase] = (
    network.NETWORK,
    keys.KEYS,
    clone.COPY,
    machines.MACHINES,
    network.HOST_DNS,
    boot.BOOT,
    clone.REKEY,
    configure.CONFIGURE_CLONE,
    clone.OBJECTS,
    # Until now, the clone has had its source's bootstrap tokens.
    network.EXPOSE,
    ready.READY,
    addons.ADDONS,
    clone.FINISH,
)
