"""kind's files, as a new cluster reads them."""

import socket

import pytest
import tomlkit

from provisioner import ConfigError
from tests.support.kind_files import HEADER, kind_file, patch, registering, worker

FILE = f"""{HEADER}\
name: shop
featureGates: {{B: true, A: false}}
runtimeConfig: {{api/alpha: "false"}}
networking:
  podSubnet: 10.8.0.0/16,fd00:8::/56
  serviceSubnet: 10.9.0.0/16,fd00:9::/112
  disableDefaultCNI: true
  kubeProxyMode: nftables
  apiServerPort: 6443
kubeadmConfigPatches:
- |
  kind: KubeletConfiguration
  maxPods: 40
nodes:
- role: control-plane
  image: kindest/node:v1.34.2@sha256:0123
  extraPortMappings: [{{containerPort: 80, hostPort: 8080}}]
  extraMounts: [{{hostPath: /srv/audit.yml, containerPath: /etc/audit/rules.yml, readOnly: true}}]
  kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    clusterName: other
    apiServer:
      extraArgs: {{event-ttl: 2h, audit-policy-file: /policy/rules.yml}}
      extraVolumes: [{{name: audit, hostPath: /etc/audit, mountPath: /policy}}]
- role: worker
- role: worker
  gpus: all
- role: worker
  labels: {{tier: db}}
  kubeadmConfigPatches:
  - |
    kind: JoinConfiguration
    nodeRegistration:
      kubeletExtraArgs: {{node-labels: "disk=ssd", v: "4"}}
      taints: [{{key: db, effect: NoSchedule}}]
"""
MEANT = """\
name: shop
kubernetes: 1.34.2
control_plane:
  count: 1
  mounts: [{host: /srv/audit.yml, path: /etc/audit/rules.yml, read_only: true}]
workers:
  - count: 2
  - {name: pool2-worker, count: 1, labels: {tier: db, disk: ssd}, taints: ["db:NoSchedule"], kubelet: {v: 4}}
network: {pods: 10.8.0.0/16, services: 10.9.0.0/16, cni: none}
expose:
  api: 6443
  ports: [{host: 8080, port: 80, node: cp1, address: 0.0.0.0}]
addons:
  - preset: local-path
    optional: true
    values:
      storageClass: {name: standard}
      nodePathMap: [{node: DEFAULT_PATH_FOR_NON_LISTED_NODES, paths: [/var/local-path-provisioner]}]
      tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
kubeadm:
  ClusterConfiguration:
    apiServer:
      certSANs: [localhost]
      extraArgs:
        feature-gates: "A=false,B=true"
        runtime-config: api/alpha=false
        event-ttl: 2h
        audit-policy-file: /policy/rules.yml
      extraVolumes: [{name: audit, hostPath: /etc/audit, mountPath: /policy}]
    controllerManager: {extraArgs: {feature-gates: "A=false,B=true"}}
    scheduler: {extraArgs: {feature-gates: "A=false,B=true"}}
  KubeletConfiguration: {featureGates: {A: false, B: true}, maxPods: 40}
  KubeProxyConfiguration: {featureGates: {A: false, B: true}, mode: nftables}
"""


@pytest.fixture
def kind(file):
    """Reads a kind file with these keys as a new cluster does. The warnings must have the given parts."""

    def read(*warnings, **keys):
        spec = file.load(kind_file(**keys)).for_new()
        assert len(spec.warnings) == len(warnings), spec.warnings
        assert all(part in whole for part, whole in zip(warnings, spec.warnings, strict=True)), spec.warnings
        return spec

    return read


def mount(host, path, **keys):
    return {"hostPath": str(host), "containerPath": path, **keys}


def ports(spec):
    return [(str(p.address), p.host, p.node, p.port, p.protocol) for p in spec.expose.listed_ports]


def shapes(spec):
    return [(p.name, p.count, p.labels, list(map(str, p.taints)), p.kubelet) for p in spec.workers]


def test_the_smallest_file_is_one_node_named_kind_with_kinds_ranges(kind):
    spec = kind()
    assert (spec.name, spec.node_count, spec.schedulable, spec.expose) == ("kind", 1, True, None)
    assert (str(spec.network.pods), str(spec.network.services)) == ("10.244.0.0/16", "10.96.0.0/16")
    assert str(kind(networking={"podSubnet": "10.100.0.0/16"}).network.pods) == "10.100.0.0/16"


