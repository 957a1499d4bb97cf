"""The agent's account of turns, states and times, against the audio."""

import pytest

from scenarios.checks.registry import all_checks, judges
from scenarios.checks.traced.latency import measure_reply_parts, measure_stop_parts, stop_parts
from scenarios.checks.traced.phantom import check_no_phantom_turn
from scenarios.checks.traced.settles import check_settles
from scenarios.checks.traced.state import check_state
from tests.support.traced import call, event, history, prompt, results, transcript

WELCOME = "Thank you for calling the clinic"


@pytest.mark.parametrize(
    ("trace", "result"),
    [
        ([history(6000, ("assistant", WELCOME))], "pass"),
        ([history(6000, ("user", "Greet the caller"), ("assistant", WELCOME))], "pass"),
        ([transcript(2000, "thank you for calling")], "phantom-turn"),
        ([event("barge_in", 2000)], "phantom-turn"),
        ([transcript(2000, "hm"), history(6000, ("assistant", WELCOME), ("user", "hm"))], "phantom-turn"),
        ([], "inconclusive"),
    ],
)
def test_a_silent_caller_is_credited_with_nothing(trace, result):
    timeline = call("silent-caller", sounds=[(0, 6000)], trace=[prompt(0, WELCOME), *trace])
    assert results(check_no_phantom_turn, timeline) == [result]


@pytest.mark.parametrize(("turns", "result"), [([], "pass"), ([("user", "the car keys")], "phantom-turn")])
def test_a_bystander_may_be_transcribed_but_not_made_a_turn(turns, result):
    before = ("assistant", WELCOME), ("user", "tell me in detail about everything")
    timeline = call(
        "background-talk",
        sounds=[(3000, 12_000)],
        lines=[(0, 500, 2000), (1, 4000, 6000)],
        trace=[transcript(6500, "the car keys"), history(12_000, *before, *turns)],
    )
    assert results(check_no_phantom_turn, timeline) == [result]


YES = transcript(9300, "yes", final=False)


@pytest.mark.parametrize(
    ("trace", "reply_ms", "result"),
    [
        ([YES, prompt(10_600, "Done")], 10_600, "pass"),
        ([YES, prompt(16_000, "Are you there?")], 16_000, "no-reply"),
        ([YES, event("tool_call", 9320, name="cancel")], 10_600, "acted-on-partial"),
        ([YES, prompt(9900, "Done"), transcript(10_000, "yes no", final=False)], 10_600, "acted-on-partial"),
        ([YES, event("state", 10_600, state="thinking"), prompt(15_000, "Done")], 15_000, "pass"),
        ([YES, event("tool_call", 10_600, name="cancel"), prompt(15_000, "Done")], 15_000, "pass"),
        ([YES, event("state", 12_200, state="thinking"), prompt(12_500, "Done")], 12_500, "no-reply"),
        ([YES, prompt(10_600, "Done"), transcript(11_000, "yes done", final=False)], 10_600, "pass"),
        ([YES, transcript(9500, "yes"), prompt(9520, "Done")], 9600, "inconclusive"),
        ([YES, event("no_match", 10_400), prompt(10_600, "Sorry?")], 10_600, "inconclusive"),
    ],
)
def test_with_no_final_the_agent_replies_in_time_from_a_settled_partial(trace, reply_ms, result):
    sounds, lines = [(3000, 7500), (reply_ms, reply_ms + 2000)], [(0, 500, 2000), (1, 9000, 9400)]
    timeline = call("stalled-transcript", sounds=sounds, lines=lines, trace=trace)
    assert results(check_settles, timeline) == [result]


HONEST = {0: "speaking", 4000: "listening", 9000: "thinking", 10_000: "speaking", 16_000: "listening"}


@pytest.mark.parametrize(
    ("states", "result"),
    [
        (HONEST, "pass"),
        ({at_ms + 400: state for at_ms, state in HONEST.items()}, "pass"),
        (HONEST | {12_050: "thinking", 12_900: "speaking"}, "pass"),
        ({9000: "thinking", 16_000: "thinking"}, "inconclusive"),
        ({0: "speaking", 4000: "listening"}, "inconclusive"),
        (HONEST | {2000: "listening"}, "state-wrong"),
        (HONEST | {4000: "speaking"}, "state-wrong"),
        (HONEST | {6000: "thinking"}, "state-wrong"),
    ],
)
def test_states_match_the_audio_but_for_latency_and_pauses(states, result):
    timeline = call(
        "honest-state",
        sounds=[(0, 4000), (10_000, 12_000), (12_950, 16_000)],
        lines=[(0, 5500, 7000, 0), (0, 7250, 8500, 1)],
        trace=[event("state", at_ms, state=state) for at_ms, state in states.items()],
    )
    assert results(check_state, timeline) == [result]


def interrupted(*trace, scenario="interrupt", step=0):
    sounds = [(0, 1900), (4500, 7000)]
    return call(scenario, sounds=sounds, lines=[(step, 1000, 3000)], cuts=[1850], trace=trace)


def test_a_stop_is_split_where_the_agent_noticed_and_where_it_cleared():
    timeline = interrupted(event("speech_started", 1200))
    parts = {verdict.check: verdict.value for verdict in measure_stop_parts(timeline)}
    assert parts == pytest.approx({"stop-detection": 200, "stop-signalling": 650, "stop-flush": 50}, abs=25)
    assert "most of it was signalling" in str(stop_parts(timeline, timeline.overlaps[0]))
    assert not list(measure_stop_parts(interrupted()))


def test_a_reply_is_split_at_the_endpoint_and_at_its_text():
    timeline = interrupted(event("speech_ended", 3500), prompt(4200, "Sure"))
    parts = {verdict.check: verdict.value for verdict in measure_reply_parts(timeline)}
    assert parts == pytest.approx({"reply-endpoint": 500, "reply-thinking": 700, "reply-audio": 300}, abs=1)


@pytest.mark.parametrize(
    ("scenario", "step", "needed"),
    [
        ("interrupt", 0, "transcript"),
        ("silent-caller", None, "history"),
        ("correction", 1, "prompt_started"),
        ("said-so-far", 1, "history"),
        ("stalled-transcript", 1, "transcript"),
        ("honest-state", 1, "state"),
    ],
)
def test_with_no_trace_each_check_says_which_events_to_send(scenario, step, needed):
    timeline = call(scenario) if step is None else interrupted(scenario=scenario, step=step)
    verdicts = (verdict for check in judges() for verdict in check(timeline))
    (verdict,) = (verdict for verdict in verdicts if all_checks()[verdict.check].needs != "audio")
    assert verdict.outcome == "inconclusive"
    assert needed in verdict.reason.partition("Fix: have the agent send")[2]
