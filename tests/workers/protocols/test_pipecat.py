"""Frames are written out by hand, from the field numbers in Pipecat's frames.proto."""

import io
import json
import wave
from types import SimpleNamespace

import numpy as np
import pytest

from scenarios.scoring import score
from scenarios.script.model import Limits, Rules
from tests.support.scripts import script_of
from tests.support.virtual import converse, plain_stems, setup
from workers.engine.call import Call
from workers.protocols.base import Audio, Binary, Clear, Malformed
from workers.protocols.pipecat import Pipecat

SCRIPT = script_of("silent-caller")
INTERRUPTION = b"\x2a\x02\x08\x07"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def audio(pcm, rate_hz=16000, channels=1):
    return field(2, field(3, pcm) + field(4, rate_hz) + field(5, channels))


def rtvi(kind, **data):
    return field(4, field(1, json.dumps({"label": "rtvi-ai", "type": kind, "data": data}).encode()))


def said(text, segment_id):
    return rtvi("bot-output", text=text, segment_id=segment_id, will_be_spoken=True)


SPEECH = audio(bytes(12800))


def dialect(**options):
    return Pipecat(setup(SCRIPT, protocol="pipecat", rate_hz=16000, options=options))


def read(*frames):
    pipecat = dialect()
    return [event for frame in frames for event in pipecat.receive(frame, 0, is_text=False)]


def call_with(*frames):
    """They come 100 ms apart."""
    call = Call(dialect(), SCRIPT, Rules(Limits()), plain_stems(SCRIPT, 16000))
    for number, frame in enumerate(frames):
        call.receive(frame, 100 * number, is_text=False)
    return call


def told(*frames):
    return [event.model_dump(exclude_none=True) for event in call_with(*frames).recording().trace]


def test_the_callers_audio_is_an_audio_frame():
    pipecat, samples = dialect(), np.arange(320, dtype=np.int16)

    (message,) = pipecat.audio(pipecat.encode(samples[None])[0])

    assert type(message) is Binary
    assert message == audio(samples.astype("<i2").tobytes())


def test_a_bot_at_24_khz_gets_20_ms_at_its_rate():
    assert dialect(rate_hz=24000).audio(bytes(640)) == [audio(bytes(960), 24000)]


def test_it_says_that_it_is_ready_and_presses_keys_in_rtvi():
    pipecat = dialect()
    ready, key = (json.loads(m[m.index(b'{"') :]) for m in [*pipecat.opening(), *pipecat.key("#")])

    assert (ready["label"], ready["type"], ready["data"]["version"]) == ("rtvi-ai", "client-ready", "2.0.0")
    assert (key["type"], key["data"]) == ("dtmf", {"buttons": ["#"]})
    assert ready["id"] != key["id"]


