"""RTP in both directions, on virtual time."""

import struct
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pytest

from presets.g711 import decode_ulaw
from presets.path import Transport
from presets.transport.codecs import make_coder
from presets.transport.network import lost
from scenarios.record.recording import Signalled
from scenarios.script.model import Limits, Rules
from tests.support.conformance import planned
from tests.support.scripts import script_of
from tests.support.sip import RtpStopwatch, rtp, stop_ms_of
from tests.support.virtual import converse, plain_stems, setup
from workers.protocols.base import Audio, Ended, Malformed, Refused
from workers.protocols.sip.media import Rtp
from workers.protocols.sip.sdp import Media
from workers.render.stems import Studio

SCRIPT = script_of("interrupt", steps=[{"do": "cut-in", "say": "Sorry, I need to stop you there"}])
RULES = Rules(Limits(max_call_s=8))
SILENCE = b"\xff" * 160


def dialect(codec="g711-ulaw", script=SCRIPT):
    return Rtp(setup(script, protocol="sip", wire_codec=codec, rate_hz=16000 if codec == "g722" else 8000))


def loud(number):
    return bytes([number % 100]) * 160


def play(arrivals, codec="g711-ulaw"):
    """Takes (at_ms, packet), and gives the audio in the order that it is placed."""
    ours, events = dialect(codec), []
    for at_ms, packet in sorted(arrivals, key=lambda each: each[0]):
        events += [*ours.tick(at_ms), *ours.receive(packet, at_ms, is_text=False)]
    events += ours.tick(at_ms + 100)
    assert all(isinstance(event, Audio | Signalled) for event in events)
    return [event for event in events if isinstance(event, Audio)]


def starts(arrivals):
    return [event.at_ms for event in play(arrivals)]


def test_jitter_reordering_duplicates_and_wraparound_leave_each_packet_at_its_own_time():
    draw = Random(1).uniform
    packets = [rtp(n - 50, 160 * (n - 70), loud(n)) for n in range(100)]
    arrivals = [(100 + 20 * n + (n and draw(0, 39)), packet) for n, packet in enumerate(packets)]
    played = play(arrivals + [(at_ms + 5, packet) for at_ms, packet in arrivals[::7]])

    assert [event.at_ms for event in played] == [100 + 20 * n for n in range(100)]
    assert [event.samples[0] for event in played] == list(decode_ulaw(np.arange(100, dtype=np.uint8)))


def test_reordered_g722_is_decoded_in_order():
    coder, tone = make_coder("g722"), (8000 * np.sin(np.arange(3200) / 5)).astype(np.int16)
    payloads = [coder.encode(frame) for frame in tone.reshape(-1, 320)]
    arrivals = [(20 * n + 30 * (n == 4), rtp(n, 160 * n, each, kind=9)) for n, each in enumerate(payloads)]

    heard = np.concatenate([event.samples for event in play(arrivals, "g722")])
    assert np.array_equal(heard, np.concatenate([coder.decode(each) for each in payloads]))


def test_a_lost_packet_and_comfort_noise_leave_silence_and_no_delay():
    arrivals = [(20 * n, rtp(n, 160 * n, loud(n))) for n in (0, 1, 3, 4)]
    arrivals += [(100, rtp(5, 800, b"\x40", kind=13)), (2000, rtp(6, 16_000, loud(6)))]

    assert starts(arrivals) == [0, 20, 60, 80, 2000]


@pytest.mark.parametrize(
    "second",
    [
        rtp(999, 123_456, loud(1), ssrc=8),
        rtp(1, 160, loud(1)),
        rtp(1, 10**9, loud(1)),
        rtp(30_000, -5000, loud(1)),
    ],
    ids=["a new SSRC", "a clock that stood still", "a jump forward", "a restart"],
)
def test_a_stream_whose_clock_breaks_plays_on_arrival(second):
    assert starts([(0, rtp(0, 0, loud(0))), (1000, second)]) == [0, 1000]


def test_a_stall_leaves_a_gap_and_no_lasting_delay():
    arrivals = [(max(20 * n, 400) if n >= 10 else 20 * n, rtp(n, 160 * n, loud(n))) for n in range(30)]

    assert starts(arrivals) == [*range(0, 200, 20), *[400] * 10, *range(400, 600, 20)]


@pytest.mark.parametrize("before", [SILENCE, loud(1)], ids=["in silence", "in speech"])
def test_a_sender_that_catches_up_slowly_leaves_no_delay(before):
    arrivals = [(0, rtp(0, 0, before))]
    arrivals += [(max(20 * n, 2000 + 4 * n), rtp(n, 160 * n, loud(1))) for n in range(1, 150)]

    assert starts(arrivals) == [at_ms for at_ms, _ in arrivals]


