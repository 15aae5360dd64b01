"""libvirt-k8s-provisioner's files."""

import pytest

from provisioner.config import cluster_name

FILE = """\
k8s:
  cluster_name: shop
  cluster_version: 1.40
  cluster_os: ubuntu
  container_runtime: crio
  master_schedulable: yes
  control_plane: {vms: 3, vcpu: 4, mem: 3, disk: 25}
  worker_nodes: {vms: 2, vcpu: 1, mem: 6, disk: 35}
  network:
    domain: shop.example
    network_cidr: 192.168.77.0/24
    pod_cidr: 10.8.0.0/16
    service_cidr: 10.9.0.0/16
    additional_san: a.example, 192.0.2.7
    cni_plugin: cilium
    existing: {role: bridge}
rook_ceph: {install_rook: true, volume_size: 15, rook_cluster_size: 2}
metallb: {install_metallb: true, l2: {iprange: 192.168.77.220-192.168.77.230}}
ingress_controller: {install_ingress_controller: true, type: contour, node_port: {http: 31080, https: 31443}}
rancher: {install_rancher: true}
"""
MEANT = """\
name: shop
kubernetes: "1.40"
os: ubuntu-24.04
domain: shop.example
control_plane: {count: 3, cpus: 4, memory: 3GiB, disk: 25GiB, schedulable: true}
workers:
  - {count: 2, cpus: 1, memory: 6GiB, disk: 35GiB}
  - {name: rook, count: 2, cpus: 1, memory: 6GiB, disk: 35GiB, extra_disks: [15GiB]}
network:
  {cidr: 192.168.77.0/24, pods: 10.8.0.0/16, services: 10.9.0.0/16, extra_sans: [a.example, 192.0.2.7],
   cni: cilium}
addons:
  - {preset: metallb, addresses: 192.168.77.220-192.168.77.230}
  - rook-ceph
  - {preset: contour, node_ports: [31080, 31443]}
"""


def test_settings_are_carried_over(file):
    assert file.load(FILE) == file.load(MEANT)
    assert cluster_name(file.write(FILE)) == "shop"


def test_each_other_setting_is_named_in_a_warning(file):
    expected = [
        "line 5: k8s.container_runtime: CRI-O (crio) becomes containerd",
        "line 20: rancher: Rancher has no preset",
        "line 16: k8s.network.existing.role: has no counterpart",
    ]
    for warning, part in zip(file.load(FILE).warnings, expected, strict=True):
        assert part in warning


def test_faults_name_the_files_own_keys_and_lines(file):
    refusal = file.refusal(FILE.replace("1.40", "1.22").replace("mem: 3", "mem: 1").replace("ubuntu", "Arch"))
    assert 'line 3: k8s.cluster_version: "1.22": is too old, as it is before 1.31' in refusal
    assert 'line 4: k8s.cluster_os: "Arch": must be one of CentOS, Ubuntu' in refusal
    assert 'line 7: k8s.control_plane.mem: "1": must be at least' in refusal


def test_overrides_use_this_tools_keys(file):
    spec = file.load(FILE.replace("1.40", "1.22"), name="b", overrides=["kubernetes=1.34"])
    assert (spec.name, spec.kubernetes) == ("b", "1.34")


