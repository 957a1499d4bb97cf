"""Every event here, in both directions, must be one of the OpenAI SDK's types, with no field to spare."""

import base64
import json

import numpy as np
import pytest
from openai.types.realtime import RealtimeClientEvent, RealtimeServerEvent
from pydantic import TypeAdapter, ValidationError

from orchestrator.spec import AgentSettings
from presets.model import FRAME_MS
from reference_agent.sessions.openai_realtime import RealtimeSession
from scenarios.script.model import Limits, Rules
from tests.support.bench import Case
from tests.support.conformance import CUT_IN, reference_scoring
from tests.support.scripts import script_of
from tests.support.staged import result
from tests.support.virtual import plain_stems, setup
from tests.support.wires.frameworks import RealtimeWire
from workers.engine.call import Call
from workers.engine.switchboard import Switchboard
from workers.protocols.openai_realtime import MAX_ROUNDS, OpenAIRealtime

FROM_CLIENT, FROM_SERVER = TypeAdapter(RealtimeClientEvent), TypeAdapter(RealtimeServerEvent)
SCRIPT = script_of("silent-caller")
STARTED, STOPPED = "input_audio_buffer.speech_started", "input_audio_buffer.speech_stopped"


def strictly(types, message):
    types.validate_json(message, strict=True, extra="forbid")
    return json.loads(message)


