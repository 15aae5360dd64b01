"""Nothing but a recipe, which tells when a running libvirtd has outdated settings or mounts."""

from ..layout import FILES, SOURCE

INPUTS = (SOURCE / "namespaces.py", FILES / "libvirtd.conf", FILES / "qemu.conf")


def build(out, work):
    """The daemon reads the inputs when it is next started."""
