"""Messages written here from the platforms' published types, and what each dialect makes of them."""

import json
from base64 import b64decode, b64encode

import numpy as np
import pytest

from scenarios.record.trace import PromptEnded, PromptStarted, ToolCall, Transcript
from tests.support.conformance import planned
from workers.protocols.base import Audio, Clear, Ended, Refused, Reply, Setup, Traced
from workers.protocols.hosted import elevenlabs, retell, vapi

URLS = {"elevenlabs": "api.elevenlabs.io", "vapi": "api.vapi.ai", "retell": "api.retellai.com"}


def setup_of(protocol, axes=None, parameters=None, **options):
    """Nothing here is dialled."""
    options = {"assistant_id" if protocol == "vapi" else "agent_id": "a"} | options
    route = {"protocol": protocol, "url": f"https://{URLS[protocol]}", "options": options}
    _, spec = planned(route | {"parameters": parameters or {}}, **axes or {})
    return Setup("test", spec.route, spec.settings, spec.script)


def tell(dialect, at_ms=0, **message):
    return list(dialect.receive(json.dumps(message).encode(), at_ms, is_text=True))


def start(dialect, heard="pcm_16000", spoken="pcm_16000"):
    event = {"conversation_id": "c", "user_input_audio_format": heard, "agent_output_audio_format": spoken}
    return tell(
        dialect, type="conversation_initiation_metadata", conversation_initiation_metadata_event=event
    )


@pytest.fixture
def eleven():
    dialect = elevenlabs.ElevenLabs(setup_of("elevenlabs", tool_results={"lookup": {"open": True}}))
    start(dialect)
    return dialect


def play(dialect, event_id, at_ms=0, size=32_000):
    event = {"audio_base_64": b64encode(bytes(size)).decode(), "event_id": event_id}
    return tell(dialect, at_ms, type="audio", audio_event=event)


@pytest.mark.parametrize(
    ("name", "bytes_per_s"), [("ulaw_8000", 8000), ("pcm_22050", 44_100), ("pcm_48000", 96_000)]
)
def test_elevenlabs_follows_the_servers_formats_and_loses_no_audio_from_before_it_named_them(
    name, bytes_per_s
):
    dialect, frame = elevenlabs.ElevenLabs(setup_of("elevenlabs")), np.zeros(320, np.int16).tobytes()
    assert not [message for _ in range(30) for message in dialect.audio(frame)]

    start(dialect, name, name)

    sent = [b64decode(json.loads(dialect.audio(frame)[0])["user_audio_chunk"]) for _ in range(20)]
    assert sum(map(len, sent)) == bytes_per_s
    assert len(play(dialect, 1, size=bytes_per_s)[0].samples) == 16_000


@pytest.mark.parametrize("cut_id", [2, 3])
def test_elevenlabs_drops_the_rest_of_a_cut_response_and_plays_the_next(eleven, cut_id):
    play(eleven, 2)

    assert tell(eleven, 400, type="interruption", interruption_event={"event_id": cut_id})[0] == Clear()
    assert [id_ for id_ in (1, 2, 3) if play(eleven, id_, 500)] == [3]


def test_elevenlabs_prompts_are_timed_as_they_play_and_only_a_cut_is_claimed(eleven):
    for id_, text in ((1, "Hello."), (2, "We open at nine.")):
        tell(eleven, type="agent_response", agent_response_event={"agent_response": text, "event_id": id_})
        play(eleven, id_, 100)
    tell(eleven, 1500, type="interruption", interruption_event={"event_id": 2})

    assert eleven.final_trace(5000) == [
        PromptStarted(at_ms=100, id="1", text="Hello."),
        PromptEnded(at_ms=1100, id="1"),
        PromptStarted(at_ms=1100, id="2", text="We open at nine."),
        PromptEnded(at_ms=1500, id="2", interrupted=True),
    ]


def test_elevenlabs_gets_its_pong_and_its_tools_result_and_each_tool_counts_once(eleven):
    call = {"tool_name": "lookup", "tool_call_id": "t", "event_id": 1}
    assert tell(eleven, type="ping", ping_event={"event_id": 7}) == [Reply(b'{"type":"pong","event_id":7}')]

    traced, reply = tell(eleven, type="client_tool_call", client_tool_call=call | {"parameters": {"day": 1}})

    assert traced == Traced(ToolCall(at_ms=0, name="lookup", arguments={"day": 1}))
    assert json.loads(reply.message)["result"] == '{"open":true}'
    for again in (call | {"tool_type": "client"}, call | {"tool_call_id": "u", "tool_type": "system"}):
        assert not tell(eleven, type="agent_tool_response", agent_tool_response=again)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("override_error", Refused), ("tts_cascade_error", Refused), ("max_duration_exceeded", Ended)],
)
def test_an_error_of_elevenlabs_is_not_the_agents_failure(eleven, kind, expected):
    assert [*map(type, tell(eleven, type="error", error_event={"code": 1011, "error_type": kind}))] == [
        expected
    ]


