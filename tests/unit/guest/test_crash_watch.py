from types import SimpleNamespace

from provisioner.guest.probes import CrashWatch

LOG = "2030-01-01T00:00:00Z stderr F Error: unknown flag: --nope\n"


def verdicts(*looks):
    """Each look maps a container to the numbers of its logs."""
    answers = iter(looks)

    def ask(script, root):
        logs = next(answers).items()
        return " ".join(f"/var/log/pods/kube-system_p_1/{name}/{n}.log" for name, runs in logs for n in runs)

    watch = CrashWatch(SimpleNamespace(ask=ask, run=lambda script, root: LOG))
    return [watch.crashing() for _ in looks]


def test_three_restarts_while_watching_are_a_crash_loop():
    found = verdicts({}, {"kube-apiserver": [1, 2]}, {"kube-apiserver": [2, 3]})
    assert found == [None, None, ("kube-apiserver", "Error: unknown flag: --nope")]


def test_earlier_restarts_and_other_peoples_pods_are_not():
    assert verdicts({"etcd": [10, 7, 8, 9]}, {"etcd": [10, 11, 9], "their-addon": [40]}) == [None, None]


def test_the_count_starts_again_after_a_reset():
    assert verdicts({"etcd": [4, 5]}, {}, {"etcd": [2, 3]})[-1][0] == "etcd"
