"""The model, as a program sees it."""

import pickle
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from provisioner.config import ClusterSpec, Taint, WorkerPool, parse_duration
from provisioner.errors import ConfigError

GIB = 2**30
KEY = Ed25519PrivateKey.generate()
PUBLIC = KEY.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
PRIVATE = KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
)


def spec_with(**keys):
    return ClusterSpec(**{"name": "test1", "control_plane": {"count": 1}, **keys})


def test_json_has_every_key_with_its_default():
    sizes = {"cpus": 2, "memory": "2GiB", "disk": "20GiB"}
    own = {"labels": {}, "taints": [], "mounts": [], "kubelet": {}, "containerd": ""}
    own |= {"firmware": "bios", "tpm": False, "devices": []}
    assert spec_with().to_json() == {
        "version": 1,
        "name": "test1",
        "tags": [],
        "domain": "k8s.internal",
        "kubernetes": "stable",
        "os": "debian-13",
        "control_plane": {"count": 1, **sizes, "schedulable": "auto", **own},
        "workers": [{"name": "worker", "count": 0, **sizes, **own, "extra_disks": []}],
        "etcd": {"count": 0},
        "load_balancer": {"count": 0},
        "zones": [],
        "network": {
            "cidr": "auto",
            "pods": "10.244.0.0/16",
            "services": "10.96.0.0/12",
            "cni": "builtin",
            "extra_sans": [],
            "host_dns": "auto",
            "bridge": None,
            "ip_family": "ipv4",
            "cidr6": "auto",
            "pods6": "auto",
            "services6": "auto",
        },
        "ssh": {"user": "kube", "authorized_keys": []},
        "kubeadm": {},
        "registry_mirrors": {},
        "proxy": {},
        "trusted_cas": [],
        "addons": [],
        "hooks": {},
        "expose": None,
        "autostart": False,
        "ttl": None,
    }


def test_sizes_are_bytes_in_python_and_the_largest_whole_unit_in_json():
    spec = spec_with(workers=WorkerPool(count=1, memory="1.5G", disk=1024 * GIB, extra_disks=[5]))
    assert (spec.workers[0].memory, spec.workers[0].extra_disks) == (1536 * 2**20, (5 * GIB,))
    pool = spec.to_json()["workers"][0]
    assert (pool["memory"], pool["disk"], pool["extra_disks"]) == ("1536MiB", "1TiB", ["5GiB"])


@pytest.mark.parametrize(
    "build",
    [
        lambda: ClusterSpec(),
        lambda: spec_with(workers=True),
        lambda: spec_with(kubernetes=1.40),
        lambda: spec_with(workers={"memory": GIB + 1}),
        lambda: WorkerPool(count=-1),
        lambda: Taint(key="a"),
        lambda: ClusterSpec.model_validate({"name": "a b"}),
        lambda: ClusterSpec.model_validate([]),
    ],
)
def test_a_bad_value_raises_config_error(build):
    with pytest.raises(ConfigError) as caught:
        build()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_omitted_and_empty_keys_are_not_in_the_fields_set(file):
    spec = file.load_with("os:\nkubernetes: stable\nnetwork: {cni: none}")
    assert spec.model_fields_set == {"name", "control_plane", "kubernetes", "network"}
    assert spec.network.model_fields_set == {"cni"}


def test_the_control_plane_is_schedulable_where_there_is_no_worker():
    assert spec_with().schedulable
    assert not spec_with(workers=1).schedulable
    assert spec_with(workers=1, control_plane={"count": 1, "schedulable": "yes"}).schedulable


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"control_plane": {"count": 1, "cpus": 1}}, "1 CPU"),
        ({"control_plane": {"count": 1, "schedulable": False}}, "pods cannot run"),
        ({"domain": "lab.local"}, "multicast DNS"),
        ({"workers": {"name": "gpu"}}, "has no count"),
        ({"network": {"cidr": "172.32.0.0/24"}}, "public addresses"),
    ],
)
def test_a_doubtful_choice_gets_a_warning(keys, warning):
    (found,) = spec_with(**keys).warnings
    assert warning in found


def test_warnings_survive_a_copy_and_do_not_count_in_equality():
    spec = spec_with().with_warnings(["note"])
    assert spec.model_copy(update={"name": "other"}).warnings == ("note",)
    assert {spec, spec_with()} == {spec}
    assert pickle.loads(pickle.dumps(spec)) == spec


@pytest.mark.parametrize("user", ["root", "admin", "ubuntu", "first.last", "_svc"])
def test_any_login_account_is_accepted(user):
    assert spec_with(ssh={"user": user}).ssh.user == user


def test_paths_start_at_the_file(file):
    line = f"{PUBLIC.decode()} me@example.com"
    file.path.with_name("team.pub").write_bytes(f"# team\r\n{line}\r\n".encode())
    spec = file.load_with("ssh: {authorized_keys: [team.pub]}\nos: {image: own.qcow2, like: Rocky-9}")
    assert spec.ssh.authorized_keys == (line,)
    assert (spec.os.image, spec.os.like) == (str(file.path.resolve().with_name("own.qcow2")), "rocky-9")


def test_a_private_key_is_refused_without_being_shown(tmp_path):
    (tmp_path / "id").write_bytes(PRIVATE)
    for entry in (tmp_path / "id", PRIVATE.decode()):
        with pytest.raises(ConfigError, match="is a private key") as caught:
            spec_with(ssh={"authorized_keys": [entry]})
        assert PRIVATE.decode().splitlines()[1][:20] not in str(caught.value)


@pytest.mark.parametrize(
    "entry",
    [PUBLIC.decode()[:-8], f"{PUBLIC.decode()}\nreboot", "absent.pub"],
    ids=["cut short", "two lines", "absent"],
)
def test_a_broken_public_key_is_refused(entry):
    with pytest.raises(ConfigError, match="public key"):
        spec_with(ssh={"authorized_keys": entry})


@pytest.mark.parametrize(
    ("typed", "seconds"), [("90s", 90), ("10m", 600), ("2d", 172800), ("1h30m", 5400), ("1.5 Hours", 5400)]
)
def test_durations(typed, seconds):
    assert parse_duration(typed) == timedelta(seconds=seconds)


@pytest.mark.parametrize("typed", ["", "90", "0s", "-1h", "1h30", "5ms", "1month", "9999999999999d"])
def test_a_bad_duration_raises_config_error(typed):
    with pytest.raises(ConfigError):
        parse_duration(typed)
