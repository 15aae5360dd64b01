import subprocess
from ipaddress import IPv4Address

from provisioner.host import facts
from provisioner.host.servers import Servers
from tests.support.plans import spec

OUTPUTS = {
    "/etc/resolv.conf": "# nameserver 10.9.9.9\nnameserver 127.0.0.53\n",
    "/run/systemd/resolve/resolv.conf": "nameserver 10.96.0.2\nnameserver fd00::1\nsearch corp.test\n",
    "proxy.corp.test": "10.1.0.1  STREAM proxy.corp.test\n10.1.0.1  DGRAM\n10.1.0.2  STREAM\n",
}


def test_each_server_is_found_and_each_name_is_looked_up_once():
    asked = []

    def run(*command):
        asked.append(command[-1])
        if command[-1] not in OUTPUTS:
            raise subprocess.CalledProcessError(2, command)
        return OUTPUTS[command[-1]]

    cluster = spec(
        registry_mirrors={"docker.io": "https://10.2.0.1:5000", "quay.io": "https://unknown.test"},
        proxy={"http": "http://ana:secret@proxy.corp.test:3128", "https": "http://proxy.corp.test:3128"},
    )
    servers = Servers(run)
    for _ in range(2):
        assert servers.of(cluster, "http://10.3.0.1/upstream") == {
            IPv4Address("10.96.0.2"): "the host's name server",
            IPv4Address("10.3.0.1"): "the mirror",
            IPv4Address("10.2.0.1"): "the mirror for docker.io",
            IPv4Address("10.1.0.1"): "the proxy",
            IPv4Address("10.1.0.2"): "the proxy",
        }
    assert sorted(asked) == sorted([*OUTPUTS, "unknown.test"])


def test_the_real_resolver_is_understood():
    """The C library reads 10.1 as 10.0.0.1, so this asks no server."""
    assert Servers(facts.run).of(spec(), "http://10.1/")[IPv4Address("10.0.0.1")] == "the mirror"
