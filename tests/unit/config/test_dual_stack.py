"""The keys for dual stack, in the cluster file and in kind's."""

import pytest

from provisioner import ClusterSpec, ConfigError
from tests.support.kind_files import kind_file, patch

BRIDGE = "{name: br0, cidr: 10.5.0.0/24, gateway: 10.5.0.1, range: 10.5.0.100-10.5.0.139}"


def ranges(spec):
    return {key: str(value) for key, value in spec.network.ranges6.items()}


def test_ranges_are_read_however_they_are_typed(file):
    spec = file.load_with("network:\n  ip_family: Dual\n  cidr6: FD00:0001:0::/64\n  pods6: AUTO")
    assert (spec.network.ip_family, ranges(spec)) == ("dual", {"cidr6": "fd00:1::/64"})
    assert file.load(spec.to_yaml()) == spec == ClusterSpec.as_deployed(spec.to_json())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("ip_family: ipv6", "IPv6 alone is not supported; write `ip_family: dual`"),
        ("ip_family: IPv6", "write `ip_family: dual`"),
        ("ip_family: both", "must be one of ipv4, dual"),
        ("cidr6: 'fd00::/64'", "needs `ip_family: dual` beside it"),
        ("pods: '10.8.0.0/16,fd00::/56'", "IPv6 ranges go in network.cidr6, pods6 and services6"),
        ("ip_family: dual, cidr6: 10.0.0.0/24", "must be auto or one IPv6 range"),
        ("ip_family: dual, cidr6: 'fd00::/48'", "must have the prefix /64"),
        ("ip_family: dual, cidr6: 'fd00::1/64'", "write fd00::/64"),
        ("ip_family: dual, cidr6: 'fe80::/64'", "must be a unique local or a global range"),
        ("ip_family: dual, cidr6: 'fd00::%eth0/64'", "must be a unique local or a global range"),
        ("ip_family: dual, pods6: 'fd00::/64'", "a prefix from /48 to /56"),
        ("ip_family: dual, services6: 'fd00::/64'", "a prefix from /108 to /124"),
        ("ip_family: dual, cidr6: 'fd00::/64', pods6: 'fd00::/56'", "overlaps network.cidr6"),
        (f"ip_family: dual, bridge: {BRIDGE}", "dual needs a network of the cluster's own"),
    ],
)
def test_a_fault_is_named_once_with_its_line(file, keys, words):
    refusal = file.refusal_of(f"network: {{{keys}}}")
    assert (words in refusal, refusal.count("line 3")) == (True, 1), refusal


def test_a_mask_size_without_a_family_is_refused(file):
    flags = "kubeadm: {ClusterConfiguration: {controllerManager: {extraArgs: {node-cidr-mask-size: 25}}}}"
    assert "write node-cidr-mask-size-ipv4" in file.refusal_of(f"network: {{ip_family: dual}}\n{flags}")


def test_public_addresses_get_a_warning(file):
    [warning] = file.load_with("network: {ip_family: dual, pods6: '2a00:1::/56'}").warnings
    assert "network.pods6: 2a00:1::/56 holds public addresses" in warning


def test_kinds_dual_has_kinds_ranges(file):
    spec = file.load(kind_file(networking={"ipFamily": "dual"})).for_new()
    assert (spec.network.ip_family, spec.warnings) == ("dual", ())
    assert ranges(spec) == {"pods6": "fd00:10:244::/56", "services6": "fd00:10:96::/112"}


def test_kinds_lists_of_ranges_are_split_by_family(file):
    networking = {"ipFamily": "dual", "podSubnet": "fd00:8::/48, 10.8.0.0/16"}
    patches = [patch("Cluster", networking={"serviceSubnet": "10.9.0.0/16,fd00:9::/108"})]
    spec = file.load(kind_file(networking=networking, kubeadmConfigPatches=patches)).for_new()
    assert (str(spec.network.pods), str(spec.network.services)) == ("10.8.0.0/16", "10.9.0.0/16")
    assert ranges(spec) == {"pods6": "fd00:8::/48", "services6": "fd00:9::/108"}
    assert ["IPv4 is the cluster's first family" in warning for warning in spec.warnings] == [True]


def test_kinds_ipv6_alone_is_refused_with_the_line_to_write(file):
    with pytest.raises(ConfigError, match="IPv6 alone is not supported; write `ipFamily: dual`"):
        file.load(kind_file(networking={"ipFamily": "ipv6"})).for_new()


@pytest.mark.parametrize(
    "networking",
    [{"ipFamily": "dual"}, {"ipFamily": "ipv6"}, {"ipFamily": "dual", "podSubnet": "fd00:8::/64"}],
)
def test_a_cluster_that_has_ipv4_alone_goes_on_as_it_is(file, networking):
    stored = ClusterSpec.as_deployed(file.load(kind_file()).to_json(secrets=True))
    kept = file.load(kind_file(networking=networking)).for_deployed(stored, 2)
    assert (kept.to_json(), kept.translation) == (stored.to_json(), 2)
    assert "was deployed with IPv4 alone, and keeps that" in kept.warnings[0]


def test_a_dual_stack_cluster_from_a_kind_file_stays_so(file):
    spec = file.load(kind_file(networking={"ipFamily": "dual"}))
    assert spec.for_deployed(ClusterSpec.as_deployed(spec.to_json(secrets=True)), 2) == spec