@pytest.mark.parametrize(("rate_hz", "channels"), [(8000, 1), (24000, 1), (44100, 2)])
@pytest.mark.parametrize("has_header", [False, True])
def test_audio_is_read_at_the_rate_of_its_own_frame(rate_hz, channels, has_header):
    pcm = np.full(rate_hz // 25 * channels, 1000, "<i2").tobytes()
    with wave.open(file := io.BytesIO(), "wb") as wav:
        wav.setparams((channels, 2, rate_hz, 0, "NONE", ""))
        wav.writeframes(pcm)

    (event,) = read(audio(file.getvalue() if has_header else pcm, rate_hz, channels))

    assert len(event.samples) == 640
    assert event.samples[50:] == pytest.approx(1000, abs=10)


@pytest.mark.parametrize(
    "frame", [b"\xff\xff", audio(b"abc"), audio(b"ab", 1), audio(b"ab", channels=0), field(4, field(1, b"{"))]
)
def test_a_frame_that_cannot_be_used_is_a_violation(frame):
    assert [type(event) for event in read(frame)] == [Malformed]


def test_frames_and_messages_of_other_kinds_are_passed_over():
    assert read(field(1, field(3, b"hi")), field(9, b""), rtvi("metrics"), field(4, field(1, b"[]"))) == []


def test_either_sign_of_an_interruption_flushes_but_a_trailing_message_spares_the_next_prompt():
    assert read(rtvi("bot-interrupted")) == [Clear()]
    events = read(INTERRUPTION, audio(bytes(640)), rtvi("bot-interrupted"))
    assert [type(event) for event in events] == [Clear, Audio]


def test_a_prompt_is_told_with_each_sentence_once():
    frames = SPEECH, said("Hello.", 1), said("Hello.", 1), said("How are you?", 2)

    assert told(rtvi("bot-started-speaking"), *frames, rtvi("bot-stopped-speaking")) == [
        {"at_ms": 0, "type": "state", "state": "speaking"},
        {"at_ms": 0, "type": "prompt_started", "id": "1", "text": "Hello. How are you?"},
        {"at_ms": 500, "type": "prompt_ended", "id": "1", "interrupted": False},
        {"at_ms": 500, "type": "state", "state": "listening"},
    ]


@pytest.mark.parametrize(
    "ending", [(), (INTERRUPTION, rtvi("bot-interrupted"), rtvi("bot-stopped-speaking"))]
)
def test_the_start_of_a_prompts_text_does_not_pass_for_all_of_it(ending):
    trace = told(rtvi("bot-started-speaking"), SPEECH, said("Sure.", 1), *ending)

    assert {"at_ms": 0, "type": "prompt_started", "id": "1"} in trace
    assert [event["type"] for event in trace].count("barge_in") == bool(ending)


def test_a_bot_that_says_it_speaks_over_one_stray_frame_has_a_state_but_no_prompt():
    trace = told(audio(bytes(1280)), rtvi("bot-started-speaking"), rtvi("bot-stopped-speaking"))

    assert [event["type"] for event in trace] == ["state", "state"]


def test_a_turn_with_no_words_has_an_empty_transcript_if_the_bot_transcribes_at_all():
    turn = rtvi("user-started-speaking"), rtvi("user-stopped-speaking")
    trace = told(*turn, *turn, rtvi("user-transcription", text="late", final=True))

    assert [(e["at_ms"], e["text"]) for e in trace if "text" in e] == [(100, ""), (400, "late")]
    assert not any("text" in event for event in told(*turn))


def test_an_interruption_of_a_silent_bot_is_no_barge_in():
    assert told(INTERRUPTION, rtvi("bot-interrupted")) == []


def test_a_transcript_counts_once_and_a_tool_call_only_with_its_name():
    assert told(
        rtvi("user-transcription", text="wait", final=False),
        rtvi("user-input", text="wait", final=False),
        rtvi("llm-function-call-in-progress", tool_call_id="a"),
        rtvi("llm-function-call-in-progress", function_name="book", arguments={"day": 3}),
        rtvi(
            "llm-function-call-in-progress", function_name="deep", arguments=json.loads("[" * 400 + "]" * 400)
        ),
    ) == [
        {"at_ms": 0, "type": "transcript", "text": "wait", "final": False},
        {"at_ms": 300, "type": "tool_call", "name": "book", "arguments": {"day": 3}},
        {"at_ms": 400, "type": "tool_call", "name": "deep"},
    ]


def test_a_rate_limit_behind_the_bot_is_waited_out_and_other_errors_are_only_noted():
    limited = call_with(
        rtvi("error", error="429: Rate limit reached. Please try again in 1m2.5s.", fatal=False)
    )
    broken = call_with(rtvi("error", error="the voice is unknown", fatal=False))

    assert limited.refusal.retry_after_s == 62.5
    assert not broken.ending
    assert [event.fields for event in broken.recording().events] == [{"error": "the voice is unknown"}]


@pytest.mark.parametrize(
    ("error", "named"),
    [
        ("Error code: 429 - {'error': {'code': 'insufficient_quota'}}", "no quota left"),
        ("Your credit balance is too low", "no quota left"),
        ("Error code: 401 - Incorrect API key provided", "check its key"),
        ("server rejected WebSocket connection: HTTP 403", "check its key"),
        ("Error during inference: Error code: 503", "provider failed"),
        ("{'type': 'overloaded_error'}", "provider failed"),
    ],
)
def test_trouble_at_a_provider_voids_the_call_and_is_quoted(error, named):
    refusal = call_with(rtvi("error", error=error, fatal=False)).refusal

    assert named in refusal.reason
    assert error in refusal.reason
    assert refusal.retry_after_s is None


def test_a_bot_that_falls_silent_on_an_error_of_its_own_fails_with_it_quoted():
    error = rtvi("error", error="KeyError: 'order 503'", fatal=False)
    bot = SimpleNamespace(opening=lambda: [error], receive=lambda _: [], closed=None)
    dialect, rules = Pipecat(setup(SCRIPT, protocol="pipecat", rate_hz=16000)), Rules(Limits())

    scoring = score(converse(bot, SCRIPT, rules, dialect=dialect).recording(), SCRIPT, rules)

    assert scoring.failure_kind == "never-spoke"
    assert "KeyError: 'order 503'" in scoring.reason
