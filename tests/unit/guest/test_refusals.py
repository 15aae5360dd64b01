"""Which answers of the API server end a wait."""

import pytest

from provisioner import GuestError
from provisioner.kube.https import ApiError, DeniedError, Refusals

FORBIDDEN = DeniedError("answers 403: nodes is forbidden")


def test_a_webhooks_denial_ends_the_wait_at_once():
    with pytest.raises(GuestError, match="denied the request"):
        Refusals(60).note(DeniedError('answers 403: admission webhook "a.test" denied the request'))


def test_any_other_ends_it_only_once_it_has_stayed_the_same_for_long(monkeypatch):
    refusals, clock = Refusals(10), [0]
    monkeypatch.setattr("provisioner.kube.https.time.monotonic", lambda: clock[0])
    for error in (FORBIDDEN, FORBIDDEN, None, FORBIDDEN, ApiError("answers 503"), FORBIDDEN, FORBIDDEN):
        refusals.note(error)
        clock[0] += 15
    with pytest.raises(GuestError, match="nodes is forbidden"):
        refusals.note(FORBIDDEN)
