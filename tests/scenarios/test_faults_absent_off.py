"""The agent with no fault, in the mode `off`."""

from tests.support.planted import assert_sound, each_sound_case


@each_sound_case("off")
def test_the_sound_agent_passes_and_with_no_trace_is_never_failed(case):
    assert_sound(case)
