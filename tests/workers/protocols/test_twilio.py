import base64
import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenarios.record.recording import STRAY, Cleared, RanDry, Violation
from scenarios.script.model import Limits, Rules
from tests.support.scripts import script_of
from tests.support.virtual import plain_stems, setup
from workers.engine.call import Call
from workers.engine.switchboard import Switchboard
from workers.protocols.base import Malformed
from workers.protocols.carriers import Twilio

LOUD = b"\x90"


class Stream:
    """The agent's end of a call, on virtual time."""

    def __init__(self, script=None):
        script = script or script_of("silent-caller")
        self.call = Call(
            Twilio(setup(script, parameters={"k": "v"})),
            script,
            Rules(Limits(audible_dbfs=-45)),
            plain_stems(script),
        )
        self.board = Switchboard(8000)
        self.board.add(self.call)
        self.next_tick_ms, self.heard = 0, []
        self.run_until(0)
        self.sid = self.heard[1][1]["streamSid"]

    def run_until(self, at_ms):
        while self.next_tick_ms <= at_ms:
            self.heard += [(self.next_tick_ms, json.loads(m)) for m in self.call.due(self.next_tick_ms)]
            self.board.prepare()
            self.next_tick_ms += 20

    def send(self, at_ms, event, **body):
        self.run_until(at_ms)
        message = json.dumps({"event": event, "streamSid": self.sid, **body}).encode()
        self.heard += [(at_ms, json.loads(m)) for m in self.call.receive(message, at_ms)]

    def play(self, at_ms, length_ms):
        self.send(at_ms, "media", media={"payload": base64.b64encode(LOUD * int(length_ms * 8)).decode()})

    def marks(self):
        return [(at_ms, body["mark"]["name"]) for at_ms, body in self.heard if body["event"] == "mark"]

    def events(self, kind):
        return [event for event in self.call.recording().events if isinstance(event, kind)]


def test_the_stream_opens_and_runs_as_twilio_documents_it():
    stream = Stream()
    stream.run_until(40)

    connected, start, first, second = (body for _, body in stream.heard)
    assert connected == {"event": "connected", "protocol": "Call", "version": "1.0.0"}
    assert re.fullmatch("MZ[0-9a-f]{32}", stream.sid)
    assert re.fullmatch("CA[0-9a-f]{32}", start["start"].pop("callSid"))
    assert re.fullmatch("AC[0-9a-f]{32}", start["start"].pop("accountSid"))
    assert start["start"] == {
        "streamSid": stream.sid,
        "tracks": ["inbound"],
        "customParameters": {"k": "v"},
        "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
    }
    silence = base64.b64encode(b"\xff" * 160).decode()
    assert first["media"] == {"track": "inbound", "chunk": "1", "timestamp": "0", "payload": silence}
    assert (second["media"]["chunk"], second["media"]["timestamp"]) == ("2", "20")
    assert [at_ms for at_ms, _ in stream.heard] == [0, 0, 20, 40]


def test_one_counter_numbers_media_marks_keys_and_the_stop():
    stream = Stream(script_of("interrupt", steps=[{"do": "cut-in", "press": "#", "prompt": "greeting"}]))
    stream.play(0, 3000)
    stream.send(0, "mark", mark={"name": "end"})
    stream.run_until(3100)

    bodies = [body for _, body in stream.heard[1:]] + list(map(json.loads, stream.call.dialect.closing()))
    assert [body["sequenceNumber"] for body in bodies] == [str(n + 1) for n in range(len(bodies))]
    assert [body["event"] for body in bodies if body["event"] != "media"] == ["start", "dtmf", "mark", "stop"]
    assert [body["dtmf"] for body in bodies if "dtmf" in body] == [{"track": "inbound_track", "digit": "#"}]


def test_audio_of_any_size_plays_at_8000_bytes_a_second_from_its_arrival():
    stream = Stream()
    stream.play(13, 137.5)
    stream.play(14, 137.5)
    stream.play(400, 1)
    stream.run_until(500)

    played = np.flatnonzero(stream.call.recording().agent).tolist()
    assert played == [*range(13 * 8, 288 * 8), *range(400 * 8, 401 * 8)]
    assert stream.events(RanDry) == [RanDry(288, 400)]


def test_a_mark_returns_when_its_audio_has_played_or_at_once_and_names_may_repeat():
    stream = Stream()
    stream.send(5, "mark", mark={"name": "idle"})
    for _ in range(2):
        stream.play(20, 200)
        stream.send(20, "mark", mark={"name": 'same "name"'})
    stream.run_until(600)

    assert stream.marks() == [(5, "idle"), (220, 'same "name"'), (420, 'same "name"')]


def test_a_clear_drops_the_queue_to_the_sample_and_returns_every_mark():
    stream = Stream()
    for name in "ab":
        stream.play(0, 1000)
        stream.send(0, "mark", mark={"name": name})
    stream.send(307, "clear")
    stream.run_until(2500)

    assert stream.marks() == [(307, "a"), (307, "b")]
    assert np.count_nonzero(stream.call.recording().agent) == 307 * 8
    assert stream.events(Cleared) == [Cleared(307, 1693, dropped_audible=True)]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"event": "media", "media": {"payload": "not base64!"}}, "cannot be decoded"),
        ({"event": "media", "media": {"payload": base64.b64encode(b"RIFF....WAVEfmt ").decode()}}, "WAV"),
        ({"event": "media", "media": {}}, "media.payload"),
        ({"event": "mark", "mark": {"name": 7}}, "mark.name"),
        ({"event": "playAudio", "media": {"payload": "QQ=="}}, "playAudio"),
    ],
)
def test_a_bad_message_is_recorded_and_the_call_goes_on(body, named):
    stream = Stream()
    stream.send(10, **body)

    (violation,) = stream.events(Violation)
    assert named in violation.detail
    assert not stream.call.ending


def test_an_agent_that_floods_is_hung_up_on():
    stream = Stream()
    for _ in range(11):
        stream.play(0, 60_000)

    assert "flooded" in stream.call.ending.detail


_JSON = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(["media", "mark", "clear", "é", "QQ=="]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["event", "media", "payload"]), inner),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.binary() | _JSON.map(lambda body: json.dumps(body).encode()))
def test_nothing_without_our_stream_id_is_taken_or_raises(message):
    (event,) = Twilio(setup(None)).receive(message, 0, is_text=True)

    assert isinstance(event, Malformed) or event.name == STRAY


@pytest.mark.parametrize("is_prepared", [True, False])
def test_a_hang_up_is_recorded_alike_before_and_after_the_next_frame_is_prepared(is_prepared):
    line = Stream()
    line.play(0, 2000)
    line.run_until(980)
    line.call.due(1000)
    if is_prepared:
        line.board.prepare()
    line.call.hang_up(1014, "agent")
    line.board.prepare()

    recording = line.call.recording()
    assert (recording.lateness_ms, len(recording.agent), len(recording.caller)) == (0, 8000, 8000)
