"""Which failures of a control-plane node's join are tried again, and in what order the steps come."""

from types import SimpleNamespace

import pytest

from provisioner import GuestError
from provisioner.cluster.remote.vms import vm_of
from provisioner.deploy.phases import join
from provisioner.waiting import Deadline
from tests.support.plans import plan

# The messages are kubeadm's and etcd's own. The phase has been called `etcd-join` since Kubernetes 1.35.
OLD = "error execution phase control-plane-join/etcd: error creating local etcd static pod manifest file: "
NEW = "error: error execution phase etcd-join: error creating local etcd static pod manifest file: "
NOT_IN_SYNC = "etcdserver: can only promote a learner member which is in sync with leader"
WARNING = (
    '{"level":"warn","logger":"etcd-client","msg":"retrying of unary invoker failed",'
    f'"error":"rpc error: code = FailedPrecondition desc = {NOT_IN_SYNC}"}}'
)
TRACE = "To see the stack trace of this error execute with --v=5 or higher"


def cause(*lines):
    return "the task “Run kubeadm” failed: " + "\n".join([*lines, TRACE])


@pytest.mark.parametrize("before", [(), (WARNING,)])
@pytest.mark.parametrize(
    "error",
    [
        OLD + NOT_IN_SYNC,
        NEW + "etcdserver: can only promote a learner member",
        NEW + "etcdserver: rpc not supported for learner",
        NEW + "the etcd member 11a159bc09cc847c is not started",
        OLD + "etcdserver: too many learner members in cluster",
        OLD + "etcdserver: unhealthy cluster",
        OLD + "etcdserver: re-configuration failed due to not enough started members",
        OLD + "timeout waiting for etcd cluster to be available",
        NEW + "context deadline exceeded",
        "error execution phase control-plane-join/mark-control-plane: etcdserver: leader changed",
        "error execution phase preflight: request canceled (Client.Timeout exceeded while awaiting headers)",
    ],
)
def test_a_failure_around_the_learner_or_a_timeout_is_transient(before, error):
    assert join.is_transient(cause(*before, error))


@pytest.mark.parametrize("before", [(), (WARNING,)])
@pytest.mark.parametrize(
    "error",
    [
        "error execution phase preflight: [preflight] Some fatal errors occurred:",
        NEW + "etcdserver: mvcc: database space exceeded",
        "error: run provisioner deploy to join this node",
    ],
)
def test_any_other_failure_is_final_whatever_etcds_client_has_warned_of(before, error):
    assert not join.is_transient(cause(*before, error))


@pytest.fixture
def steps():
    return []


@pytest.fixture
def join_failing(monkeypatch, steps):
    """Joins cp2 and worker1, with a kubeadm that fails with each of these errors in turn."""
    _, server, _, worker = map(vm_of, plan(control_plane=3, workers=1).nodes)
    run = SimpleNamespace(
        guests=SimpleNamespace(),
        session=SimpleNamespace(deadline=Deadline()),
        report=SimpleNamespace(say=lambda *_: None),
    )

    def start(*errors):
        left = list(errors)

        def kubeadm(*_):
            steps.append("kubeadm")
            raise left.pop(0)

        monkeypatch.setattr(join, "run_kubeadm", kubeadm)
        monkeypatch.setattr(join, "_undo_broken_join", lambda _, vm: steps.append(f"remove {vm.name}"))
        monkeypatch.setattr(join, "_invite", lambda _, vms: steps.extend(f"invite {vm.name}" for vm in vms))
        with pytest.raises(GuestError):
            join._round(run, [server], [worker])

    return start


def test_the_member_is_removed_before_each_further_try_and_the_tries_end(join_failing, steps):
    join_failing(*[GuestError(cause(OLD + NOT_IN_SYNC), node="cp2")] * 9)
    attempt = ["invite cp2", "invite worker1", "kubeadm"]
    assert steps == [*attempt, "remove cp2", *attempt, "remove cp2", *attempt]


def test_a_workers_failure_takes_no_member_out(join_failing, steps):
    join_failing(GuestError(cause("error: etcdserver: leader changed"), node="worker1"))
    assert steps == ["invite cp2", "invite worker1", "kubeadm"]
