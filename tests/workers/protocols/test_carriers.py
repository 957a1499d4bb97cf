"""Where Telnyx, Plivo and Exotel differ from Twilio. The fields are from each carrier's reference."""

import json
from base64 import b64decode, b64encode

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenarios.model import Limits, Rules
from tests.support.scripts import script_of
from tests.support.virtual import plain_stems, setup
from workers.engine.call import Call
from workers.protocols.base import Audio, Malformed, Refused
from workers.protocols.exotel import Exotel
from workers.protocols.plivo import Plivo
from workers.protocols.telnyx import Telnyx

SCRIPT = script_of("silent-caller")
PARAMETERS = {"a": '100% "b"', "c": "d"}


def telnyx():
    return Telnyx(setup(SCRIPT, parameters=PARAMETERS))


def plivo():
    return Plivo(setup(SCRIPT, parameters=PARAMETERS), start_unix_ms=1_700_000_000_000)


def exotel():
    return Exotel(setup(SCRIPT, wire_codec="pcm16", parameters=PARAMETERS))


def whole_call(dialect):
    (payload,) = dialect.encode(np.full((1, 160), 258, np.int16))
    steps = (
        dialect.opening(),
        dialect.audio(payload),
        dialect.audio(payload),
        dialect.key("5"),
        dialect.closing(),
    )
    return [json.loads(message) for step in steps for message in step]


def sends(dialect, **body):
    return dialect.receive(json.dumps(body).encode(), 0, is_text=True)


def media(data, **more):
    return {"payload": b64encode(data).decode(), **more}


def test_telnyx_numbers_its_messages_in_text_and_names_its_codec():
    connected, start, *rest = whole_call(telnyx())

    assert connected == {"event": "connected", "version": "1.0.0"}
    assert start["start"]["media_format"] == {"encoding": "PCMU", "sample_rate": 8000, "channels": 1}
    assert start["start"]["custom_parameters"] == PARAMETERS
    assert [(each["event"], each["sequence_number"], each["stream_id"]) for each in rest] == [
        (event, str(number), start["stream_id"])
        for number, event in enumerate(["media", "media", "dtmf", "stop"], 2)
    ]


def test_plivo_opens_with_start_counts_in_numbers_stamps_unix_time_and_sends_no_stop():
    start, _, second, key = whole_call(plivo())

    assert (start["event"], start["sequenceNumber"], key["sequenceNumber"]) == ("start", 1, 4)
    assert start["extra_headers"] == second["extra_headers"] == 'a=100% "b";c=d'
    assert second["streamId"] == start["start"]["streamId"]
    assert (second["media"]["chunk"], second["media"]["timestamp"]) == (2, "1700000000020")


def test_plivo_confirms_a_clear_and_never_a_checkpoint_that_was_not_played():
    call = Call(plivo(), SCRIPT, Rules(Limits()), plain_stems(SCRIPT))
    second = {
        "event": "playAudio",
        "media": media(b"\x90" * 8000, contentType="audio/x-mulaw", sampleRate="8000"),
    }
    for body in (
        second,
        {"event": "checkpoint", "name": "heard"},
        second,
        {"event": "checkpoint", "name": "cut"},
    ):
        assert call.receive(json.dumps(body).encode(), 0) == []

    answers = call.receive(b'{"event": "clearAudio"}', 1500) + call.receive(b'{"event": "sendDTMF"}', 3000)

    assert [(body["event"], body.get("name")) for body in map(json.loads, answers)] == [
        ("playedStream", "heard"),
        ("clearedAudio", None),
    ]


def test_exotel_carries_little_endian_pcm_both_ways():
    _, start, first, *_ = whole_call(exotel())
    (audio,) = sends(exotel(), event="media", media=media(b"\x02\x01"))

    assert start["start"]["media_format"] == {
        "encoding": "audio/x-raw",
        "sample_rate": "8000",
        "bit_rate": "16",
    }
    assert b64decode(first["media"]["payload"]) == b"\x02\x01" * 160
    assert audio.samples.tolist() == [258]


@pytest.mark.parametrize(
    ("make", "body", "kind"),
    [
        (telnyx, {"event": "media", "media": media(b"\x90")}, Audio),
        (telnyx, {"event": "media", "media": media(b"ID3\x04\x00")}, Refused),
        (telnyx, {"event": "clear", "stream_id": "another"}, Malformed),
        (plivo, {"event": "media", "media": media(b"\x90")}, Malformed),
        (plivo, {"event": "playAudio", "media": media(b"\x90")}, Malformed),
        (plivo, {"event": "playAudio", "media": media(b"\0\0", contentType="audio/x-l16")}, Refused),
        (exotel, {"event": "media", "media": media(b"odd")}, Malformed),
    ],
)
def test_what_the_carrier_would_refuse_is_a_violation_and_what_only_we_cannot_play_is_an_error(
    make, body, kind
):
    assert [type(event) for event in sends(make(), **body)] == [kind]


_WORDS = st.sampled_from(["media", "mark", "playAudio", "checkpoint", "audio/x-mulaw", "é", "QQ=="])
_KEYS = st.sampled_from(
    ["event", "media", "payload", "mark", "name", "contentType", "sampleRate", "streamId"]
)
_JSON = st.recursive(
    st.none() | _WORDS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3)
)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(_JSON)
def test_any_json_gives_one_event_and_never_raises(body):
    for make in (telnyx, plivo, exotel):
        assert len(make().receive(json.dumps(body).encode(), 0, is_text=True)) == 1
