"""Planted faults in tool calls and wording, in audio calls."""

from tests.support.faults import TOOLS_AND_WORDING
from tests.support.planted import assert_caught, each_row


@each_row(TOOLS_AND_WORDING)
def test_the_fault_is_named_and_with_no_trace_is_left_open(row):
    assert_caught(row)
