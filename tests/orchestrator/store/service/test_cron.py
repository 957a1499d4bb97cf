from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import InputError
from orchestrator.store.service.cron import next_tick
from tests.support.housekeeping import utc

NOW = utc("2026-06-01 12:00")


# In 2026 New York goes forward on 8 March at 07:00 UTC and back on 1 November at 06:00 UTC,
# and Berlin goes back on 25 October at 01:00 UTC.
@pytest.mark.parametrize(
    ("cron", "zone", "after", "expected"),
    [
        ("0 12 * * *", "UTC", "2026-06-01 12:00", "2026-06-02 12:00"),
        ("0 12 * * *", "UTC", "2026-06-01 11:59:59.999", "2026-06-01 12:00"),
        ("0 9 * * mon", "Asia/Kolkata", "2026-03-07 00:00", "2026-03-09 03:30"),
        ("0 0 29 2 *", "UTC", "2026-01-01 00:00", "2028-02-29 00:00"),
        ("30 2 * * *", "America/New_York", "2026-03-08 00:00", "2026-03-08 07:00"),
        ("*/10 2 * * *", "America/New_York", "2026-03-08 00:00", "2026-03-09 06:00"),
        ("30 1 * * *", "America/New_York", "2026-11-01 05:30", "2026-11-02 06:30"),
        ("30 * * * *", "America/New_York", "2026-11-01 05:30", "2026-11-01 06:30"),
    ],
)
def test_next_tick_is_read_in_the_zone_and_given_in_utc(cron, zone, after, expected):
    assert next_tick(cron, zone, utc(after)) == utc(expected)


def test_a_tick_fired_late_in_the_repeated_hour_is_not_offered_again():
    assert next_tick("30 1 * * *", "America/New_York", utc("2026-11-01 06:10")) == utc("2026-11-02 06:30")
    assert next_tick("30 2 * * *", "Europe/Berlin", utc("2026-10-25 01:10")) == utc("2026-10-26 01:30")


@pytest.mark.parametrize(
    ("cron", "said"),
    [
        ("@daily", "Fix: write '0 0 * * *'"),
        ("@reboot", "expected five fields, found 1"),
        ("", "expected five fields, found 0"),
        ("0 0 2 * * *", "Fix: leave out seconds"),
        ("60 * * * *", "minutes from 0 to 59"),
        ("0 24 * * *", "hours from 0 to 23"),
        ("0 0 30 2 *", "that occur in the months given"),
        ("0 0 * 13 *", "months from 1 to 12"),
        ("0 0 * * ?", "SUN to SAT"),
        ("0 0 */31 * MON#5", "never fires"),
        ("9" * 5000 + " * * * *", "longer than 200 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_expression_is_refused_with_its_fix(cron, said):
    with pytest.raises(InputError) as refused:
        next_tick(cron, "UTC", NOW)

    assert [problem.field for problem in refused.value.problems] == ["cron"]
    assert said in str(refused.value)


@pytest.mark.parametrize(
    ("zone", "offered"),
    [
        ("Europe/Berln", "Europe/Berlin"),
        ("new york", "America/New_York"),
        ("utc", "UTC"),
        ("Europe", "a name such as"),
        ("localtime", "a name such as"),
        ("+02:00", "a name such as"),
        ("", "a name such as"),
    ],
)
def test_an_unknown_zone_is_refused_with_the_nearest_names(zone, offered):
    with pytest.raises(InputError) as refused:
        next_tick("0 0 * * *", zone, NOW)

    (problem,) = refused.value.problems
    assert problem.field == "timezone"
    assert problem.fix.startswith(f"use {offered}")


_PIECES = st.sampled_from(["*", "0", "1", "2", "5", "31", "L", "LW", "MON", "/", "-", ",", "#", "²"])
_FIELD = st.sampled_from(["*", "*/7", "1", "2,3"]) | st.lists(_PIECES, min_size=1, max_size=3).map("".join)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.lists(_FIELD, min_size=5, max_size=5).map(" ".join),
    st.sampled_from(["UTC", "Australia/Lord_Howe", "America/Santiago", "America/Havana"]),
    st.datetimes(NOW.replace(tzinfo=None), datetime(2030, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
)
def test_any_expression_is_refused_or_has_a_later_tick(cron, zone, after):
    try:
        tick = next_tick(cron, zone, after)
    except InputError as error:
        refused = [problem.field for problem in error.problems]
        assert refused == ["cron"]
    else:
        assert tick > after
