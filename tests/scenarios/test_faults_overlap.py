"""Planted faults in talking over the agent."""

from tests.support.faults import TALKING_OVER
from tests.support.planted import assert_caught, each_row


@each_row(TALKING_OVER)
def test_the_fault_is_named_and_with_no_trace_is_heard_or_left_open(row):
    assert_caught(row)