def test_audio_that_comes_in_bursts_plays_whole_also_after_the_senders_clock_stood_still():
    packets = [rtp(n, 160 * n, loud(1), kind=0x80 * (n == 50)) for n in range(100)]
    arrivals = [(n // 5 * 100 + 3000 * (n >= 50), packet) for n, packet in enumerate(packets)]

    assert starts(arrivals) == [*range(0, 1000, 20), *range(4000, 5000, 20)]


def test_no_more_waits_than_a_phone_would_hold():
    assert starts([(0, rtp(n, 160 * n, loud(1))) for n in range(50)]) == [min(20 * n, 200) for n in range(50)]


@pytest.mark.parametrize("first_late_ms", [35, -35])
def test_a_first_packet_that_is_off_time_shifts_nothing_after_a_silence(first_late_ms):
    late_ms = [
        max(first_late_ms - 19 * n, 0) if first_late_ms > 0 else first_late_ms * (n == 0) for n in range(80)
    ]
    arrivals = [(100 + 20 * n + late, rtp(n, 160 * n, SILENCE)) for n, late in enumerate(late_ms)]

    assert starts(arrivals)[-1] == 100 + 20 * 79


@pytest.mark.parametrize("drift", [0.001, -0.001])
def test_a_drifting_clock_is_followed_though_nothing_is_sent_in_pauses(drift):
    sent = [n for n in range(3000) if n % 150 < 130]
    arrivals = [(20 * n * (1 + drift), rtp(count, 160 * n, loud(1))) for count, n in enumerate(sent)]

    assert starts(arrivals) == pytest.approx([at_ms for at_ms, _ in arrivals], abs=6)


def test_contributors_an_extension_and_padding_are_not_audio():
    packet = b"\xb2" + rtp(0, 0, b"")[1:] + b"c" * 8 + b"\xbe\xde\x00\x01abcd" + loud(5) + b"\0\0\3"

    assert np.array_equal(play([(0, packet)])[0].samples, decode_ulaw(np.full(160, 5, np.uint8)))


def test_rtcp_and_keep_alives_are_let_pass_and_garbage_is_a_violation():
    for harmless in (b"", b"\0\1\0\0" + b"s" * 16, b"\x81\xc8\0\6" + b"r" * 24):
        assert not dialect().receive(harmless, 0, is_text=False)
    assert isinstance(dialect().receive(b"\x8f" + rtp(0, 0, b"x")[1:], 0, is_text=False)[0], Malformed)


def test_a_key_is_one_event_in_the_agents_own_payload_type():
    ours = dialect()
    ours.agree(
        Media("audio", 1, "RTP/AVP", ("0", "96"), (("rtpmap", "96 telephone-event/8000"),), "192.0.2.1")
    )
    sent = [*ours.audio(SILENCE), *ours.key("#"), *(each for _ in range(9) for each in ours.audio(SILENCE))]
    keys = [struct.unpack("!xB2xI4xBBH", packet) for packet in sent if len(packet) == 16]

    began = int.from_bytes(sent[0][4:8])
    assert keys == [
        (0x80 | 96, began, 11, 10, 160),
        *((96, began, 11, 10, ticks) for ticks in (320, 480, 640)),
        *[(96, began, 11, 0x80 | 10, 800)] * 3,
    ]
    assert set(np.diff([int.from_bytes(packet[2:4]) for packet in sent]) % 2**16) == {1}


def test_a_scenario_with_a_key_is_an_error_if_the_agent_takes_none():
    ours = dialect(script=script_of("dtmf"))
    ours.agree(Media("audio", 1, "RTP/AVP", ("0",), address="192.0.2.1"))

    assert "telephone-event" in ours.tick(20)[0].reason


@pytest.mark.parametrize(("two_way_frames", "ending"), [(0, Refused), (1, Ended)])
def test_nothing_is_sent_on_hold_and_a_long_one_ends_the_call(two_way_frames, ending):
    ours = dialect()
    for _ in range(two_way_frames):
        ours.tick(0)
    ours.agree(Media("audio", 1, "RTP/AVP", ("0",), (("sendonly", ""),), "192.0.2.1"))

    assert not ours.audio(SILENCE)
    events = [type(event) for n in range(100) for event in ours.tick(20 * n)]
    assert [each for each in events if each is not Signalled] == [ending]


class Through:
    """An agent whose packets pass through `change`."""

    closed = None

    def __init__(self, change, **times):
        self.agent, self.change, self.heard = RtpStopwatch(**times), change, []

    def receive(self, packet):
        self.heard.append(packet)
        return [changed for each in self.agent.receive(packet) if (changed := self.change(each))]


def test_a_stop_is_measured_through_jitter_with_no_buffer_in_it():
    delays_ms = iter([0, *(Random(n).uniform(0, 50) for n in range(999))])
    agent = Through(lambda packet: (next(delays_ms), packet), stop_ms=437)

    recording = converse(agent, SCRIPT, RULES, dialect=dialect()).recording()
    assert stop_ms_of(recording, SCRIPT) == pytest.approx(437, abs=2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda packet: None, "no RTP came"), (lambda packet: b"\x80\x12" + packet[2:], "payload type 18")],
)
def test_one_way_audio_is_named_and_not_held_against_the_agent(change, cause):
    refusal = converse(Through(change), SCRIPT, RULES, dialect=dialect()).refusal

    assert refusal.reason.startswith("one-way audio")
    assert cause in refusal.reason


def test_lost_packets_are_not_sent_and_leave_holes_in_the_sequence():
    wire, agent = Transport(loss_pct=20, seed=3), Through(lambda packet: packet)
    converse(agent, SCRIPT, RULES, replace(plain_stems(SCRIPT), lossy_wire=wire), dialect=dialect())

    kept = np.flatnonzero(~np.array(list(islice(lost(20, 40, 3), 400))))[: len(agent.heard)]
    numbers = [int.from_bytes(packet[2:4]) for packet in agent.heard]
    assert list(np.diff(numbers) % 2**16) == list(np.diff(kept))
    assert max(np.diff(kept)) > 1


def test_loss_is_made_once_on_packets_for_sip_and_in_the_sound_otherwise(monkeypatch):
    stems = plain_stems(SCRIPT, transport=Transport(loss_pct=5))
    monkeypatch.setattr(Studio, "render_lines", lambda *_, **__: stems)
    routes = {"protocol": "sip", "url": "sip:a@127.0.0.1"}, {"protocol": "twilio", "url": "ws://127.0.0.1"}
    sip, twilio = (Studio(None, None).render(planned(route)[1]) for route in routes)

    assert (sip.transport.loss_pct, sip.lossy_wire.loss_pct) == (0, 5)
    assert (twilio.transport.loss_pct, twilio.lossy_wire) == (5, None)
