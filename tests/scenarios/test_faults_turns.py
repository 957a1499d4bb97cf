"""Planted faults in ending a turn, and the audio path."""

from tests.support.faults import TURNS_AND_PATH
from tests.support.planted import assert_caught, each_row


@each_row(TURNS_AND_PATH)
def test_the_fault_is_named_and_with_no_trace_is_heard_or_left_open(row):
    assert_caught(row)
