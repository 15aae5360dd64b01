"""The check of `degrade --delay`. It needs a guest's own kernel, as the machine's may lack netem."""

import re
import socket
import time

from tests.support.programs import eventually

DELAY_MS = 100
TRIES = 10


def check_delay(live):
    """`live` is a running cluster of two nodes. It is Ready again afterwards.

    A busy machine only adds to a round trip, so the quickest of several tells whether there is a delay.
    """
    addresses = {node["name"]: node["address"] for node in live.status()["nodes"]}
    first, second = addresses

    def ping(node, address):
        output = live.ssh(node, f"sudo ping -q -n -c {TRIES} -i 0.3 -W 10 {address}")
        return float(re.search(r" = ([0-9.]+)/", output)[1])

    try:
        [found] = live.json("degrade", live.name, "--delay", f"{DELAY_MS}ms")
        assert (found["fault"]["degraded"], found["fault"]["delay_ms"]) == ([first, second], DELAY_MS)
        assert ping(first, addresses[second]) >= 2 * DELAY_MS
        assert ping(second, addresses[first]) >= 2 * DELAY_MS
        for address in addresses.values():
            eventually(lambda to=address: _from_host(to) < DELAY_MS, "the host sees no delay", 120)
    finally:
        live.cli("heal", live.name)
    assert live.status()["fault"] is None
    assert "netem" not in live.ssh(second, "sudo tc qdisc show")
    eventually(lambda: ping(first, addresses[second]) < DELAY_MS, "the delay has ended", 120)


def _from_host(address):
    """The milliseconds of a TCP handshake, which the guest's kernel answers as it would a ping."""
    started = time.monotonic()
    with socket.create_connection((address, 22), timeout=30):
        return (time.monotonic() - started) * 1000
