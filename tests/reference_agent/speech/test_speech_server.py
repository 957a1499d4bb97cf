"""The reference speech server, called on virtual time with real voices."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reference_agent.speech.wire import BadRequest, read_request
from tests.support.bench import equipment
from tests.support.speech_server import InMemory, dial
from tests.support.staged import result
from workers.protocols.mrcp.messages import parse, request

HOTWORD, UNKILLABLE = {"bargeintype": "hotword"}, {"kill_on_barge_in": False}


@pytest.mark.parametrize(
    ("scenario", "axes", "fault", "kind"),
    [
        ("queued-prompts", {}, "keeps-queue", "queue-survived"),
        ("interrupt-greeting", {}, "slow-detector", "detected-late"),
        ("interrupt-greeting", {}, "finishes-sentence", "played-after-barge-in"),
        ("interrupt-greeting", UNKILLABLE, "ignores-protection", "stopped-wrongly"),
        ("hotword-hit", HOTWORD, "ignores-match", "did-not-stop"),
        ("hotword-miss", HOTWORD, "hotword-stops-on-speech", "stopped-wrongly"),
        ("hotword-miss", HOTWORD, "raises-no-match", "raised-no-match"),
        ("chunked-number", {"endpointing_ms": 1000}, "drops-first-word", "words-lost"),
    ],
)
def test_the_fault_free_server_passes_and_a_planted_fault_is_named(scenario, axes, fault, kind):
    sound, faulty = (dial(scenario, each, **axes)[0] for each in (None, fault))

    assert (result(sound), result(faulty)) == ("pass", kind), (sound.reason, faulty.reason)


@pytest.mark.parametrize("scenario", ["dtmf", "split-utterance"])
def test_the_fault_free_server_is_shown_to_have_heard_the_caller(scenario):
    scoring, _ = dial(scenario)

    assert {each.outcome for each in scoring.verdicts if each.check == "heard"} == {"pass"}


def test_the_endpointing_that_was_asked_for_is_what_the_calls_show():
    for endpointing_ms, expected in ((300, "cut-off-caller"), (1000, "pass")):
        scoring, _ = dial("hesitation", endpointing_ms=endpointing_ms)

        assert result(scoring) == expected
        assert scoring.configuration.measured_endpointing_ms == pytest.approx(endpointing_ms, abs=100)


def ask(server, resource, method, id_, headers=None, body=b""):
    message = request(method, id_, {"Channel-Identifier": server.channels[resource], **(headers or {})}, body)
    return parse(server.receive(message.decode())[0].encode())


def test_it_says_any_text():
    server = InMemory(equipment()[0])
    ssml = {"Content-Type": "application/ssml+xml"}
    ask(server, "speechsynth", "SPEAK", 1, ssml, b"<speak>Good <emphasis>day</emphasis></speak>")
    sent = [message for _ in range(200) for message in server.tick(0)]

    assert 10 < sum(isinstance(each, bytes) and len(set(each[12:])) > 20 for each in sent) < 100
    assert [parse(each.encode()).cause for each in sent if isinstance(each, str)] == [0]


def test_it_refuses_what_the_rfc_says_to():
    server, uris = InMemory(equipment()[0]), {"Cancel-If-Queue": "false", "Content-Type": "text/uri-list"}
    answers = [
        ask(server, "speechrecog", "RECOGNIZE", 1),
        ask(server, "speechrecog", "RECOGNIZE", 2, uris, b"session:undefined"),
        ask(server, "speechrecog", "START-INPUT-TIMERS", 3),
        ask(server, "speechsynth", "STOP", 3),
        ask(server, "speechsynth", "RECOGNIZE", 4),
        ask(server, "speechsynth", "SET-PARAMS", 5, {"Vendor-Specific-Parameters": "faults=unheard-of"}),
        ask(server, "speechsynth", "STOP", 6, {"Channel-Identifier": "other@speechsynth"}),
    ]

    assert [answer.status for answer in answers] == [406, 407, 402, 410, 401, 404, 405]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.integers(0, 80), st.binary(min_size=1, max_size=4))
def test_a_spoilt_request_is_answered_or_refused_and_nothing_else(at, junk):
    whole, answers = request("SPEAK", 1, {"Channel-Identifier": "A1@speechsynth"}, b"Hello"), []
    with suppress(BadRequest):
        read_request(whole[:at] + junk + whole[at + len(junk) :], answers.append).respond()
        assert answers[0].count(b"\r\n") == 3
