"""All that differs with the pace, and what emulation adds, where guests are ten or more times slower."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from provisioner.plan.model.records import Accel, Pace, Role, resolve_pace


@dataclass(frozen=True)
class Tuning:
    """Times are in seconds. What is None or empty stays at kubeadm's own default."""

    boot: int
    bake: int
    kubeadm: int
    ready: int
    shutdown: int
    request: int
    poll: float
    drain: int
    addon: int
    balancer_check: int
    advert: int
    max_cpus: int | None = None
    key_algorithm: str | None = None
    timer_slack: str | None = None
    time_slice_ns: int | None = None
    code_caches: Mapping[Role, int] = field(default_factory=dict)
    go_env: Mapping[str, str] = field(default_factory=dict)
    election_args: Mapping[str, str] = field(default_factory=dict)
    api_server_args: Mapping[str, str] = field(default_factory=dict)
    cpu_requests: Mapping[str, str] = field(default_factory=dict)
    watch_progress: str | None = None
    etcd_args: Mapping[str, str] = field(default_factory=dict)
    kubeadm_timeouts: Mapping[str, str] = field(default_factory=dict)
    kubelet: Mapping[str, str] = field(default_factory=dict)
    probes: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    key_exchange: str | None = None
    linger: bool = False
    boot_poll: float = 1.0
    crash_poll: float = 4.0


# An RSA key, kubeadm's default, takes a hundred times as long to make, and a node needs a dozen.
_KEY_ALGORITHM = "ECDSA-P256"

_NORMAL = Tuning(
    boot=300,
    bake=1800,
    kubeadm=600,
    ready=420,
    shutdown=180,
    request=15,
    poll=0.2,
    drain=300,
    addon=600,
    balancer_check=2,
    advert=1,
    key_algorithm=_KEY_ALGORITHM,
    boot_poll=0.1,
)

# For guests that are slow for any reason: everything is given more time, and nothing else changes.
_SLOW = Tuning(
    boot=600,
    bake=3600,
    kubeadm=1200,
    ready=900,
    shutdown=300,
    request=60,
    poll=2.0,
    crash_poll=16,
    drain=600,
    addon=1200,
    balancer_check=10,
    advert=3,
    key_algorithm=_KEY_ALGORITHM,
    election_args={
        "leader-elect-lease-duration": "120s",
        "leader-elect-renew-deadline": "100s",
        "leader-elect-retry-period": "10s",
    },
    api_server_args={"etcd-healthcheck-timeout": "20s", "etcd-readycheck-timeout": "20s"},
    etcd_args={"heartbeat-interval": "1000", "election-timeout": "10000"},
    kubeadm_timeouts={
        "controlPlaneComponentHealthCheck": "12m",
        "kubeletHealthCheck": "10m",
        "kubernetesAPICall": "5m",
        "etcdAPICall": "5m",
        "tlsBootstrap": "10m",
        "discovery": "10m",
        "upgradeManifests": "12m",
    },
    kubelet={"runtimeRequestTimeout": "10m"},
    probes={
        "startupProbe": {"periodSeconds": 10, "timeoutSeconds": 30, "failureThreshold": 90},
        "livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 60, "failureThreshold": 10},
        "readinessProbe": {"periodSeconds": 10, "timeoutSeconds": 30, "failureThreshold": 6},
    },
)

_SLOW_EMULATED = replace(
    _SLOW,
    max_cpus=1,
    # QEMU forgets where the guest's pages and code are at each switch between processes.
    timer_slack="20ms",
    time_slice_ns=20_000_000,
    # The most that QEMU allows. Each time a control plane fills the usual 1 GiB, all is translated anew.
    code_caches={Role.CONTROL_PLANE: 2 << 30},
    go_env={"GOGC": "300"},
    api_server_args={**_SLOW.api_server_args, "etcd-count-metric-poll-period": "0s"},
    # A request is also a share of a busy CPU. The sum is kubeadm's own, with the largest share for etcd.
    cpu_requests={
        "etcd": "250m",
        "kube-apiserver": "250m",
        "kube-controller-manager": "100m",
        "kube-scheduler": "50m",
    },
    # kubeadm's 5 s sends a message on each of the API server's sixty connections. This is etcd's default.
    watch_progress="10m",
    # etcd warns of every slow request, and writing those warnings slows the next.
    etcd_args={**_SLOW.etcd_args, "log-level": "error"},
    # OpenSSH's post-quantum default takes seconds on an emulated CPU.
    key_exchange="curve25519-sha256",
    # The SSH user's service manager keeps running, so that no login has to wait for it to start.
    linger=True,
)


def tuning_for(accel: Accel, pace: Pace) -> Tuning:
    if resolve_pace(accel, pace) == "normal":
        return _NORMAL
    return _SLOW_EMULATED if accel == "tcg" else _SLOW
