"""What the platform asks of a speech server, and what it makes of the answers."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.spec import AgentSettings
from reference_agent.speech.wire import read_request
from scenarios.record.recording import Signalled
from scenarios.script.model import Limits, Rules
from tests.support.scripts import script_of
from tests.support.speech_stopwatch import CHANNELS, call_to
from tests.support.virtual import setup
from workers.protocols.base import Malformed, Refused, Reply, Traced
from workers.protocols.mrcp.platform import Platform

RULES = Rules(Limits())
CUT_IN = script_of("interrupt", steps=[{"do": "cut-in", "say": "Wait, please!"}])


def sent(server, method):
    return [request for request in server.requests if request.method == method]


def headers(request, *names):
    return tuple(request.header(name) for name in names)


def items(request):
    return [" ".join(each.itertext()) for each in ElementTree.fromstring(request.body).find(".//{*}one-of")]


class Driven:
    """A platform whose greeting is playing, with the test as its server."""

    def __init__(self, script=CUT_IN, **asked):
        self.platform = Platform(setup(script, AgentSettings(**asked), protocol="mrcp"), CHANNELS)
        self.requests, self.events, self.now_ms = [], [], 0
        for _ in range(3):
            for request in self.tick():
                request.respond(state="COMPLETE" if request.method == "DEFINE-GRAMMAR" else "IN-PROGRESS")

    def tick(self, after_ms=20):
        self.now_ms, before = self.now_ms + after_ms, len(self.requests)
        self._take(self.platform.tick(self.now_ms))
        return self.requests[before:]

    def complete(self, method, cause):
        event = "SPEAK-COMPLETE" if method == "SPEAK" else "RECOGNITION-COMPLETE"
        sent(self, method)[-1].event(event, "COMPLETE", {"Completion-Cause": cause})

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def _take(self, events):
        self.events += events
        for event in events:
            if isinstance(event, Reply):
                self.requests.append(read_request(event.message, self._receive))

    def _receive(self, data):
        self._take(self.platform.receive(data, self.now_ms))


def test_the_matrix_and_the_options_reach_the_server_as_headers():
    options = {"incomplete_timeout_ms": 1500, "sensitivity": 0.3, "language": "en-GB", "voice": "Amy"}
    route = {
        "options": options | {"greeting": "<speak>Grüß Gott</speak>"},
        "parameters": {"a.b": 'x;"y"', "c": "1"},
    }
    asked = AgentSettings(kill_on_barge_in=False, endpointing_ms=450)
    _, server = call_to(CUT_IN, RULES, asked, route=route)
    speak, recognize = sent(server, "SPEAK")[0], sent(server, "RECOGNIZE")[0]

    assert headers(speak, "Kill-On-Barge-In", "Voice-Name", "Speech-Language") == ("false", "Amy", "en-GB")
    assert (speak.header("Content-Type"), speak.body.decode()) == (
        "application/ssml+xml",
        "<speak>Grüß Gott</speak>",
    )
    assert headers(recognize, "Speech-Complete-Timeout", "Speech-Incomplete-Timeout") == ("450", "1500")
    assert headers(recognize, "Sensitivity-Level", "Cancel-If-Queue") == ("0.30", "false")
    assert [each.header("Vendor-Specific-Parameters") for each in sent(server, "SET-PARAMS")] == [
        'a.b="x;\\"y\\"";c=1'
    ] * 2
    assert [request.id for request in server.requests] == list(range(1, len(server.requests) + 1))


def test_the_grammar_holds_each_whole_turn_of_the_script():
    steps = [{"do": "take-turn", "say": ["My number is", "four, two."]}]
    (grammar,) = sent(Driven(script_of("hesitation", steps=steps)), "DEFINE-GRAMMAR")

    assert items(grammar) == ["tell me more please", "my number is four two"]


def test_a_grammar_of_the_users_own_replaces_it():
    _, by_uri = call_to(CUT_IN, RULES, route={"options": {"grammar": "builtin:speech/transcribe"}})
    _, inline = call_to(CUT_IN, RULES, route={"options": {"grammar": "<grammar/>"}})

    assert (sent(by_uri, "DEFINE-GRAMMAR"), sent(by_uri, "RECOGNIZE")[0].body) == (
        [],
        b"builtin:speech/transcribe",
    )
    assert sent(inline, "DEFINE-GRAMMAR")[0].body == b"<grammar/>"


def test_start_of_input_is_relayed_at_once_and_the_result_becomes_a_transcript():
    call, server = call_to(CUT_IN, RULES, words="wait please")
    recording = call.recording()
    times = {event.name: event.at_ms for event in recording.events if isinstance(event, Signalled)}

    assert sent(server, "BARGE-IN-OCCURRED")[0].header("Proxy-Sync-Id") == "sync-7"
    assert times["BARGE-IN-OCCURRED"] == times["START-OF-INPUT"]
    assert [event.text for event in recording.trace if event.type == "transcript"] == ["wait please"]


def test_hotword_mode_lasts_as_long_as_the_prompt_and_then_the_timers_start():
    driven = Driven(bargeintype="hotword")
    driven.complete("SPEAK", "000 normal")
    for state in ("COMPLETE", "IN-PROGRESS", "COMPLETE"):
        driven.tick(1000)[0].respond(state=state)
    over_prompt, after = sent(driven, "RECOGNIZE")

    assert [each.method for each in driven.requests[-3:]] == ["STOP", "RECOGNIZE", "START-INPUT-TIMERS"]
    assert (over_prompt.header("Recognition-Mode"), after.header("Recognition-Mode")) == ("hotword", "normal")
    assert (over_prompt.body, items(driven.requests[1])) == (b"session:hotwords@talkover", ["operator"])


@pytest.mark.parametrize("cause", ["002 no-input-timeout", "003 hotword-maxtime", "001 no-match"])
def test_a_hotword_recognition_that_ends_with_no_match_stops_nothing_and_is_begun_again(cause):
    driven = Driven(bargeintype="hotword")
    driven.complete("RECOGNIZE", cause)
    driven.tick()

    assert [each.method for each in driven.requests[-2:]] == ["SPEAK", "RECOGNIZE"]


def test_a_server_that_kills_its_own_prompt_is_not_told_to_and_is_answered():
    driven = Driven()
    driven.complete("SPEAK", "001 barge-in")
    sent(driven, "RECOGNIZE")[0].event("START-OF-INPUT", "IN-PROGRESS")
    driven.complete("RECOGNIZE", "001 no-match")

    assert [each.method for each in driven.tick(2000)] == ["SPEAK", "RECOGNIZE"]
    assert not sent(driven, "BARGE-IN-OCCURRED")
    assert [each.event.interrupted for each in driven.of(Traced) if each.event.type == "prompt_ended"] == [
        True
    ]


@pytest.mark.parametrize(
    ("statuses", "reason"),
    [
        ({"RECOGNIZE": 403}, "failed RECOGNIZE (status 403)"),
        ({"SPEAK": 407}, "failed SPEAK (status 407). Fix: check options.voice"),
        ({"DEFINE-GRAMMAR": None}, "did not answer DEFINE-GRAMMAR within 8 s"),
    ],
)
def test_a_request_that_fails_makes_the_call_an_error_and_not_a_verdict(statuses, reason):
    assert reason in call_to(CUT_IN, RULES, statuses=statuses)[0].refusal.reason


def test_a_recogniser_that_breaks_midway_makes_the_call_an_error():
    driven = Driven()
    driven.complete("RECOGNIZE", "006 recognizer-error")

    assert "006 recognizer-error" in driven.of(Refused)[0].reason


def test_a_prompt_that_is_neither_heard_nor_completed_makes_the_call_an_error():
    driven = Driven()
    driven.tick(10_000)
    driven.platform.heard_audio(driven.now_ms)
    driven.tick(10_000)
    assert not driven.of(Refused)

    driven.tick(2000)
    assert "neither audio nor SPEAK-COMPLETE" in driven.of(Refused)[0].reason


def test_a_message_on_the_wrong_channel_breaks_the_protocol():
    driven = Driven()
    sent(driven, "SPEAK")[0].event("SPEAK-COMPLETE", "COMPLETE", {"Channel-Identifier": "B2@speechsynth"})

    assert "which its channel never had" in driven.of(Malformed)[0].detail


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.sampled_from(["speech", "hotword"]),
    st.lists(
        st.tuples(
            st.integers(0, 20),
            st.sampled_from(["START-OF-INPUT", "RECOGNITION-COMPLETE", "SPEAK-COMPLETE", "NEW", 200, 402]),
            st.sampled_from(["PENDING", "IN-PROGRESS", "COMPLETE"]),
            st.sampled_from(["000 success", "001 x", "002", "", "x"]),
        ),
        max_size=25,
    ),
)
def test_messages_in_any_order_never_end_a_prompt_that_has_not_begun(mode, messages):
    driven = Driven(bargeintype=mode)
    for index, name, state, cause in messages:
        request = driven.requests[index % len(driven.requests)]
        answer = request.event if isinstance(name, str) else request.respond
        answer(name, state, {"Completion-Cause": cause, "Active-Request-Id-List": str(index)})
        driven.tick(400)

    begun = set()
    for event in (each.event for each in driven.of(Traced)):
        if event.type == "prompt_started":
            begun.add(event.id)
        elif event.type == "prompt_ended":
            assert event.id in begun
            begun.remove(event.id)


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_tshark_decodes_every_kind_of_request_that_we_send(tmp_path):
    steps = [
        {"do": "cut-in", "say": "operator"},
        {"do": "take-turn", "say": "Hello"},
        {"do": "cut-in", "press": "1", "under_hotword": "keep"},
    ]
    script, asked = script_of("interrupt", "hotword", steps=steps), {"bargeintype": "hotword"}
    route = {"parameters": {"a": "b c"}, "options": {"voice": "Amy", "sensitivity": 0.5}}
    _, server = call_to(
        script, Rules(Limits(), **asked), AgentSettings(**asked, endpointing_ms=450), route=route
    )
    (tmp_path / "hex").write_text("".join(f"0 {message.hex(' ')}\n" for message in server.messages))
    subprocess.run(["text2pcap", "-q", "-T", "40000,1544", tmp_path / "hex", tmp_path / "pcap"], check=True)
    names = ("Method", "reqID", "msg_len", "Kill-On-Barge-In", "Speech-Complete-Timeout", "Unknown-Header")
    fields = [part for name in (*(f"mrcpv2.{name}" for name in names), "_ws.expert") for part in ("-e", name)]
    command = [
        "tshark",
        "-n",
        "-r",
        tmp_path / "pcap",
        "-d",
        "tcp.port==1544,mrcpv2",
        "-T",
        "fields",
        *fields,
    ]
    decoded = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()

    assert [line.split("\t") for line in decoded] == [
        [
            *(each.method, str(each.id), str(len(message))),
            *("true" * (each.method == "SPEAK"), "450" * (each.method == "RECOGNIZE"), "", ""),
        ]
        for each, message in zip(server.requests, server.messages, strict=True)
    ]
    assert {each.method for each in server.requests} == {
        *(
            "SET-PARAMS",
            "DEFINE-GRAMMAR",
            "RECOGNIZE",
            "STOP",
            "START-INPUT-TIMERS",
            "SPEAK",
            "BARGE-IN-OCCURRED",
        )
    }
