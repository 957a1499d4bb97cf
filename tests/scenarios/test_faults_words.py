"""Planted faults in words, and sounds that are not a turn."""

from tests.support.faults import WORDS_AND_SOUNDS
from tests.support.planted import assert_caught, each_row


@each_row(WORDS_AND_SOUNDS)
def test_the_fault_is_named_and_with_no_trace_is_heard_or_left_open(row):
    assert_caught(row)
