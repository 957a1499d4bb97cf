"""Where Telnyx, Plivo and Exotel differ from Twilio. The fields are from each carrier's reference."""

import io
import json
from base64 import b64decode, b64encode
from urllib.parse import parse_qs, urlsplit

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenarios.scoring import score
from scenarios.script.model import Limits, Rules
from tests.support.conformance import cut_in_script, dialled, stopwatch_call
from tests.support.scripts import script_of
from tests.support.staged import result
from tests.support.stopwatch import utterance
from tests.support.virtual import converse, plain_stems, setup
from tests.support.wires.carriers import (
    ExotelStopwatch,
    ExotelWire,
    PlivoStopwatch,
    PlivoWire,
    TelnyxWire,
    TwilioWire,
    linear,
)
from workers.engine.call import Call
from workers.protocols.base import Audio, Malformed, Refused
from workers.protocols.carriers import Exotel, Plivo, Telnyx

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


CUT_IN, RULES = cut_in_script(), Rules(Limits())


class Rewritten:
    """An agent each of whose answers is replaced by a list of them."""

    def __init__(self, agent, rewrite):
        self._agent, self._rewrite, self.closed = agent, rewrite, None

    def receive(self, message):
        answers = (each if isinstance(each, tuple) else (0, each) for each in self._agent.receive(message))
        return [(ms, json.dumps(new)) for ms, text in answers for new in self._rewrite(json.loads(text))]


def rewritten(wire, rewrite):
    call = stopwatch_call(wire, CUT_IN, RULES, wrap=lambda agent: Rewritten(agent, rewrite), ahead_ms=9000)
    return score(call.recording(), CUT_IN, RULES)


@pytest.mark.parametrize(
    "wire", [TwilioWire(), TelnyxWire(), PlivoWire(), ExotelWire()], ids=lambda w: w.name
)
def test_stray_messages_that_carry_no_audio_are_ignored_and_named(wire):
    strays = [{"label": "rtvi-ai", "type": "bot-ready"}, {"event": "ping"}] * 40

    scoring = rewritten(wire, lambda body: [*strays, body])

    assert (result(scoring), scoring.stop_ms) == ("pass", pytest.approx(300, abs=10))
    assert "names no event" in next(each.reason for each in scoring.verdicts if each.check == "protocol")


def test_another_carriers_clear_stops_nothing_and_is_named_as_the_cause():
    scoring = rewritten(
        TwilioWire(), lambda body: [{"event": "clearAudio"} if body["event"] == "clear" else body]
    )

    assert result(scoring) == "did-not-stop"
    assert "'clearAudio'" in scoring.reason


def test_exotel_plays_audio_with_a_made_up_stream_id():
    assert result(rewritten(ExotelWire(), lambda body: [body | {"stream_sid": "mine"}])) == "pass"


def stop_ms_over(route, make_dialect, make_agent):
    route = dialled(route)
    dialect = make_dialect(setup(CUT_IN, **route.model_dump()))
    call = converse(make_agent(route), CUT_IN, RULES, dialect=dialect)
    scoring = score(call.recording(), CUT_IN, RULES)
    assert result(scoring) == "pass", scoring.reason
    return scoring.stop_ms


@pytest.mark.parametrize("rate_hz", [8000, 16000, 24000])
@pytest.mark.parametrize("named_in", ["url", "options"])
def test_an_exotel_agent_that_takes_its_rate_from_the_url_alone_is_timed_rightly(rate_hz, named_in):
    def agent(route):
        (rate,) = parse_qs(urlsplit(route.url).query)["sample-rate"]
        return type("FromUrl", (ExotelStopwatch,), {"factor": int(rate) // 8000})(stop_ms=450)

    named = {"url": f"ws://a/?x=1&sample-rate={rate_hz}", "options": {"rate_hz": rate_hz}}
    route = {"protocol": "exotel", "url": "ws://a/", named_in: named[named_in]}

    assert stop_ms_over(route, Exotel, agent) == pytest.approx(450, abs=10)


class LinearPlivo(PlivoStopwatch):
    kind, rate_hz = "audio/x-l16", 8000

    def decode(self, data):
        heard = self.start["mediaFormat"]
        is_linear = heard["encoding"] == "audio/x-l16"
        return np.frombuffer(data, "<i2")[:: heard["sampleRate"] // 8000] if is_linear else linear(data)

    def audio_message(self, ulaw):
        pcm = linear(ulaw).repeat(self.rate_hz // 8000).astype("<i2").tobytes()
        return json.dumps(
            {"event": "playAudio", "media": media(pcm, contentType=self.kind, sampleRate=str(self.rate_hz))}
        )


@pytest.mark.parametrize(
    ("options", "kind", "rate_hz"),
    [
        ({}, "wav", 8000),
        ({"codec": "pcm16"}, "audio/x-l16", 8000),
        ({"codec": "pcm16"}, "audio/x-l16", 16000),
        ({"codec": "pcm16", "rate_hz": 16000}, "audio/x-l16", 16000),
    ],
)
def test_plivo_plays_linear_audio(options, kind, rate_hz):
    agent = type("Agent", (LinearPlivo,), {"kind": kind, "rate_hz": rate_hz})
    route = {"protocol": "plivo", "url": "ws://a/", "options": options}

    assert stop_ms_over(route, Plivo, lambda _: agent()) == pytest.approx(300, abs=10)


@pytest.mark.parametrize("rate_hz", [8000, 24000, 44100])
def test_mp3_with_no_tag_is_an_error_on_telnyx_and_not_noise(rate_hz):
    file, speech = io.BytesIO(), linear(utterance((3000,)))
    with av.open(file, "w", "mp3", options={"id3v2_version": "0"}) as container:
        stream = container.add_stream("mp3", rate_hz, layout="mono")
        frame = av.AudioFrame.from_ndarray(speech[None], format="s16", layout="mono")
        frame.sample_rate = rate_hz
        container.mux([*stream.encode(frame), *stream.encode()])

    (refused,) = sends(telnyx(), event="media", media=media(file.getvalue()))
    (faint,) = sends(telnyx(), event="media", media=media(file.getvalue()[:3] + b"\xff\x7e\xfb" * 3000))

    assert not file.getvalue().startswith(b"ID3")
    assert (type(refused), type(faint)) == (Refused, Audio)
