"""A cluster must never expire sooner than was meant."""

from datetime import datetime, timedelta, timezone

import pytest

from provisioner import RefusedError
from tests.support.plans import plan


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1m", timedelta(minutes=1)),
        ("1H30M", timedelta(minutes=90)),
        ("2w", timedelta(days=14)),
        ("1 week 2 days", timedelta(days=9)),
        ("2031-01-31T18:00Z", datetime(2031, 1, 31, 18, tzinfo=timezone.utc)),
        ("2031-01-31 18:00+02:00", datetime(2031, 1, 31, 16, tzinfo=timezone.utc)),
        ("2031-01-31 18:00", datetime(2031, 1, 31, 18).astimezone()),
        ("2031-01-31", datetime(2031, 1, 31, 23, 59, 59).astimezone()),
    ],
)
def test_an_age_or_a_date_means_what_was_typed_and_survives_the_folders_copy(file, typed, meant):
    spec = file.load_with(f"ttl: {typed}")
    assert spec.ttl == meant
    assert file.load(spec.to_yaml()) == spec


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("1M", "is ambiguous, as M may be minutes or months; write 1m"),
        ("1 month", "write days or weeks"),
        ("1y", "write days or weeks"),
        ("01/02/2031", "YEAR-MONTH-DAY"),
        ("2031-02-30", "is not a date"),
    ],
)
def test_what_is_in_doubt_is_refused(file, typed, cause):
    assert cause in file.refusal_of(f"ttl: {typed}")


def test_a_date_is_the_expiry_unless_it_has_passed():
    assert plan(ttl="2031-01-31T18:00Z").record.expires == datetime(2031, 1, 31, 18, tzinfo=timezone.utc)
    with pytest.raises(RefusedError, match="has passed"):
        plan(ttl="2029-12-01")
