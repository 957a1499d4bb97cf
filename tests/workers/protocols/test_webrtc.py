"""Opus, RTVI on a data channel and LiveKit's events, on virtual time."""

import numpy as np
import pytest
from livekit.protocol import models
from scipy.signal import correlate

from orchestrator.errors import InputError
from orchestrator.service.hosts import require_route_allowed
from orchestrator.service.submit import plan_submission
from orchestrator.settings import Settings
from presets.g711 import decode_ulaw
from reference_agent.sessions.webrtc import OpusEnd, streamed
from scenarios.record.recording import Recording, Said, Signalled
from scenarios.record.trace import merged
from scenarios.script.model import Limits, Rules
from scenarios.timeline.hearing import RTP_BEGAN, RTP_HOLE, Hearing
from scenarios.timeline.likeness import Speech, find_place, turns
from tests.support.bench import equipment
from tests.support.conformance import cut_in_script, planned, stopwatch_call, stopwatch_scoring
from tests.support.scripts import script_of
from tests.support.stopwatch import utterance
from tests.support.virtual import place
from tests.support.webrtc import OpusStopwatch
from tests.support.wires.webrtc import WIRES, HexStopwatch
from workers.protocols.base import Audio, Ended, Malformed, Refused, Setup, Traced
from workers.protocols.livekit import LiveKit
from workers.protocols.webrtc import WebRtc

WEB, ROOM = WIRES
RULES = Rules(Limits())


def opened(kind, wire):
    _, spec = planned(wire.route())
    dialect = kind(Setup("test", spec.route, spec.settings, spec.script))
    dialect.opening()
    return dialect


# Opus.


class Listener(OpusStopwatch):
    """Keeps what it said and heard, on its own clock."""

    def __post_init__(self):
        super().__post_init__()
        self.heard, self.numbers = [], []

    def receive(self, message):
        if not isinstance(message, str):
            self.numbers.append(int.from_bytes(message[2:4]))
        return super().receive(message)

    def hear(self, samples):
        self.heard.append(samples)
        return super().hear(samples)


def test_the_codecs_delay_is_in_neither_the_stop_nor_the_cue_nor_the_callers_track():
    """Left in, it would add 13 ms to the first two."""
    script, agent = cut_in_script(700), Listener(stop_ms=333)

    recording = stopwatch_call(WEB, script, RULES, wrap=lambda _: agent).recording()

    (line,) = (event for event in recording.events if isinstance(event, Said))
    first_heard_ms = np.flatnonzero(np.abs(np.concatenate(agent.heard)) > 500)[0] / 8
    began_ms, sent_ms = (
        np.flatnonzero(np.abs(track) > 500)[0] / 16 for track in (recording.agent, recording.caller)
    )
    assert stopwatch_scoring(WEB, recording, script, RULES).stop_ms == pytest.approx(333, abs=4)
    # The agent begins as its first frame ends.
    assert line.start_ms - began_ms == pytest.approx(first_heard_ms - 20, abs=2)
    assert sent_ms == pytest.approx(line.start_ms, abs=1)


@pytest.mark.parametrize("gain_db", [-0.1, 0.1])
def test_a_prompts_own_pause_is_found_in_a_control_call_though_opus_has_changed_its_samples(gain_db):
    """A few more or fewer samples are then loud. Missed, the pause would be taken for a stop."""
    prompt = decode_ulaw(np.frombuffer(utterance((2200, 400, 2500, 3000)), np.uint8))
    prompt = prompt * np.random.default_rng(1).random(len(prompt))
    began = Signalled(0, "caller", RTP_BEGAN, {"codec": "opus"})
    call, control = (
        Hearing(
            Recording(8000, np.zeros(len(prompt), np.int16), (prompt * gain).astype(np.int16), (began,)), -45
        )
        for gain in (10 ** (gain_db / 20), 1)
    )

    place = find_place(Speech(call, 0, call.end_ms), call.sounds[0].end_ms, turns([control], None))

    assert place.quiet_ms == pytest.approx(400, abs=60)


def through(preset):
    _, spec = planned(WEB.route(), preset={"name": "p", **preset}, limits={"max_call_s": 4})
    agent, dialect = Listener(stop_ms=None), WebRtc(Setup("test", spec.route, spec.settings, spec.script))
    place(agent, spec.script, Rules(spec.limits), equipment()[1].render(spec), dialect=dialect)
    return agent


def test_an_echo_reaches_the_agent_at_the_presets_delay_and_loss():
    agent = through({"echo_loss_db": 12, "echo_delay_ms": 120, "echo_source": "bridge"})

    heard = np.concatenate(agent.heard).astype(float)
    said = np.pad(decode_ulaw(np.frombuffer(agent.greeting, np.uint8)), (160, 0))[: len(heard)].astype(float)
    delay = int(correlate(heard, said).argmax()) - len(said) + 1
    assert delay / 8 == pytest.approx(120, abs=1)
    assert 20 * np.log10(said[:-delay].std() / heard[delay:].std()) == pytest.approx(12, abs=1)


