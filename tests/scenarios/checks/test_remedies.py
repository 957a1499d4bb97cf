"""A remedy never advises what is already so."""

from dataclasses import replace

import pytest

from scenarios.checks.patience import check_patience
from scenarios.checks.remedies import longer_prompt, more_time, send, set_lines
from scenarios.checks.stop import check_stop
from scenarios.record.recording import HungUp, Said, Signalled
from scenarios.script.model import Dialogue, Limits, Rules
from scenarios.timeline.model import Timeline
from tests.support.specs import make_route, make_spec
from tests.support.traced import call, event, prompt, transcript
from workers.context import rules_of


def changed(timeline, *events, script=None, set_aside=None, **rules):
    recording = timeline.hearing.recording
    recording = replace(recording, events=(*recording.events, *events), set_aside=set_aside)
    rules = Rules(**{"limits": Limits()} | rules)
    return Timeline(recording, timeline.script.model_copy(update=script), rules)


@pytest.mark.parametrize(
    ("trace", "changes", "remedy"),
    [
        ([prompt(0, "Hi")], {}, "Fix: have the agent send X to its trace_url"),
        ([], {}, "Fix: have the agent send X to its trace_url, where nothing came"),
        ([], {"takes_trace": False}, "Fix: add {trace_url} to the route, and have the agent send X to it"),
        ([], {"set_aside": "trace was set aside, as Y"}, "The agent's trace was set aside, as Y"),
    ],
)
def test_what_to_do_about_missing_events_follows_from_the_route(trace, changes, remedy):
    assert send(changed(call("interrupt", trace=trace), **changes), "X") == remedy


@pytest.mark.parametrize(("value", "takes_trace"), [("{trace_url}", True), ("{call_id}", False)])
def test_the_rules_know_whether_the_route_takes_a_trace(value, takes_trace):
    assert rules_of(make_spec(route=make_route(parameters={"any": value}))).takes_trace is takes_trace


def test_a_speech_server_is_asked_for_no_trace_and_no_dialogue():
    timeline = changed(call("interrupt"), Signalled(0, "caller", "RECOGNIZE"), takes_trace=False)

    assert "trace_url" not in send(timeline, "X")
    assert longer_prompt(timeline) == "Fix: lengthen options.reply"


@pytest.mark.parametrize(
    ("setting", "said", "remedy"),
    [
        (Dialogue().ask_for_long_answer, None, "set agent.dialogue.ask_for_long_answer to"),
        ("When are you open", None, 'replace "When are you open" with'),
        (Dialogue().ask_for_long_answer, "Book me in", 'replace the line "Book me in" with'),
    ],
)
def test_a_short_answer_is_attributed_to_the_line_that_drew_it(setting, said, remedy):
    asked = Said(1000, 2000, said or setting, "ask", 0)

    assert remedy in longer_prompt(changed(call("interrupt"), asked, script={"ask_for_long_answer": setting}))


def test_a_line_that_is_set_and_was_not_understood_is_to_be_reworded():
    lines, trace = [(0, 1000, 2000)], [event("no_match", 2500)]

    assert set_lines(call("correction", lines=lines, trace=trace)).startswith("Fix: reword")
    assert set_lines(call("correction", lines=lines, trace=trace, vouched=False)).startswith("Fix: set")


@pytest.mark.parametrize(
    ("by", "max_call_s", "raises"),
    [("time-limit", 30, True), ("time-limit", 600, False), ("caller", 30, False), ("agent", 30, False)],
)
def test_the_time_limit_is_to_be_raised_only_if_it_ended_the_call_and_can_be(by, max_call_s, raises):
    timeline = changed(call("interrupt"), HungUp(30_000, by), limits=Limits(max_call_s=max_call_s))

    assert ("max_call_s" in more_time(timeline)) is raises


@pytest.mark.parametrize(
    ("bargein", "rules", "remedy"),
    [
        (False, {}, "whose answer may be interrupted"),
        (True, {"bargeintype": "hotword"}, "Fix: use bargeintype speech"),
        (True, {"bargein": False}, "Fix: use bargein true"),
        (True, {"kill_on_barge_in": False}, "Fix: use kill_on_barge_in true"),
    ],
)
def test_patience_names_what_kept_the_prompt_from_stopping(bargein, rules, remedy):
    trace = [prompt(500, "Terms", bargein=bargein)]
    timeline = call("stutter", sounds=[(500, 9000)], lines=[(0, 1500, 3500)], trace=trace)

    (verdict,) = check_patience(changed(timeline, **rules))

    assert verdict.reason.endswith(remedy)


def test_a_greeting_that_only_the_trace_calls_protected_fails_and_names_the_policy():
    trace = [prompt(500, "Welcome", bargein=False)]

    (verdict,) = check_stop(
        call("interrupt-greeting", sounds=[(500, 9000)], lines=[(0, 1500, 3500)], trace=trace)
    )

    assert verdict.failure_kind == "did-not-stop"
    assert "policy.greeting" in verdict.reason


@pytest.mark.parametrize(("written", "is_blamed"), [("a parade", True), ("operator", False)])
def test_a_hotword_that_was_misheard_is_quoted(written, is_blamed):
    heard = {"sounds": [(500, 9000)], "lines": [(0, 1500, 2200)], "trace": [transcript(2500, written)]}

    (verdict,) = check_stop(call("interrupt", mode="hotword", **heard))

    assert verdict.failure_kind == "did-not-stop"
    assert (f'as "{written}"' in verdict.reason) is is_blamed
