"""Waiting for a value, and retrying."""

import pytest

from provisioner.errors import CancelledError, DeadlineError, GuestError
from provisioner.waiting import Deadline, Pending


def answering(*answers):
    """A function that gives these answers in turn, and raises those that are errors."""
    rest = iter(answers)

    def call():
        if isinstance(answer := next(rest), Exception):
            raise answer
        return answer

    return call


@pytest.mark.parametrize("value", ["text", "", 0, None])
def test_a_wait_returns_any_value_that_is_not_pending(value):
    assert Deadline().wait_for(answering(Pending("a"), Pending("b"), value), interval=0) == value


def test_a_wait_that_times_out_says_what_is_missing():
    with pytest.raises(DeadlineError, match="timed out: the lock is taken"):
        Deadline().within(0).wait_for(lambda: Pending("the lock is taken"))


def test_a_retry_returns_the_first_result():
    assert Deadline().retry(answering(OSError(), KeyError(), 7), (OSError, KeyError), tries=3) == 7


def test_the_error_of_the_last_try_is_raised_with_no_pause_after_it():
    paused = []
    call = answering(OSError("first"), OSError("second"), 7)
    with pytest.raises(OSError, match="second"):
        Deadline().retry(call, OSError, tries=2, pause=lambda error: paused.append(str(error)) or 0)
    assert paused == ["first"]


@pytest.mark.parametrize("error", [KeyError("busy"), OSError("broken")])
def test_an_error_that_is_not_transient_is_raised_at_once(error):
    with pytest.raises(type(error)) as raised:
        Deadline().retry(answering(error, 7), OSError, when=lambda error: "busy" in str(error))
    assert raised.value is error


def test_the_deadline_cuts_a_pause_short_and_gives_the_cause():
    with pytest.raises(DeadlineError) as raised:
        Deadline().within(0.05).retry(answering(GuestError("busy", hint="wait"), 7), GuestError, pause=3600)
    assert raised.value.cause == "timed out: busy"


def test_cancelling_cuts_a_pause_short():
    deadline = Deadline()
    with pytest.raises(CancelledError):
        deadline.retry(answering(OSError(), 7), OSError, pause=lambda _: deadline.cancelled.set() or 3600)
