"""The examples over WebRTC, against a real LiveKit agent and a real Pipecat bot, which we did not write."""

from typing import NamedTuple

import pytest

from orchestrator.store.files.archive import Archive
from tests.support.cli import PATIENT, posted, rows
from tests.support.namespace import example, run_alone

pytestmark = pytest.mark.alone

HEARD = "no can we do tuesday"


class Call(NamedTuple):
    result: str
    stop_ms: float | None
    reason: str


def calls_of(folder, setting):
    """By scenario and the setting's value."""
    query = (
        "SELECT scenario, number_value, coalesce(failure_kind, outcome), stop_ms, reason FROM call_results "
        f"JOIN call_factors f USING (call_id) WHERE f.name = 'settings.{setting}'"
    )
    return {(scenario, value): Call(*rest) for scenario, value, *rest in rows(folder, query)}


def traces_of(folder):
    archive = Archive(str(folder / ".talkover"))
    return [
        archive.load(key).trace
        for (key,) in rows(folder, "SELECT recording FROM attempts WHERE recording > ''")
    ]


def add_one_line_call(matrix):
    """The only test call with a `trace_url`, so the others still rest on the protocol's own trace."""
    axes = matrix["matrix"]
    others, durations = [each["name"] for each in axes["scenario"]], axes["settings.min_duration"]
    step = {"do": "cut-in", "say": HEARD, "prompt": "greeting", "at": {"into_ms": 3500}}
    steps = [step | {"expect": {"heard": True, "reply_has": "Tuesday"}}]
    axes["scenario"].append({"name": "one-line", "check": "history", "also": ["state"], "steps": steps})
    axes["settings.min_duration"] = [*durations, 0.5]
    axes["exclude"] += [
        {"scenario": others, "settings.min_duration": 0.5},
        {"scenario": "one-line", "settings.min_duration": durations},
        {"scenario": "one-line", "preset": "loud-echo"},
    ]
    urls = dict.fromkeys(durations, "") | {0.5: "{trace_url}"}
    parameters = matrix["agent"]["routes"]["room"]["parameters"]
    parameters["trace_url"] = {"axis": "settings.min_duration", "values": urls}


@pytest.fixture(scope="module")
def livekit(tmp_path_factory):
    folder, matrix = tmp_path_factory.mktemp("livekit"), example("livekit.yaml")
    matrix["limits"] |= {"lateness_ms": 300}
    add_one_line_call(matrix)
    code, output = run_alone(folder, matrix, prepare=["livekit_agent.py", "render"])
    assert code == 1, output  # The example fails its gate on purpose.
    return folder, calls_of(folder, "min_duration")


def test_livekits_stop_follows_its_minimum_interruption_time(livekit):
    quick, slow = (livekit[1]["cut-in-late", seconds].stop_ms for seconds in (0.3, 0.9))

    assert quick > 250
    assert slow > 850
    assert slow - quick > 300


def test_livekit_pauses_for_a_noise_and_resumes(livekit):
    call = livekit[1]["noise", 0.3]

    assert call.result == "pass"
    assert "paused" in call.reason


def test_livekit_does_not_hear_the_caller_in_its_first_3_s(livekit):
    early = livekit[1]["cut-in-early", 0.3]

    assert early.result in ("did-not-stop", "stopped-late")
    assert early.stop_ms is None or early.stop_ms > 2400  # The caller cuts in after 0.3 s.
    assert livekit[1]["cut-in-late", 0.3].result == "pass"


def test_loud_echo_stops_livekit(livekit):
    assert livekit[1]["silent", 0.3].result == "self-interrupted"


def test_livekits_events_become_the_trace(livekit):
    events = [event for trace in traces_of(livekit[0]) for event in trace]
    messages = [message for event in events if event.type == "history" for message in event.messages]

    assert {"state", "speech_started", "barge_in", "transcript", "prompt_ended"} <= {e.type for e in events}
    assert any(each.interrupted and each.text.startswith("Thank you for calling") for each in messages)


def test_one_line_tells_what_livekit_heard_said_remembered_and_was_doing(livekit):
    events = posted(livekit[0], "one-line")
    cut, heard = events["history"][-1]["messages"][:2]
    query = (
        "SELECT check_name, c.outcome FROM check_results c JOIN call_results r USING (call_id) "
        "WHERE r.scenario = 'one-line'"
    )

    judged = ("heard", "recovers", "history", "state")
    assert {(name, "pass") for name in judged} <= set(rows(livekit[0], query))
    assert (len(events["barge_in"]), events["prompt_ended"][0]["interrupted"]) == (1, True)
    assert cut["interrupted"]
    assert cut["text"].startswith("Thank you for calling")
    assert not cut["text"].endswith("week.")
    assert heard["text"] == events["transcript"][0]["text"] == HEARD


def test_pipecat_is_interrupted_over_webrtc_as_its_setting_says_and_tells_of_it(tmp_path):
    matrix = example("pipecat-webrtc.yaml")
    matrix["limits"] |= PATIENT | {"max_call_s": 7}

    code, output = run_alone(tmp_path, matrix, prepare=["pipecat_bot.py", "--render"])

    assert code == 0, output
    calls = calls_of(tmp_path, "start_secs")
    quick, slow = (calls["interrupt-greeting", seconds].stop_ms for seconds in (0.1, 0.5))
    assert slow - quick > 150
    told = {event.type for trace in traces_of(tmp_path) for event in trace}
    assert {"speech_started", "barge_in", "prompt_started", "prompt_ended"} <= told
