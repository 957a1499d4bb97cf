"""The score job learns a route's profile from its control calls, which are placed on virtual time."""

import json
from dataclasses import replace

import pytest

from orchestrator.settings import Settings
from orchestrator.store import queue
from orchestrator.store.evidence.spans import add_spans
from orchestrator.store.evidence.timelines import read_profiles, read_timeline
from orchestrator.store.evidence.traces import open_trace
from scenarios.script.model import control_script
from scenarios.timeline.controls import meet
from scenarios.timeline.stored import Part
from tests.support.search import holding
from tests.support.spans import span
from tests.support.specs import make_route, make_script, make_spec
from tests.support.stopwatch import Stopwatch
from tests.support.stored import ready_run, take
from tests.support.virtual import place
from workers.context import open_context, rules_of
from workers.jobs import score as score_job
from workers.traces.intake import take_events

CONTROLS = [make_spec(purpose="control", script=control_script(make_script(), number)) for number in (0, 1)]


@pytest.fixture
def context(tmp_path):
    context = open_context(Settings(home=tmp_path))
    yield context
    context.db.close()


def dial(context, claim):
    recording = place(
        Stopwatch(endpointing_ms=900), claim.spec.script, rules_of(claim.spec), profile=claim.profile
    )
    key = context.archive.save(claim.attempt_id, recording)
    queue.finish_attempt(context.db, claim.attempt_id, recording=key, lateness_ms=0)
    return claim.attempt_id


def test_calls_are_dialled_with_the_profile_and_the_agent_is_met_once_for_them_all(context):
    ready_run(context.db, [*CONTROLS, make_spec(), make_spec()])
    for claim in take(context.db):
        score_job.score_attempt(context, dial(context, claim))
    meetings, tests = meet.cache_info().misses, take(context.db)

    for claim in tests:
        score_job.score_attempt(context, dial(context, claim))

    assert [(each.profile.calls, round(each.profile.reply_ms, -2)) for each in tests] == [(2, 900)] * 2
    assert meet.cache_info().misses == meetings
    with context.db.read() as connection:
        assert read_timeline(connection, tests[0].call_id).utterances[0].part is Part.GREETING


def test_a_control_call_that_is_judged_meanwhile_is_in_the_profile_too(context, monkeypatch):
    run_id = ready_run(context.db, CONTROLS)
    first, *rivals = (dial(context, claim) for claim in take(context.db))
    learn_profile = score_job.learn_profile

    def overtaken(*arguments):
        if rivals:
            score_job.score_attempt(context, rivals.pop())
        return learn_profile(*arguments)

    monkeypatch.setattr(score_job, "learn_profile", overtaken)
    score_job.score_attempt(context, first)

    with context.db.read() as connection:
        assert read_profiles(connection, run_id)["phone"].calls == 2


def test_a_control_calls_posted_trace_is_given_to_the_profile(context, monkeypatch):
    run_id, given = ready_run(context.db, CONTROLS[:1]), []
    (claim,) = take(context.db)
    token = open_trace(context.db, claim.attempt_id, run_id, max_call_s=60)
    take_events(
        context.db, token, json.dumps([{"type": "prompt_started", "at_ms": 0, "text": "Hi"}]).encode(), 0
    )
    monkeypatch.setattr(score_job, "learn_profile", lambda controls, *_: given.extend(controls))

    score_job.score_attempt(context, dial(context, claim))

    assert [event.text for control in given for event in control.trace] == ["Hi"]


def test_a_secret_that_the_server_lacked_is_taken_out_of_the_trace(context, tmp_path, monkeypatch):
    run_id = ready_run(context.db, [make_spec(route=make_route(headers={"X-Key": "{secret.K}"}))])
    (claim,) = take(context.db)
    token = open_trace(context.db, claim.attempt_id, run_id, max_call_s=60, secret_names=["K"])
    event = {"type": "transcript", "at_ms": 5, "text": "key Zx81mQv7", "more": ["Zx81mQv7"]}
    take_events(context.db, token, json.dumps([event]).encode(), 0)
    quoting = replace(span("stt", 0, 1, {"transcript": "Zx81mQv7"}), attempt_id=claim.attempt_id)
    add_spans(context.db, [quoting], grace_s=0)
    assert holding(context.db, tmp_path / "recordings", "Zx81mQv7") == {"posted_events", "spans"}

    monkeypatch.setenv("TALKOVER_SECRET_K", "Zx81mQv7")
    score_job.score_attempt(context, dial(context, claim))

    assert holding(context.db, tmp_path / "recordings", "Zx81mQv7") == set()
    assert holding(context.db, tmp_path / "recordings", "{secret.K}") >= {"posted_events", "spans"}