def test_a_presets_loss_is_made_of_packets_that_never_come():
    numbers = through({"loss_pct": 20}).numbers

    assert 0.1 < 1 - len(numbers) / (numbers[-1] - numbers[0] + 1) < 0.3


def test_speech_that_is_lost_on_its_way_to_us_is_a_hole_and_not_a_stop():
    dialect, agent, events = opened(WebRtc, WEB), OpusEnd(), []
    frames = decode_ulaw(np.frombuffer(utterance((3000,)), np.uint8)).reshape(-1, 160)

    for number, frame in enumerate(frames):
        packet = agent.packet(frame)
        events += [] if 50 <= number < 65 else dialect.receive(packet, number * 20, is_text=False)
        events += dialect.tick(number * 20)

    (hole,) = (event for event in events if isinstance(event, Signalled) and event.name == RTP_HOLE)
    assert (hole.at_ms, hole.fields) == (1000, {"length-ms": "300"})


def test_a_packet_that_is_not_opus_or_that_floods_us_breaks_the_protocol():
    dialect, agent = opened(WebRtc, WEB), OpusEnd()

    (garbage,) = dialect.receive(agent.packet()[:12] + b"\xff\xff\xff", 0, is_text=False)
    kinds = [type(event) for _ in range(300) for event in dialect.receive(agent.packet(), 0, is_text=False)]

    assert garbage == Malformed("the agent sent a packet that is not Opus")
    assert (kinds[0], kinds[-1]) == (Audio, Malformed)


def test_a_call_with_no_packet_at_all_is_an_error_and_not_the_agents_failure():
    assert "one-way audio" in opened(WebRtc, WEB).ended(10_000).reason


# RTVI.


@pytest.mark.parametrize(
    ("message", "kinds"),
    [
        ("a message of the bot's own design", []),
        ('{"type": "signalling", "message": {"type": "peerLeft"}}', [Ended]),
        ('{"label": "rtvi-ai", "type": "error", "data": {"error": "insufficient_quota"}}', [Refused]),
        ('{"label": "rtvi-ai", "type": "user-started-speaking"}', [Traced]),
        ('{"label": "rtvi-ai", "type": "bot-interrupted"}', []),
    ],
)
def test_what_a_message_on_the_data_channel_does(message, kinds):
    events = opened(WebRtc, WEB).receive(message.encode(), 100, is_text=True)

    assert [type(event) for event in events] == kinds


# LiveKit's events, in the order in which livekit-agents 1.8.10 sends them.


def state(name):
    return {"agent_state_changed": {"new_state": f"AS_{name.upper()}"}}


def caller(name):
    return {"user_state_changed": {"new_state": f"US_{name.upper()}"}}


def item(role, text, interrupted=False):
    message = {"role": role, "content": [{"text": text}], "interrupted": interrupted}
    return {"conversation_item_added": {"item": {"message": message}}}


RESUMED = {"agent_false_interruption": {"resumed": True}}
PAUSE = (
    (1000, state("speaking")),
    (2000, caller("speaking")),
    (2400, state("listening")),
    (3000, caller("listening")),
)


def trace_of(*timed, kinds=("prompt_started", "prompt_ended", "barge_in")):
    dialect, told = opened(LiveKit, ROOM), []
    for number, (at_ms, event) in enumerate(timed):
        for packet in streamed(str(number), **event):
            told += (each.event for each in dialect.receive(bytes(packet), at_ms, is_text=True))
    trace = merged(tuple(told), tuple(dialect.final_trace(60_000)))
    return [
        tuple(each.model_dump(exclude_none=True, exclude={"id"}).values())
        for each in trace
        if each.type in kinds
    ]


def test_a_prompt_that_plays_out_is_told_with_its_text():
    trace = trace_of(
        (1000, state("speaking")), (4000, item("ASSISTANT", "Hello")), (4000, state("listening"))
    )

    assert trace == [(1000, "prompt_started", "Hello"), (4000, "prompt_ended", False)]


def test_a_cut_prompt_ends_where_it_was_paused_and_its_history_holds_what_was_heard():
    events = *PAUSE, (3500, item("ASSISTANT", "Hel", True)), (3500, item("USER", "Stop"))

    assert trace_of(*events) == [(1000, "prompt_started"), (2400, "barge_in"), (2400, "prompt_ended", True)]
    assert trace_of(*events, kinds=["history"])[-1][-1] == (
        {"role": "assistant", "text": "Hel", "interrupted": True},
        {"role": "user", "text": "Stop", "interrupted": False},
    )


@pytest.mark.parametrize("order", [(state("speaking"), RESUMED), (RESUMED, state("speaking"))])
def test_a_prompt_that_is_resumed_is_one_prompt_and_is_not_said_to_have_played_undisturbed(order):
    trace = trace_of(*PAUSE, *((5000, each) for each in order), (7000, item("ASSISTANT", "Hello")))

    assert trace == [(1000, "prompt_started", "Hello"), (2400, "barge_in"), (7000, "prompt_ended")]


