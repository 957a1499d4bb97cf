import json

import numpy as np
import pytest

from scenarios.record.trace import Transcript
from tests.support.virtual import setup
from workers.protocols.base import Binary, Malformed, Traced
from workers.protocols.pcm import Pcm


def pcm(**options):
    return Pcm(setup(None, wire_codec="pcm16", rate_hz=16000, options=options, parameters={"k": "v"}))


def told(body, at_ms=1234):
    return pcm().receive(json.dumps(body).encode(), at_ms, is_text=True)


@pytest.mark.parametrize("rate_hz", [16000, 24000, 48000])
def test_the_call_opens_with_its_rates_and_each_frame_is_20_ms_of_binary(rate_hz):
    dialect = pcm(rate_hz=rate_hz)
    (frame,) = dialect.audio(*dialect.encode(np.zeros((1, 320), np.int16)))

    assert json.loads(*dialect.opening()) == {
        "type": "start",
        "call_id": "test",
        "rate_hz": rate_hz,
        "output_rate_hz": rate_hz,
        "parameters": {"k": "v"},
    }
    assert (type(frame), len(frame)) == (Binary, rate_hz // 50 * 2)


def test_with_audio_only_no_text_is_ever_sent():
    dialect = pcm(audio_only=True)

    assert [*dialect.opening(), *dialect.mark("a"), *dialect.key("1"), *dialect.closing()] == []


def test_audio_may_be_cut_within_a_sample():
    dialect, data = pcm(), np.arange(-300, 300, 7, "<i2").tobytes()
    pieces = data[:1], data[1:8], b"", data[8:33], data[33:]

    played = [event.samples for piece in pieces for event in dialect.receive(piece, 0, is_text=False)]

    assert np.concatenate(played).tobytes() == data


def test_an_event_is_timed_by_its_arrival_unless_it_has_a_time():
    assert told({"type": "transcript", "text": "hi"}) == [Traced(Transcript(text="hi", at_ms=1234))]
    assert told({"type": "transcript", "text": "hi", "at_ms": 0}) == [Traced(Transcript(text="hi", at_ms=0))]


@pytest.mark.parametrize("body", [{"type": "my-own"}, {"status": "ready"}, [1], {"type": 7}])
def test_the_agents_own_json_is_ignored(body):
    assert told(body) == []


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"type": "transcript"}, "transcript event has no valid text"),
        ({"type": "state", "state": "dozing"}, "state event has no valid state"),
        ({"type": "barge_in", "at_ms": 1.7e12}, "no valid at_ms"),
        ({"type": "barge_in", "x": json.loads("[" * 500 + "]" * 500)}, "levels deep"),
        ({"type": "transcript", "text": "x" * 300_000}, "over 256 KiB"),
        ({"type": "mark"}, "no valid name"),
    ],
    ids=range(6),
)
def test_a_bad_event_is_a_violation_that_names_its_field(body, named):
    (event,) = told(body)

    assert isinstance(event, Malformed)
    assert named in event.detail