@pytest.mark.parametrize("line", HEADER.splitlines())
def test_either_line_of_the_header_is_enough(file, line):
    assert file.load(line) == file.load(HEADER)


def test_settings_are_carried_over(file):
    assert file.load(FILE).to_json() == file.load(MEANT).to_json()


def test_the_translation_is_a_cluster_file(file):
    spec = file.load(FILE)
    assert file.load(spec.to_yaml()) == spec


def test_each_other_setting_is_named_in_one_warning(file):
    expected = [
        "networking.podSubnet: an IPv6 range is ignored without `ipFamily: dual`",
        "ClusterConfiguration.clusterName is ignored",
        "line 30: nodes[2].gpus: has no counterpart",
    ]
    for warning, part in zip(file.load(FILE).warnings, expected, strict=True):
        assert part in warning


def test_a_misspelt_key_is_named_wherever_it_stands(kind):
    node = {
        "extraMount": "x",
        "extraMounts": [mount("/srv/a", "/a", writable=True)],
        "extraPortMappings": [{"containerPort": 80, "host": 8080}],
    }
    kind("nodes[0].extraMount: has no", "[0].writable: has no", "[0].host: has no", nodes=[node])


def test_ports_lead_to_their_own_node(kind):
    first = [
        {"containerPort": 30080, "hostPort": 8080, "listenAddress": "127.0.0.1"},
        {"containerPort": 53, "hostPort": 5353, "protocol": "udp"},
        {"containerPort": 443},
    ]
    second = [{"containerPort": 30080, "hostPort": 8081}]
    workers = [worker(), worker(labels={"a": "b"}), worker(extraPortMappings=second)]
    assert ports(kind(nodes=[{"extraPortMappings": first}, *workers])) == [
        ("127.0.0.1", 8080, None, 30080, "tcp"),
        ("0.0.0.0", 5353, "cp1", 53, "udp"),
        ("0.0.0.0", "auto", "cp1", 443, "tcp"),
        ("0.0.0.0", 8081, "worker2", 30080, "tcp"),
    ]


def test_ports_that_cannot_be_forwarded_are_named(kind):
    port = {"containerPort": 80, "hostPort": 8080}
    mappings = [
        port,
        *({**port, "listenAddress": a} for a in ("::", "fd00::1")),
        {**port, "protocol": "SCTP"},
    ]
    spec = kind(
        ":: becomes 0.0.0.0", "nothing listens", "only TCP and UDP", nodes=[{"extraPortMappings": mappings}]
    )
    assert ports(spec) == [("0.0.0.0", 8080, "cp1", 80, "tcp")]


def test_the_api_listens_where_the_file_says(kind):
    spec = kind(networking={"apiServerAddress": "192.168.1.10"})
    assert (str(spec.expose.address), spec.expose.api) == ("192.168.1.10", "auto")
    spec = kind(networking={"apiServerAddress": "0.0.0.0", "apiServerPort": 6443})
    assert ports(spec) == [("0.0.0.0", 6443, "cp1", 6443, "tcp")]
    assert spec.kubeadm["ClusterConfiguration"]["apiServer"]["certSANs"] == ["localhost", "0.0.0.0"]