def test_elevenlabs_that_never_starts_or_names_an_unknown_format_is_an_error():
    dialect = elevenlabs.ElevenLabs(setup_of("elevenlabs"))
    for _ in range(751):
        assert not dialect.tick(0)
        dialect.audio(bytes(640))

    assert "did not start the conversation within 15 s" in dialect.tick(15_020)[0].reason
    assert "mp3_44100" in start(dialect, spoken="mp3_44100")[0].reason


def test_vapi_is_sent_the_matrixs_settings_beside_the_routes_own():
    own = {"stopSpeakingPlan": {"interruptionPhrases": ["stop"]}, "firstMessage": "Hi"}
    axes = {"endpointing_ms": 300, "settings.voice": 0.35}
    setup = setup_of("vapi", axes, {"name": "Ann"}, voice_seconds="{settings.voice}", overrides=own)

    sent = vapi.opening_request(setup).body["assistantOverrides"]

    assert sent["stopSpeakingPlan"] == {"interruptionPhrases": ["stop"], "numWords": 0, "voiceSeconds": 0.35}
    assert sent["startSpeakingPlan"]["waitSeconds"] == 0.3
    assert set(sent["startSpeakingPlan"]["transcriptionEndpointingPlan"].values()) == {0.3}
    assert (sent["firstMessage"], sent["variableValues"]) == ("Hi", {"name": "Ann"})


def test_a_matrix_with_no_settings_leaves_the_stored_agent_as_it_is():
    assert vapi.opening_request(setup_of("vapi")).body["assistantOverrides"].keys() == {"clientMessages"}
    assert retell.opening_request(setup_of("retell")).body == {"agent_id": "a", "direction": "inbound"}


def test_vapi_joins_a_split_sample_and_does_not_blame_the_agent_for_a_provider():
    dialect, sound = vapi.Vapi(setup_of("vapi")), np.array([1000, -2000], "<i2").tobytes()
    heard = [each for part in (sound[:3], sound[3:]) for each in dialect.receive(part, 0, is_text=False)]

    assert [each.samples.tolist() for each in heard if isinstance(each, Audio)] == [[1000], [-2000]]
    assert not tell(dialect, type="transcript", role="assistant", transcriptType="final", transcript="Hello")
    for reason, is_void in (
        ("pipeline-error-deepgram-transcriber-failed", True),
        ("assistant-ended-call", False),
    ):
        (event,) = tell(dialect, type="status-update", status="ended", endedReason=reason)
        assert isinstance(event, Refused) == is_void


def test_retell_is_sent_the_matrixs_settings():
    setup = setup_of(
        "retell", {"endpointing_ms": 600, "bargein": False}, stt_provider="soniox", responsiveness=0
    )

    assert retell.opening_request(setup).body["agent_override"]["agent"] == {
        "interruption_sensitivity": 0,
        "responsiveness": 0,
        "stt_mode": "custom",
        "custom_stt_config": {"provider": "soniox", "endpointing_ms": 600},
    }


def growing(*versions):
    dialect = retell.Retell(setup_of("retell"))
    for at_ms, content in versions:
        item = {"id": "u", "role": "user", "content": content, "time_sec": 1}
        tell(dialect, at_ms, type="transcript_updated", transcripts=[item])
    return dialect


def test_retells_utterance_that_grows_over_two_lines_gives_each_its_own_words():
    dialect = growing((1000, "wait"), (1300, "Wait, please."), (4000, "Wait please, Tuesday."))

    assert dialect.final_trace(9000) == [
        Transcript(at_ms=1000, text="wait", final=False),
        Transcript(at_ms=1300, text="Wait, please."),
        Transcript(at_ms=4000, text="Tuesday."),
    ]


@pytest.mark.parametrize(("lost_ms", "events"), [(3000, 0), (8900, 1)])
def test_retells_trace_is_dropped_if_its_monitor_was_lost_before_the_calls_end(lost_ms, events):
    dialect = growing((1000, "wait"))

    dialect.lose_monitor("the connection was lost", lost_ms)

    assert len(dialect.final_trace(9000)) == events
