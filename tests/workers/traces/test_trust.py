import numpy as np
import pytest

from orchestrator.store.evidence.traces import PostedTrace
from scenarios.record.recording import Recording
from scenarios.record.trace import Config, State, Transcript
from workers.traces.trust import doubt_about, with_doubt, with_trace

# Five seconds, in which the agent is heard from the first second to the third.
AGENT = np.repeat(np.array([0, 3000, 3000, 0, 0], np.int16), 8000)
CALL = Recording(8000, np.zeros_like(AGENT), AGENT, (), trace=(Transcript(at_ms=2, text="in band"),))


@pytest.mark.parametrize(
    ("event", "doubt"),
    [
        (State(state="speaking", at_ms=700), None),
        (State(state="speaking", at_ms=1050), None),
        (State(state="speaking", at_ms=1900), "trail the audio by 900 ms"),
        (Transcript(text="hello", at_ms=4900), None),
        (Transcript(text="hello", at_ms=5100), "run past the call's end"),
        (Config(at_ms=5100), None),
    ],
)
def test_estimated_times_are_doubted_where_the_audio_shows_them_late_and_given_ones_never(event, doubt):
    found = doubt_about(PostedTrace((event,), timed_by_arrival=True), CALL, -45)

    assert doubt in found if doubt else found is None
    assert doubt_about(PostedTrace((event,)), CALL, -45) is None


def test_of_a_doubted_trace_only_the_config_joins_the_events_that_came_with_the_audio():
    posted = PostedTrace((Config(at_ms=1), State(state="speaking", at_ms=3)))

    assert [event.at_ms for event in with_trace(CALL, posted, None).trace] == [1, 2, 3]
    assert [event.at_ms for event in with_trace(CALL, posted, "it has a hole").trace] == [1, 2]


def test_the_recording_keeps_why_its_trace_was_set_aside_or_else_why_its_spans_were():
    holed, whole = (with_trace(CALL, PostedTrace(()), doubt) for doubt in ("it has a hole", None))

    assert whole.set_aside is None
    assert (
        with_doubt(holed, "they are late", "spans were").set_aside == "trace was set aside, as it has a hole"
    )
    assert (
        with_doubt(whole, "they are late", "spans were").set_aside == "spans were set aside, as they are late"
    )