# That project's first layout has no name, system or version, and keeps every switch under `k8s`.
FIRST_LAYOUT = """\
k8s:
  ephemeral_storage: 45
  container_runtime: docker
  control_plane: {vms: 2, vcpu: 1, mem: 4, additional_storage: 7}
  worker_nodes: {vms: 4, vcpu: 3, mem: 1, additional_storage: 12}
  network: {pod_cidr: 10.6.0.0/16, service_cidr: 10.7.0.0/16, cni_plugin: flannel}
  master_schedulable: false
  install_nginx: false
  install_rancher: false
"""
FIRST_LAYOUT_MEANT = """\
name: old
control_plane: {count: 2, cpus: 1, memory: 4GiB, disk: 45GiB, schedulable: false}
workers: {count: 4, cpus: 3, memory: 1GiB, disk: 45GiB, extra_disks: [12GiB]}
network: {pods: 10.6.0.0/16, services: 10.7.0.0/16, cni: flannel}
"""
# Later layouts differ in the sections that follow these lines.
SMALL = """\
k8s:
  cluster_name: small
  cluster_os: CentOS
  cluster_version: "1.32"
  control_plane: {vms: 1}
  worker_nodes: {vms: 2}
  network: {additional_san: "", cni_plugin: calico}
"""
SMALL_MEANT = """\
name: small
os: centos-stream-9
kubernetes: "1.32"
control_plane: 1
workers: 2
network: {cni: calico}
"""


def test_the_first_layout_takes_its_name_from_the_caller(file):
    assert "k8s.cluster_name: is required" in file.refusal(FIRST_LAYOUT)
    spec = file.load(FIRST_LAYOUT, name="old")
    assert spec == file.load(FIRST_LAYOUT_MEANT)
    for part in (
        "line 3: k8s.container_runtime: docker becomes containerd",
        "line 4: k8s.control_plane.additional_storage: is ignored: only workers take extra disks",
        "line 8: k8s.install_nginx: has no counterpart",
        "line 9: k8s.install_rancher: has no counterpart",
    ):
        assert any(part in warning for warning in spec.warnings), part


def test_an_empty_additional_san_adds_no_name(file):
    spec = file.load(SMALL)
    assert (spec, spec.warnings) == (file.load(SMALL_MEANT), ())


@pytest.mark.parametrize(
    ("keys", "addon"),
    [
        ("type: nginx", "nginx"),
        (
            "type: haproxy, node_port: {http: 30001, https: 30002}",
            "{preset: haproxy, node_ports: [30001, 30002]}",
        ),
    ],
)
def test_an_ingress_may_come_with_or_without_node_ports(file, keys, addon):
    spec = file.load(f"{SMALL}ingress_controller: {{install_ingress_controller: true, {keys}}}")
    assert spec == file.load(f"{SMALL_MEANT}addons: [{addon}]")


def test_rook_without_a_size_gets_three_nodes(file):
    rook = file.load(SMALL + "rook_ceph: {install_rook: true, volume_size: 22}").to_json()["workers"][1]
    assert (rook["name"], rook["count"], rook["extra_disks"]) == ("rook", 3, ["22GiB"])


@pytest.mark.parametrize(
    ("section", "warning"),
    [
        (
            "  storage: {nfs_enabled: false, nfs_fsSize: 9, nfs_export: /data}",
            "k8s.storage: NFS storage is switched off (ignored: nfs_enabled, nfs_fsSize, nfs_export)",
        ),
        (
            "rook_ceph: {install_rook: false, volume_size: 9, rook_cluster_size: 2}",
            "rook_ceph: Rook is switched off (ignored: install_rook, volume_size, rook_cluster_size)",
        ),
        (
            "rancher: {install_rancher: false, ingress_hostname: ui.example}",
            "rancher: Rancher is switched off (ignored: install_rancher, ingress_hostname)",
        ),
        (
            "metallb: {install_metallb: false, l2: {iprange: 192.0.2.220-192.0.2.230}}",
            "metallb: MetalLB is switched off (ignored: install_metallb, l2.iprange)",
        ),
    ],
)
def test_a_section_that_is_switched_off_adds_only_a_warning(file, section, warning):
    spec = file.load(SMALL + section)
    assert spec == file.load(SMALL_MEANT)
    assert [each.partition("line 8: ")[2] for each in spec.warnings] == [warning]


@pytest.mark.parametrize("version", ["1.20", "1.30"])
def test_an_old_version_is_refused_as_it_was_written(file, version):
    refusal = file.refusal(SMALL.replace("1.32", version))
    assert f'line 4: k8s.cluster_version: "{version}": is too old, as it is before 1.31' in refusal
