"""Translates kind's `Cluster` file, in the version v1alpha4.

There are two translations. `current` is for new clusters, and `first` for those that an earlier release has
deployed. Both use `common` and `patches`, so a change to those must leave the result of `first` as it is.
"""

from provisioner.config.foreign.kind.common import asks_for_ipv6, recognises
from provisioner.config.foreign.kind.current import translate
from provisioner.config.foreign.kind.first import translate as translate_as_first_released

__all__ = ["asks_for_ipv6", "recognises", "translate", "translate_as_first_released"]
