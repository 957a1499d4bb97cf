from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from workers.realtime.connections.base import rate_limit


@pytest.mark.parametrize(
    ("header", "wait_s"),
    [
        ("12", 12),
        ("0.5", 0.5),
        ("", 1),
        ("nan", 1),
        ("-3", 1),
        ("9" * 400, 86_400),
        ("1 Jan 2001 00:00 GMT", 0),
        ("Mon Jan  1 00:00:00 2001", 0),
    ],
)
def test_retry_after_gives_a_wait_whatever_it_holds(header, wait_s):
    assert rate_limit({"Retry-After": header}).retry_after_s == wait_s


def test_retry_after_may_be_a_date():
    header = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)

    assert rate_limit({"Retry-After": header}).retry_after_s == pytest.approx(3600, abs=60)
