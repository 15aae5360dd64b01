"""Programs that users' hosts and networks have: ufw, and an HTTP proxy. They are unpacked, not installed."""

from ..debian import Suite, unpack

INPUTS = ()
# The oldest release that the lab runs on, so that its C library is new enough.
SUITE = "bookworm"


def build(out, work):
    unpack(Suite(SUITE, work).download("ufw", "tinyproxy-bin"), out / "tree")
