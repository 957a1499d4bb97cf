"""The agent with no fault, in the mode `hotword`."""

from tests.support.planted import assert_fault_free, each_fault_free_case


@each_fault_free_case("hotword")
def test_the_fault_free_agent_passes_and_with_no_trace_is_never_failed(case):
    assert_fault_free(case)
