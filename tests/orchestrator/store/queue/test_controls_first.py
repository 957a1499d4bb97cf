"""A route's calls wait for its control calls, and are then dialled with what those showed."""

import json

import pytest

from orchestrator.store import queue
from orchestrator.store.calls.runs import cancel_run, create_run, progress
from orchestrator.store.evidence.timelines import read_profiles, read_timeline
from orchestrator.store.retention import forget_audio
from scenarios.timeline.profile import Profile
from scenarios.timeline.rules import Rule
from scenarios.timeline.stored import Account, CallerTurn, Ended, Part, Utterance
from scenarios.verdict import Outcome, Scoring, Verdict
from tests.support.specs import make_plan, make_route, make_spec
from tests.support.stored import ERROR, PASS, complete, elapse, ready_run, record, rows, take

CONTROL, TEST = make_spec(purpose="control"), make_spec()


def learn(db, claim, outcome=Outcome.PASS):
    sources = queue.profile_sources(db, claim.attempt_id, outcome)
    profile = Profile(calls=len(sources), idle_words=("Still there?",), stops_by=Rule.CLEARED)
    return queue.Learnt(profile if sources else None, sources)


def meet(db, claim, scoring=PASS):
    record(db, claim)
    assert queue.save_scoring(
        db, claim.attempt_id, scoring, retry=False, learnt=learn(db, claim, scoring.outcome)
    )


def test_a_call_waits_for_the_control_calls_of_its_own_route_only(db):
    ready_run(db, [CONTROL, CONTROL, TEST, make_spec(route=make_route("web"))], max_concurrent_calls=9)
    first, second, elsewhere = take(db)
    assert (elsewhere.spec.route.name, elsewhere.profile) == ("web", None)

    meet(db, first)
    record(db, second)
    assert take(db) == []
    queue.save_scoring(db, second.attempt_id, PASS, learnt=learn(db, second))

    (test,) = take(db)
    assert test.profile == Profile(calls=2, idle_words=("Still there?",), stops_by=Rule.CLEARED)


def test_of_two_controls_judged_at_once_the_later_must_learn_again(db):
    ready_run(db, [CONTROL, CONTROL, TEST])
    first, second = take(db)
    record(db, second)
    alone = learn(db, second)
    meet(db, first)

    with pytest.raises(queue.ProfileOutdated):
        queue.save_scoring(db, second.attempt_id, PASS, learnt=alone)
    assert take(db) == []
    assert queue.save_scoring(db, second.attempt_id, PASS, learnt=learn(db, second))
    assert take(db)[0].profile.calls == 2


@pytest.mark.parametrize(("scoring", "learnt_from"), [(PASS, 1), (ERROR, None)])
def test_a_last_control_call_that_leaves_no_recording_holds_nothing_back(db, scoring, learnt_from):
    ready_run(db, [CONTROL, CONTROL, TEST])
    first, second = take(db)
    meet(db, first, scoring)
    queue.fail_attempt(db, second.attempt_id, reason="broke", retry=False)

    (test,) = take(db)
    assert (test.profile and test.profile.calls) == learnt_from


def test_a_control_call_that_is_dialled_again_is_told_nothing_and_still_awaited(db):
    ready_run(db, [CONTROL, CONTROL, TEST], max_concurrent_calls=9)
    first, second = take(db)
    meet(db, first)
    complete(db, second, ERROR, retry=True)
    elapse(db, 5)

    assert [(each.call_id, each.profile) for each in take(db)] == [(second.call_id, None)]


def test_cancelling_leaves_only_a_recorded_control_call_to_score(db):
    run_id = ready_run(db, [CONTROL, CONTROL, TEST])
    first, _ = take(db)
    record(db, first)
    cancel_run(db, run_id)

    assert queue.pending_scores(db, limit=9) == [first.attempt_id]
    queue.save_scoring(db, first.attempt_id, PASS, learnt=learn(db, first))
    assert (take(db), progress(db, run_id).unfinished) == ([], 0)


def test_a_route_that_refuses_its_control_calls_is_given_up_with_those_that_wait(db):
    run_id = ready_run(db, [CONTROL, CONTROL, TEST, TEST], max_concurrent_calls=9)
    for _ in range(2):
        for claim in take(db):
            queue.fail_attempt(db, claim.attempt_id, reason="refused", unreachable=True)
        elapse(db, 1)

    assert (progress(db, run_id).outcomes[Outcome.ERROR], progress(db, run_id).unfinished) == (2, 0)


def test_calls_that_wait_keep_neither_a_control_call_nor_another_route_from_being_rendered(db):
    one = create_run(db, make_plan([CONTROL, *[TEST] * 9], max_concurrent_calls=1))
    two = create_run(
        db, make_plan([CONTROL, *[TEST] * 9, make_spec(route=make_route("web"))], max_concurrent_calls=1)
    )
    queue.mark_rendered(db, [f"{one}-{n}" for n in range(2, 10)])
    queue.mark_rendered(db, [f"{two}-{n}" for n in range(1, 11)])

    assert queue.pending_renders(db, limit=2, run_id=one) == [f"{one}-1"]
    assert queue.pending_renders(db, limit=2, run_id=two) == [f"{two}-11"]


def test_a_timeline_and_its_rules_are_kept_and_retention_removes_the_words(db):
    said = Utterance(100, 900, Part.REPLY, Rule.AFTER_TURN, Ended.CUT, Rule.CLEARED, "Your PIN is é")
    account = Account((CallerTurn(0, 50, "Hello", "turn", 0, answered_by=0),), (said,), ((5.0, 9.0),), -50.0)
    found = (
        Verdict("stop", Outcome.PASS, "", 0, 1, rule=Rule.CLEARED),
        Verdict("replies", Outcome.PASS, "", 2, 3),
    )
    run_id, other_run = ready_run(db, [CONTROL]), ready_run(db, [CONTROL])
    for claim in take(db):
        meet(db, claim, Scoring(Outcome.PASS, "", found, timeline=account))

    forget_audio(db, run_id)

    checks = f"SELECT check_name, rule FROM check_results WHERE call_id = '{run_id}-1' ORDER BY start_ms"
    assert rows(db, checks) == [("stop", "cleared"), ("replies", "replies")]
    words = {
        id_: json.loads(body)["idle_words"]
        for id_, body in rows(db, "SELECT run_id, profile FROM route_profiles")
    }
    assert words == {run_id: [], other_run: ["Still there?"]}
    with db.read() as connection:
        assert [read_timeline(connection, f"{each}-1") for each in (run_id, other_run)] == [None, account]
        assert read_profiles(connection, run_id)["phone"].stops_by is Rule.CLEARED
