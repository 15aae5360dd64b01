"""Split DNS: make the host's resolver ask a cluster's gateway for that cluster's names.

This package imports only the standard library, `provisioner.errors` and `provisioner.waiting`, so that it
can be tested in a bare guest that stands in for a host.
"""

from provisioner.host.dns.networkmanager import folder_files
from provisioner.host.dns.routing import DnsOutcome, detect, install, installed, remove
from provisioner.host.dns.zone import DnsZone

__all__ = ["DnsOutcome", "DnsZone", "detect", "folder_files", "install", "installed", "remove"]