class Server:
    """Plays the server's part by hand."""

    def __init__(self, options=None, script=SCRIPT, **settings):
        rate_hz = 16000 if (options or {}).get("audio_format", "pcm") == "pcm" else 8000
        route = {"protocol": "openai-realtime", "rate_hz": rate_hz, "options": options or {}}
        dialect = OpenAIRealtime(setup(script, AgentSettings(**settings), **route))
        self.call = Call(dialect, script, Rules(Limits()), plain_stems(script, rate_hz))
        self.now_ms, self._board = 0, Switchboard(rate_hz)
        self._board.add(self.call)
        self.opening = self.wait(FRAME_MS)

    def wait(self, length_ms):
        messages = []
        for _ in range(length_ms // FRAME_MS):
            messages += self.call.due(self.now_ms)
            self._board.prepare()
            self.now_ms += FRAME_MS
        return [strictly(FROM_CLIENT, message) for message in messages]

    def send(self, kind, **fields):
        strictly(FROM_SERVER, message := json.dumps({"type": kind, "event_id": "e", **fields}))
        return [strictly(FROM_CLIENT, reply) for reply in self.call.receive(message.encode(), self.now_ms)]

    def speak(self, item, length_ms=0, response="r", pcm=None):
        delta = base64.b64encode(pcm or np.full(24 * length_ms, 5000, "<i2").tobytes()).decode()
        return self.send("response.output_audio.delta", **place(item, response), delta=delta)

    def begin(self, response="r"):
        self.send("response.created", response={"id": response})

    def end(self, response="r", status="completed", **more):
        return self.send("response.done", response={"id": response, "status": status, **more})

    def hear_speech(self):
        return self.send(STARTED, item_id="turn", audio_start_ms=0)

    def use_tool(self, name, arguments="{}"):
        where = {"item_id": "i", "response_id": "r", "output_index": 0}
        self.send(
            "response.function_call_arguments.done", **where, call_id="c", name=name, arguments=arguments
        )

    def played_ms(self):
        self.wait(1000)
        recording = self.call.recording()
        return np.count_nonzero(recording.agent) * 1000 / recording.rate_hz

    def told(self, *kinds):
        return [e.model_dump(exclude_none=True) for e in self.call.recording().trace if e.type in kinds]


def place(item, response="r"):
    return {"item_id": item, "response_id": response, "output_index": 0, "content_index": 0}


def truncation(item, end_ms):
    return {"type": "conversation.item.truncate", "item_id": item, "content_index": 0, "audio_end_ms": end_ms}


@pytest.mark.parametrize("spoilt", [{"audio_end_ms": 1.5}, {"audio_end_ms": "1"}, {"audio_ends_ms": 1}])
def test_the_check_against_the_sdk_is_strict(spoilt):
    with pytest.raises(ValidationError):
        strictly(FROM_CLIENT, json.dumps(truncation("a", 1) | spoilt))


def test_the_matrix_sets_endpointing_over_the_users_own_session():
    turns = {"threshold": 0.7, "silence_duration_ms": 100}
    session = {"audio": {"input": {"turn_detection": turns}, "output": {"voice": "marin"}}}
    update, greet = Server({"session": session, "instructions": "Be brief."}, endpointing_ms=900).opening
    audio = update["session"]["audio"]

    assert audio["input"]["turn_detection"] == {
        "type": "server_vad",
        "threshold": 0.7,
        "silence_duration_ms": 900,
        "create_response": True,
        "interrupt_response": True,
    }
    assert audio["output"] == {"voice": "marin", "format": {"type": "audio/pcm", "rate": 24000}}
    assert update["session"]["instructions"] == "Be brief."
    assert greet == {"type": "response.create"}


def test_an_agent_that_does_not_greet_is_not_asked_to():
    opening = Server(script=SCRIPT.model_copy(update={"greets": False})).opening

    assert [message["type"] for message in opening] == ["session.update"]


@pytest.mark.parametrize(
    ("name", "silence"), [("pcm", bytes(960)), ("pcmu", b"\xff" * 160), ("pcma", b"\xd5" * 160)]
)
def test_each_frame_is_20_ms_in_the_format_asked_for(name, silence):
    server = Server({"audio_format": name})

    assert server.opening[0]["session"]["audio"]["input"]["format"]["type"] == f"audio/{name}"
    assert [base64.b64decode(message["audio"]) for message in server.wait(40)] == [silence] * 2


def test_each_item_is_truncated_to_what_was_played_of_it_though_its_response_is_done():
    server = Server()
    for item, length_ms in (("played", 200), ("playing", 1000), ("queued", 500)):
        server.speak(item, length_ms)
    server.send("response.output_audio_transcript.done", **place("playing"), transcript="Hello there.")
    server.end()
    server.wait(500)

    assert server.hear_speech() == [truncation("playing", 300), truncation("queued", 0)]
    assert server.hear_speech() == []
    assert server.played_ms() == 500
    assert server.told("prompt_started", "prompt_ended") == [
        {"at_ms": 20, "type": "prompt_started", "id": "played"},
        {"at_ms": 220, "type": "prompt_ended", "id": "played", "interrupted": False},
        {"at_ms": 220, "type": "prompt_started", "id": "playing", "text": "Hello there."},
        {"at_ms": 520, "type": "prompt_ended", "id": "playing", "interrupted": True},
    ]


def test_time_spent_waiting_for_audio_is_not_time_played():
    server = Server()
    server.speak("a", 100)
    server.wait(400)
    server.speak("a", 1000)
    server.wait(200)

    assert server.hear_speech() == [truncation("a", 300)]


def test_late_deltas_are_dropped_and_the_next_response_plays():
    server = Server()
    server.begin()
    server.speak("a", 1000)
    server.wait(200)
    server.hear_speech()

    assert server.speak("a", 300) == []
    assert server.speak("b", 300) == [truncation("b", 0)]
    server.send("response.output_audio_transcript.done", **place("a"), transcript="The first half")
    server.end(status="cancelled")
    server.speak("c", 140, response="next")
    assert server.played_ms() == 340
    assert not any("text" in prompt for prompt in server.told("prompt_started"))


def test_speech_after_a_prompt_has_played_cuts_nothing():
    server = Server()
    server.speak("a", 100)
    server.end()
    server.wait(200)

    assert server.hear_speech() == []
    assert server.told("barge_in") == []


def test_a_sample_may_be_split_between_deltas():
    server, pcm = Server(), np.full(2400, 5000, "<i2").tobytes()
    server.speak("a", pcm=pcm[:1001])
    server.speak("a", pcm=pcm[1001:])
    server.wait(200)

    assert server.call.recording().agent[400:1920] == pytest.approx(5000, abs=30)


@pytest.mark.parametrize(("setting", "is_heard"), [("bargein", False), ("kill_on_barge_in", True)])
def test_a_prompt_that_may_not_be_cut_plays_on_and_only_bargein_off_drops_the_input(setting, is_heard):
    server = Server(**{setting: False})
    server.speak("a", 100)
    frames = [server.call.dialect.audio(np.full(320, 5000, np.int16).tobytes())[0] for _ in range(8)]
    loud = [any(base64.b64decode(json.loads(frame)["audio"])) for frame in frames]

    assert server.opening[0]["session"]["audio"]["input"]["turn_detection"]["interrupt_response"] is False
    assert loud == [is_heard] * 6 + [True] * 2
    assert server.hear_speech() == []
    assert server.played_ms() == 100


def test_the_config_is_what_the_server_says_and_not_what_was_asked():
    server = Server(endpointing_ms=900)
    turns = {"type": "server_vad", "silence_duration_ms": 500}
    server.send(
        "session.updated", session={"type": "realtime", "audio": {"input": {"turn_detection": turns}}}
    )

    (config,) = server.told("config")
    assert (config["endpointing_ms"], config["supported_bargeintypes"]) == (500, ("speech",))


def test_a_late_transcript_is_timed_at_the_end_of_its_turn():
    server = Server()
    server.hear_speech()
    server.wait(600)
    server.send(STOPPED, item_id="turn", audio_end_ms=600)
    server.wait(2000)
    heard = {"item_id": "turn", "content_index": 0, "usage": {"type": "duration", "seconds": 1}}
    server.send("conversation.item.input_audio_transcription.completed", **heard, transcript="Wait")

    assert server.told("transcript") == [
        {"at_ms": 620, "type": "transcript", "text": "Wait", "final": True, "start_ms": 0}
    ]


def test_tools_are_answered_from_stubs_once_their_response_is_done():
    server = Server({"tool_results": {"slots": ["9:00"]}})
    server.use_tool("slots", '{"day": 3}')
    server.use_tool("book", "{broken")
    *answers, again = server.end()

    assert [json.loads(answer["item"]["output"]) for answer in answers] == [["9:00"], {"status": "ok"}]
    assert again == {"type": "response.create"}
    assert [call["arguments"] for call in server.told("tool_call")] == [{"day": 3}, "{broken"]


def test_the_tool_calls_of_a_cancelled_response_are_not_made():
    server = Server()
    server.use_tool("book")

    assert server.end(status="cancelled") == server.end() == []
    assert server.told("tool_call") == []


def test_a_model_that_calls_tools_in_a_loop_is_left_waiting():
    server, asked = Server(), 0
    for _ in range(2 * MAX_ROUNDS):
        server.use_tool("book")
        asked += server.end().count({"type": "response.create"})

    assert asked == MAX_ROUNDS


@pytest.mark.parametrize(
    ("code", "message", "wait_s"),
    [
        ("rate_limit_exceeded", "Please try again in 6.5s.", 6.5),
        ("rate_limit_exceeded", "Please try again in 250ms.", 0.25),
        ("rate_limit_exceeded", "Slow down.", 1),
        ("insufficient_quota", "Check your plan.", None),
    ],
)
def test_a_limit_on_the_account_voids_the_call(code, message, wait_s):
    error, by_event, by_response = {"type": "tokens", "code": code, "message": message}, Server(), Server()
    by_event.send("error", error=error)
    by_response.end(status="failed", status_details={"type": "failed", "error": error})

    assert by_event.call.refusal.retry_after_s == by_response.call.refusal.retry_after_s == wait_s


def test_a_refused_session_voids_the_call_and_a_later_error_does_not():
    refused, other_format, going = Server(), Server(), Server()
    error = {"type": "invalid_request_error", "message": "Unknown parameter: 'session.vioce'."}
    refused.send("error", error=error | {"event_id": refused.opening[0]["event_id"]})
    audio = {"output": {"format": {"type": "audio/pcmu"}}}
    other_format.send("session.updated", session={"type": "realtime", "audio": audio})
    going.send("session.updated", session={"type": "realtime"})
    going.send("error", error=error)

    assert "session.vioce" in refused.call.refusal.reason
    assert "options.audio_format" in other_format.call.refusal.reason
    assert not going.call.ending


@pytest.mark.parametrize(
    "message",
    [
        [],
        {"type": "response.output_audio.delta", "delta": "AAAA"},
        {"type": "response.output_audio.delta", **place("a"), "delta": "no base64"},
        {"type": "response.output_audio.delta", **place("a" * 1000), "delta": ""},
        {
            "type": "session.updated",
            "session": {"audio": {"input": {"turn_detection": {"silence_duration_ms": -1}}}},
        },
    ],
)
def test_an_event_that_cannot_be_used_is_a_violation(message):
    call = Server().call
    call.receive(json.dumps(message).encode(), 20)

    assert [event.type for event in call.recording().events] == ["violation"]


class CheckedWire(RealtimeWire):
    def __init__(self, **options):
        self.options, self.kinds = options, set()

    def session_class(self, *args):
        wire = self

        class Checked(RealtimeSession):
            def opening(self):
                return self._checked(FROM_SERVER, super().opening())

            def receive(self, message):
                return self._checked(FROM_SERVER, super().receive(*self._checked(FROM_CLIENT, [message])))

            def _checked(self, types, messages):
                wire.kinds |= {strictly(types, message)["type"] for message in messages}
                return messages

        return Checked(*args)


def test_a_whole_call_with_the_reference_agent_keeps_to_the_sdks_types():
    wire = CheckedWire(audio_format="pcma")

    assert result(reference_scoring(wire, Case("misheard-request"), controls=False)) == "pass"
    assert result(reference_scoring(wire, Case(""), CUT_IN, controls=False, understands="false")) == "pass"
    assert "error" not in wire.kinds
    assert wire.kinds >= {
        "session.updated",
        "response.function_call_arguments.done",
        "conversation.item.create",
        "conversation.item.truncated",
        "conversation.item.input_audio_transcription.completed",
        "response.output_audio_transcript.done",
        STOPPED,
    }


@pytest.mark.parametrize(
    ("error", "quoted"),
    [
        ({"type": "server_error", "message": "Please retry."}, "Please retry."),
        ({"type": "invalid_request_error", "code": "model_not_found"}, "model_not_found"),
        ({"type": "invalid_request_error", "code": "a_new_code"}, "a_new_code"),
        (None, "no cause given"),
    ],
)
def test_a_response_that_fails_voids_the_call_and_is_quoted(error, quoted):
    server = Server()
    server.send("session.updated", session={"type": "realtime"})
    server.end(status="failed", status_details={"type": "failed", "error": error})

    assert quoted in server.call.refusal.reason
    assert server.call.refusal.retry_after_s is None


def test_an_error_of_the_server_voids_the_call_at_any_time():
    server = Server()
    server.send("session.updated", session={"type": "realtime"})
    server.send("error", error={"type": "server_error", "message": "Please retry."})

    assert "Please retry." in server.call.refusal.reason