def test_a_relative_mount_starts_at_the_current_folder_unless_only_the_files_has_it(
    kind, file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for path in (tmp_path / "both", file.path.parent / "both", file.path.parent / "beside"):
        path.mkdir()
    spec = kind(nodes=[{"extraMounts": [mount(name, f"/{name}/") for name in ("both", "beside", "nowhere")]}])
    assert [(each.host, each.path) for each in spec.control_plane.mounts] == [
        (str(tmp_path / "both"), "/both"),
        (str(file.path.parent / "beside"), "/beside"),
        (str(tmp_path / "nowhere"), "/nowhere"),
    ]


def test_mounts_that_a_vm_cannot_have_get_one_warning_for_each_reason(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mounts = [
        mount("/var/run/agent.sock", "/var/run/agent.sock"),
        mount("/run/agents/a", "/agents"),
        mount("listener", "/listener"),
        mount("/dev/sdz", "/dev/sdz"),
        mount("/srv/etcd", "/var/lib/etcd"),
        mount("/dev/shm/scratch", "/scratch", propagation="Bidirectional", selinuxRelabel=True),
    ]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("listener")
        spec = kind(
            "propagation: is ignored",
            "/var/run/agent.sock and 2 more are not mounted: a VM cannot use the host's sockets",
            "/dev/sdz is not mounted: a VM has its own kernel",
            "would hide the node's own /var/lib/etcd",
            nodes=[{"extraMounts": mounts}, worker(extraMounts=mounts)],
        )
    assert [each.path for each in (*spec.control_plane.mounts, *spec.workers[0].mounts)] == ["/scratch"] * 2


def test_a_flag_and_a_volume_that_need_a_lost_mount_go_with_it(kind):
    server = {
        "extraArgs": {"kms-socket": "/kms/plugin.sock", "v": "2"},
        "extraVolumes": [{"name": "kms", "hostPath": "/opt/kms", "mountPath": "/kms"}],
    }
    spec = kind(
        *("not mounted", "volume /opt/kms is ignored", "flag kms-socket is ignored"),
        nodes=[{"extraMounts": [mount("/run/kms", "/opt/kms")]}],
        kubeadmConfigPatches=[patch("Cluster", apiServer=server)],
    )
    kept = {"extraArgs": [{"name": "v", "value": "2"}], "extraVolumes": []}
    assert spec.kubeadm["ClusterConfiguration"]["apiServer"] == kept


def test_a_folder_of_patches_comes_from_a_mount(kind):
    folder, mounts = {"directory": "/tweaks"}, [mount("/srv/tweaks", "/tweaks")]
    spec = kind(
        nodes=[
            {"extraMounts": mounts, "kubeadmConfigPatches": [patch("Init", patches=folder)]},
            worker(extraMounts=mounts, kubeadmConfigPatches=[patch("Join", patches=folder)]),
            worker(),
        ]
    )
    assert spec.kubeadm == {
        "InitConfiguration": {"patches": folder},
        "JoinConfiguration": {"patches": folder},
    }
    assert [len(group.mounts) for group in (spec.control_plane, *spec.workers)] == [1, 1, 0]


def test_a_nodes_patch_follows_the_clusters(kind):
    own = registering("Join", {"max-pods": "9", "register-with-taints": "team=batch:NoSchedule"})
    spec = kind(
        kubeadmConfigPatches=[registering("Join", {"max-pods": "50", "node-labels": "pools.k8s.io/group=a"})],
        nodes=[{}, worker(), worker(kubeadmConfigPatches=[own]), worker()],
    )
    labels = {"pools.k8s.io/group": "a"}
    assert shapes(spec) == [
        ("worker", 2, labels, [], {"max-pods": "50"}),
        ("pool2-worker", 1, labels, ["team=batch:NoSchedule"], {"max-pods": "9"}),
    ]
    assert (spec.kubeadm, spec.control_plane.kubelet) == ({}, {})


def test_workers_that_set_adds_get_the_clusters_patches(file):
    content = kind_file(kubeadmConfigPatches=[registering("Join", {"max-pods": "50"})])
    assert shapes(file.load(content, overrides=["workers.count=2"])) == [
        ("worker", 2, {}, [], {"max-pods": "50"})
    ]


@pytest.mark.parametrize(
    ("listed", "schedulable", "further"),
    [
        (None, False, []),
        ([], True, []),
        ([{"key": "edge", "effect": "NoExecute"}], True, ["edge:NoExecute"]),
        ([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}], False, []),
    ],
)
def test_the_control_planes_taints_replace_kubeadms(kind, listed, schedulable, further):
    patches = [patch("Init", nodeRegistration={"taints": listed})]
    spec = kind(nodes=[{"kubeadmConfigPatches": patches}, worker()])
    assert (spec.schedulable, list(map(str, spec.control_plane.taints))) == (schedulable, further)


def test_what_only_the_first_of_three_control_plane_nodes_has_stays_with_it(kind):
    first = {"kubeadmConfigPatches": [registering("Init", {"node-labels": "ingress-ready=true", "v": "3"})]}
    spec = kind(nodes=[first, {}, {}])
    assert (spec.control_plane.labels, spec.control_plane.kubelet) == ({}, {})
    assert spec.kubeadm["InitConfiguration"]["nodeRegistration"]["kubeletExtraArgs"] == [
        {"name": "v", "value": "3"},
        {"name": "node-labels", "value": "ingress-ready=true"},
    ]


def test_other_differences_between_control_plane_nodes_are_named(kind):
    spec = kind("all get the same labels", nodes=[{}, {"labels": {"rack": "2"}}, {}])
    assert spec.control_plane.labels == {"rack": "2"}


def test_patches_without_effect_are_named(kind):
    odd = [patch("Kubelet", maxPods=9), patch("Join", skipPhases=["preflight"])]
    spec = kind(
        "the first control-plane node does not join",
        "does not read its KubeletConfiguration",
        "the kubelet's flag node-ip is ignored",
        "can differ by node (ignored: skipPhases)",
        nodes=[
            {"kubeadmConfigPatches": [registering("Join", {"v": "1"})]},
            worker(kubeadmConfigPatches=odd),
            worker(kubeadmConfigPatches=[registering("Join", {"node-ip": "10.0.0.1"})]),
        ],
    )
    assert (spec.kubeadm, shapes(spec)) == ({}, [("worker", 2, {}, [], {})])


def test_a_patched_range_wins(kind):
    ranges = patch("Cluster", networking={"serviceSubnet": "10.20.0.0/20", "dnsDomain": "shop.local"})
    spec = kind(networking={"serviceSubnet": "10.9.0.0/16"}, kubeadmConfigPatches=[ranges])
    assert str(spec.network.services) == "10.20.0.0/20"
    assert spec.kubeadm == {"ClusterConfiguration": {"networking": {"dnsDomain": "shop.local"}}}


def test_one_patch_may_hold_several_documents(kind):
    both = f"---\n{patch('Kubelet', maxPods=9)}---\n# the proxy\n{patch('KubeProxy', mode='ipvs')}"
    expected = {"KubeletConfiguration": {"maxPods": 9}, "KubeProxyConfiguration": {"mode": "ipvs"}}
    assert kind(kubeadmConfigPatches=[both]).kubeadm == expected


def test_json_patches_that_add_or_replace_are_applied(kind):
    operations = """
    - {op: add, path: /apiServer/certSANs/-, value: second.test}
    - {op: replace, path: /networking/podSubnet, value: 10.30.0.0/16}
    - {op: remove, path: /scheduler}
    """
    spec = kind(
        "remove /scheduler is ignored",
        kubeadmConfigPatches=[patch("Cluster", apiServer={"certSANs": ["first.test"]})],
        kubeadmConfigPatchesJSON6902=[
            {"version": "v1beta4", "kind": "ClusterConfiguration", "patch": operations}
        ],
    )
    assert spec.kubeadm["ClusterConfiguration"]["apiServer"] == {"certSANs": ["first.test", "second.test"]}
    assert str(spec.network.pods) == "10.30.0.0/16"


@pytest.mark.parametrize(
    "keys",
    [
        {"networking": {"kubeProxyMode": "none"}},
        {"kubeadmConfigPatches": [patch("Init", skipPhases=["addon/kube-proxy"])]},
    ],
)
def test_kube_proxy_can_be_left_out(kind, keys):
    assert kind(**keys).kubeadm["ClusterConfiguration"] == {"proxy": {"disabled": True}}


def test_containerds_patches_are_merged_for_every_node(kind):
    cri = '[plugins."io.containerd.grpc.v1.cri"]\n'
    patches = [f"{cri}enable_cdi = false\nmax_concurrent_downloads = 9", f"{cri}enable_cdi = true"]
    spec = kind(containerdConfigPatches=patches, nodes=[{}, worker()])
    assert spec.workers[0].containerd == spec.control_plane.containerd
    assert tomlkit.parse(spec.control_plane.containerd)["plugins"] == {
        "io.containerd.cri.v1.runtime": {"enable_cdi": True},
        "io.containerd.cri.v1.images": {"max_concurrent_downloads": 9},
    }


def test_of_patches_for_two_versions_of_containerd_the_newer_counts(kind):
    patches = ["version = 3\noom_score = 3", "version = 2\noom_score = 2"]
    assert kind(containerdConfigPatches=patches).control_plane.containerd == "oom_score = 3\n"
    assert kind(containerdConfigPatches=patches[1:]).control_plane.containerd == "oom_score = 2\n"


def test_containerds_mirrors_become_registry_mirrors(kind):
    toml = """
    [plugins."io.containerd.grpc.v1.cri".registry]
    config_path = "/etc/containerd/certs.d"
    mirrors."docker.io".endpoint = ["cache.example.com", "https://registry-1.docker.io"]
    mirrors."localhost:5001".endpoint = ["http://local-registry:5000", "http://other:5000"]
    mirrors."*".endpoint = ["https://cache.example.com"]
    configs."cache.example.com".tls.insecure_skip_verify = true
    """
    spec = kind(
        *("only its first endpoint", "only Docker may know", "the mirror of * is ignored", "trusted_cas"),
        containerdConfigPatches=[toml],
    )
    assert {name: mirror.url for name, mirror in spec.registry_mirrors.items()} == {
        "docker.io": "https://cache.example.com",
        "localhost:5001": "http://local-registry:5000",
    }
    assert spec.control_plane.containerd == ""


@pytest.mark.parametrize(
    ("images", "version", "warnings"),
    [
        (["kindest/node:v1.33.4"] * 2, "1.33.4", []),
        (["kindest/node:v1.30.4"] * 2, "1.31", ["1.30.4 is too old, so it becomes 1.31"]),
        (
            ["own/node:v1.33.4", "kindest/node:v1.32.0"],
            "1.33.4",
            ["only its Kubernetes", "1.32.0 is ignored"],
        ),
        (["own/node:latest"] * 2, "stable", ["names no Kubernetes release"]),
    ],
)
def test_the_first_image_gives_the_version(kind, images, version, warnings):
    assert kind(*warnings, nodes=[{"image": images[0]}, worker(image=images[1])]).kubernetes == version


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "nodes: [{role: master}]", "line 3: nodes[0].role"),
        (HEADER + "nodes: [{role: worker}]", "no node with role: control-plane"),
        (HEADER + "nodes: [worker]", "must be a mapping"),
        (HEADER + "nodes: [{}, {role: worker, labels: {a: b c}}]", 'line 3: nodes[1].labels.a: "b c"'),
        (HEADER + "kubeadmConfigPatches: ['a: [']", "line 3: kubeadmConfigPatches[0]"),
        (HEADER.replace("alpha4", "alpha3"), "must be kind.x-k8s.io/v1alpha4"),
        ("apiVersion: v1\nkind: Pod\n", "must be Cluster"),
    ],
)
def test_faults_name_the_files_own_keys_and_lines(file, content, message):
    assert message in file.refusal(content)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("nodes: [{extraPortMappings: [{hostPort: 80}]}]", "extraPortMappings[0]: needs a containerPort"),
        ("nodes: [{extraPortMappings: [{containerPort: 1, hostPort: 99999}]}]", "[0].hostPort"),
        ("nodes: [{extraPortMappings: [{containerPort: 1, listenAddress: me}]}]", "must be an IP address"),
        (
            "nodes: [{extraPortMappings: [&a {containerPort: 1, hostPort: 9}, {<<: *a, containerPort: 2}]}]",
            'extraPortMappings[1].hostPort: "9": repeats a tcp port',
        ),
        ("nodes: [{extraMounts: [{hostPath: /a}]}]", "needs both hostPath and containerPath"),
        ("nodes: [{extraMounts: [{hostPath: /a, containerPath: a}]}]", "must be an absolute path"),
        ("nodes: [{extraMounts: [&a {hostPath: /a, containerPath: /a}, *a]}]", "an earlier mount"),
        ("containerdConfigPatches: ['[plugins']", "is not valid TOML"),
    ],
)
def test_faults_that_the_first_release_overlooked_stop_a_new_cluster(file, lines, message):
    spec = file.load(HEADER + lines)
    assert message in spec.warnings[-1]
    with pytest.raises(ConfigError, match="line 3") as caught:
        spec.for_new()
    assert message in str(caught.value)