@pytest.mark.parametrize("events", [[RESUMED], []])
def test_a_pause_for_a_noise_passes_across_a_skip_only_if_the_agent_says_that_it_resumed(events):
    class Pausing(HexStopwatch):
        def receive(self, message):
            told = []
            if self.now_ms in (0, 4000):
                self._unsent = utterance((3000,), seed=3) if self.now_ms else self._unsent
                told = [state("listening"), state("speaking"), *(events if self.now_ms else ())]
            packets = [packet.hex() for n, each in enumerate(told) for packet in streamed(str(n), **each)]
            return [*packets, *super().receive(message)]

    steps = [{"do": "cut-in", "sound": "cough", "prompt": "greeting", "at": {"into_ms": 1000}}]
    script = script_of("noise-burst", steps=steps)
    agent = Pausing(endpointing_ms=None)

    recording = stopwatch_call(ROOM, script, RULES, wrap=lambda _: agent).recording()

    (judged,) = (
        each for each in stopwatch_scoring(ROOM, recording, script, RULES).verdicts if each.check == "ignores"
    )
    assert (judged.outcome == "pass") == bool(events), judged.reason


def test_a_prompt_that_is_kept_out_of_the_history_is_not_joined_to_the_next():
    states = (1000, state("speaking")), (2000, state("listening")), (3000, state("speaking"))

    assert trace_of(*states, (4000, item("ASSISTANT", "Second"))) == [
        (1000, "prompt_started"),
        (2000, "prompt_ended"),
        (3000, "prompt_started", "Second"),
        (4000, "prompt_ended", False),
    ]


def test_a_tool_call_is_told_once_when_it_starts():
    call = {"call_id": "a", "name": "book", "arguments": '{"day": 4}'}
    started = {"tool_execution_updated": {"started": {"function_call": call}}}
    done = {"function_tools_executed": {"function_calls": [call, {"call_id": "b", "name": "pay"}]}}

    trace = trace_of((100, started), (900, done), kinds=["tool_call"])

    assert trace == [(100, "tool_call", "book", {"day": 4}), (900, "tool_call", "pay")]


def test_a_providers_error_voids_the_call_and_bad_packets_break_the_protocol():
    dialect = opened(LiveKit, ROOM)
    headers = (
        models.DataPacket(stream_header={"stream_id": str(n), "topic": "lk.agent.session"})
        for n in range(101)
    )
    packets = *streamed("e", error={"message": "status_code=429"}), b"\xff\xff\xff"

    events = [
        event
        for packet in (*packets, *(each.SerializeToString() for each in headers))
        for event in dialect.receive(bytes(packet), 0, is_text=True)
    ]

    assert [type(event) for event in events] == [Refused, Malformed, Malformed]


# Planning.


@pytest.mark.parametrize(
    ("wire", "change", "said"),
    [
        (WEB, {"url": "ws://127.0.0.1:7860/api/offer"}, "does not start with http"),
        (WEB, {"options": {"stun_url": "turn:relay.example"}}, "TURN is not supported"),
        (ROOM, {"url": "wss://mine.livekit.cloud"}, "reached by protocol: sip"),
        (ROOM, {"url": "ws://livekit.example:7880"}, "not an address and port to listen on"),
        (ROOM, {"url": "ws://0.0.0.0:7880"}, "set options.api_secret"),
        (ROOM, {"options": {"api_secret": "in-the-clear"}}, "would be stored"),
        (ROOM, {"headers": {"X-Mode": "a"}}, "job's metadata"),
    ],
)
def test_a_route_that_cannot_work_is_refused_when_planning(wire, change, said):
    with pytest.raises(InputError, match=said):
        planned(wire.route() | change)


def test_a_room_may_listen_beyond_loopback_with_a_secret():
    route = ROOM.route("ws://0.0.0.0:7880") | {"options": {"api_secret": "{secret.LIVEKIT}"}}

    assert planned(route)[1].route.url == "ws://0.0.0.0:7880"


@pytest.mark.parametrize(
    ("route", "said"),
    [
        (ROOM.route(), "the service opens no port"),
        (
            WEB.route("http://127.0.0.1:1") | {"options": {"stun_url": "stun:stun.example"}},
            "stun.example:3478",
        ),
    ],
)
def test_the_service_refuses_a_room_and_a_stun_server_that_is_not_listed(lite_db, tmp_path, route, said):
    matrix = {"agent": {"name": "a", "routes": {"r": route}}, "matrix": {"scenario": "silent-caller"}}
    settings = Settings(home=tmp_path)

    with pytest.raises(InputError, match=said):
        plan_submission(lite_db, settings, matrix)
    with pytest.raises(InputError, match=said):
        require_route_allowed(planned(route)[1].route, settings)
