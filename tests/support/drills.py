"""The check of `degrade --delay`. It needs a guest's own kernel, as the machine's may lack netem."""

import re

from tests.support.programs import eventually, run

DELAY_MS = 100
PING = "ping -q -n -c 10 -i 0.3 -W 10"


def check_delay(live, figure):
    """`live` is a running cluster of two nodes. It is Ready again afterwards.

    A busy machine only adds to a round trip, so the quickest of several tells whether there is a delay.
    """
    addresses = {node["name"]: node["address"] for node in live.status()["nodes"]}
    first, second = addresses

    def ping(node, address):
        output = live.ssh(node, f"sudo {PING} {address}") if node else run(*PING.split(), address).stdout
        return float(re.search(r" = ([0-9.]+)/", output)[1])

    try:
        [found] = live.json("degrade", live.name, "--delay", f"{DELAY_MS}ms")
        assert (found["fault"]["degraded"], found["fault"]["delay_ms"]) == ([first, second], DELAY_MS)
        between = min(ping(first, addresses[second]), ping(second, addresses[first]))
        from_host = max(ping(None, address) for address in addresses.values())
        assert from_host < DELAY_MS < 2 * DELAY_MS <= between
        figure(f"with a delay of {DELAY_MS} ms, a ping took {between} ms, and {from_host} ms from the host")
    finally:
        live.cli("heal", live.name)
    assert live.status()["fault"] is None
    assert "netem" not in live.ssh(second, "sudo tc qdisc show")
    eventually(lambda: ping(first, addresses[second]) < DELAY_MS, "the delay has ended", 120)
