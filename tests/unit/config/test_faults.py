"""What is refused, and how the refusal reads."""

from ipaddress import IPv4Network

import pytest

from provisioner.plan.network.addresses import Addresses


def test_all_faults_come_together_in_the_order_of_their_lines(file):
    message = file.refusal(
        """\
        name: my_lab
        control_plane:
          memory: 2048
        workers:
          - name: web
            cpu: 4
            count: 1
            count: 2
        network:
          extra_sans: [a b, c d]
          pods: 10.96.0.0/16
        """
    )
    expected = [
        "7 faults:",
        'line 1: name: "my_lab": is part of a DNS name',
        'line 3: control_plane.memory: "2048": a bare number is GiB',
        "line 6: workers[0].cpu: unknown key; did you mean cpus?",
        "line 8: workers[0].count: repeats the key on line 7",
        'line 10: network.extra_sans[0]: "a b"',
        'line 10: network.extra_sans[1]: "c d"',
        'line 11: network.pods: "10.96.0.0/16": overlaps network.services (10.96.0.0/12)',
    ]
    for line, part in zip(message.splitlines(), expected, strict=True):
        assert part in line


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("name: my.lab", "write my-lab"),
        (f"name: {'a' * 41}", "the limit is 40"),
        ("version: 1.34", "goes under kubernetes"),
        ("kubernetes: 1.30", '"1.30": is too old, as it is before 1.31'),
        ("kubernetes: latest", "must be stable"),
        ("os: debian-12", "did you mean debian-13?"),
        ("os: {image: 'https://example.com/a.qcow2', like: rocky-9}", "os.sha256: is required"),
        ("os: {image: a.qcow2}", "os.like: is required"),
        ("os: {image: 'ftp://example.com/a', like: rocky-9}", "http or https"),
        ("domain: a..b", "must be a DNS name"),
        (f"domain: {'.'.join(['a' * 60] * 4)}", "to fit in DNS"),
        ("memory: 4G", "indent it under its section"),
        ("masters: 1", "did you mean control_plane?"),
        ("control_plane: 0", "from 1 to 9"),
        ("control_plane: three", "whole number"),
        ("control_plane: {count: 1, memory: 1700MiB}", "at least 1792MiB: kubeadm needs 1700 MB"),
        ("workers: {memory: 2048}", "write 2048MiB"),
        ("workers: {memory: 2147483648}", "write 2GiB"),
        ("workers: {memory: '1,5G'}", "must be a size"),
        ("workers: {disk: 9G}", "at least 10GiB"),
        ("workers: -1", "from 0 to 250"),
        ("workers: 1.5", "whole number"),
        ("workers: yes", "whole number"),
        ("workers: 190", "191 nodes: a /24 holds 190; use a /23"),
        ("workers: 250", "the limit is 250"),
        ("workers: [{count: 1}, {count: 1}]", "two pools are named worker"),
        ("workers: [{name: a, count: 11}, {name: a1, count: 1}]", "both have a node a11"),
        ("workers: {name: cp}", "is reserved"),
        ("workers: {name: lb1}", "is reserved"),
        (f"workers: {{name: {'a' * 19}, count: 10}}", "over 20 characters"),
        ("workers: {labels: {a b: c}}", "the key must be"),
        ("workers: {labels: {A.com/b: c}}", "in lower case"),
        ("workers: {labels: {a: '{{ 7*7 }}'}}", "the value must be"),
        ("workers: {taints: [a=b]}", "key=value:Effect"),
        ("workers: {taints: ['a:NoSchedul']}", "did you mean NoSchedule?"),
        ("workers: {taints: ['a=1:NoExecute', 'a=2:NoExecute']}", "repeats a taint"),
        ("workers: 4\nnetwork: {pods: 10.244.0.0/22}", "5 nodes: a /22 holds 4; use a /21"),
        ("workers: 15\nnetwork: {cidr: 192.168.9.0/27}", "16 nodes: a /27 holds 15; use a /26"),
        ("network: {cidr: 192.168.9.0/28}", "/16 to /27"),
        ("network: {cidr: 192.168.9.1/24}", "write 192.168.9.0/24"),
        ("network: {cidr: 10.244.3.0/24}", 'network.cidr: "10.244.3.0/24": overlaps network.pods'),
        ("network: {cidr: 127.0.9.0/24}", "loopback"),
        ("network: {pods: 'fd00::/48'}", "IPv4"),
        ("network: {services: 10.0.0.0/11}", "/12 to /28"),
        ("network: 192.168.9.0/24", "must be a mapping"),
        ("ssh: {user: daemon}", "system account"),
        ("ssh: {user: systemd-network}", "system account"),
        ("ssh: {user: 'a b'}", "Unix user name"),
        ("autostart: maybe", "true or false"),
        ("ttl: 8", "with a unit"),
        ('tags: ["a\\0"]', "no control character"),
    ],
)
def test_a_fault_is_reported_once_with_its_rule(file, lines, message):
    refusal = file.refusal_of(lines)
    assert message in refusal
    assert "faults:" not in refusal


@pytest.mark.parametrize(
    ("lines", "rule"),
    [
        ("etcd: 10", "at most 9"),
        ("load_balancer: 3", "0, 1 or 2"),
        ("zones: [a, A]", "repeats a zone's name"),
        ("zones: [rack 1]", "letters, digits"),
        ("zones: [a]\nworkers: {labels: {topology.kubernetes.io/zone: b}}", "is set by zones"),
    ],
)
def test_a_faulty_topology_is_refused(file, lines, rule):
    assert rule in file.refusal_of(lines)


def test_zones_are_names_however_they_are_written(file):
    spec = file.load("name: a\nzones: [1, no, {name: Rack-3}]")
    assert spec.to_json()["zones"] == ["1", "no", "Rack-3"]
    assert file.load(spec.to_yaml()) == file.load("name: a\nzones: 1, no, Rack-3") == spec


@pytest.mark.parametrize(
    ("cidr", "pods", "slots"), [(24, 16, 190), (27, 16, 15), (16, 8, 250), (24, 20, 16), (24, 24, 1)]
)
def test_slots_are_bounded_by_both_ranges(cidr, pods, slots):
    assert Addresses(IPv4Network(f"192.168.0.0/{cidr}")).slots(IPv4Network(f"10.0.0.0/{pods}")) == slots
