from dataclasses import replace
from itertools import cycle

from orchestrator.spec import AgentSettings
from orchestrator.store import queue
from orchestrator.store.calls.runs import create_run, progress
from scenarios.verdict import FailureKind, Outcome, Verdict
from tests.support.specs import make_plan, make_route, make_spec
from tests.support.stored import ERROR, FAIL, PASS, complete, elapse, ready_run, record, rows, take


def test_controls_with_the_calls_own_settings_are_used_when_there_are_two(db):
    def spec(voice, **changes):
        return make_spec(settings=AgentSettings(custom={"voice": voice}), **changes)

    controls = [
        *(spec(v, purpose="control") for v in "aabb"),
        spec("a", purpose="control", route=make_route("web")),
    ]
    run_id = ready_run(db, [*controls, spec("a"), spec("b")], max_concurrent_calls=9)
    placed = take(db)
    for claim, scoring in zip(placed, (PASS, FAIL, PASS, ERROR, PASS), strict=True):
        complete(db, claim, scoring)
    with_a, with_b = take(db)
    record(db, with_a)
    record(db, with_b)
    keys = tuple((claim.attempt_id, f"rec/{claim.attempt_id}") for claim in placed)

    assert queue.load_attempt(db, with_a.attempt_id) == queue.Attempt(
        with_a.call_id, run_id, spec("a"), f"rec/{with_a.attempt_id}", keys[:2], 0.25
    )
    assert queue.load_attempt(db, with_b.attempt_id).controls == keys[:3]
    assert queue.load_attempt(db, placed[0].attempt_id).controls == ()


def test_a_second_delivery_of_a_scoring_changes_nothing(db):
    run_id = ready_run(db, 2)
    claim, _ = take(db)
    complete(db, claim, FAIL, retry=True)

    assert not queue.save_scoring(db, claim.attempt_id, PASS)
    assert rows(db, "SELECT outcome FROM scorings") == [("fail",)]
    assert (progress(db, run_id).done, progress(db, run_id).unfinished) == (1, 1)


def test_a_call_scored_as_an_error_is_dialled_three_times_in_all(db):
    ready_run(db, 1)
    for _ in range(3):
        complete(db, take(db)[0], ERROR, retry=True)
        assert take(db) == []
        elapse(db, 10)

    assert take(db) == []
    assert rows(db, "SELECT outcome, attempts FROM call_results") == [("error", 3)]


def starve(db, claims, scoring=FAIL, later_s=10):
    for claim in claims:
        record(db, claim)
        queue.save_scoring(db, claim.attempt_id, scoring, agent_was_starved=True)
    elapse(db, later_s)


def test_a_slow_agent_on_a_saturated_host_is_dialled_again_with_half_as_many_calls(db):
    run_id = ready_run(db, 8, max_concurrent_calls=8)
    slow, *others = take(db)
    starve(db, [slow], later_s=0)
    starve(db, others, PASS, later_s=0)

    assert progress(db, run_id).waiting_for == "a redial"
    elapse(db, 1)
    again = take(db)
    assert len(again) == 4
    starve(db, again, PASS)
    starve(db, take(db), PASS)
    assert rows(db, "SELECT DISTINCT outcome, attempts FROM call_results") == [("pass", 2)]
    ((reason,),) = rows(db, f"SELECT reason FROM attempts WHERE id = '{slow.attempt_id}'")
    assert reason.startswith("stopped too late, but it shares this machine, whose CPU was saturated, with 8")


def test_an_agent_that_is_slow_by_chance_keeps_its_failure_rate_on_a_saturated_host(lite_db):
    ready_run(lite_db, 60, max_concurrent_calls=60)
    every_fifth = cycle([PASS] * 4 + [FAIL])
    while claims := take(lite_db):
        for claim in claims:
            starve(lite_db, [claim], next(every_fifth), later_s=0)
        elapse(lite_db, 1)

    ((failed,),) = rows(lite_db, "SELECT count(*) FROM call_results WHERE outcome = 'fail'")
    assert 10 <= failed <= 12


def test_a_slow_call_that_failed_in_another_way_too_is_not_dialled_again(db):
    ready_run(db, 2)
    broke = Verdict("protocol", Outcome.FAIL, "bad", 0, 0, failure_kind=FailureKind.BROKE_PROTOCOL)
    starve(db, take(db), replace(FAIL, verdicts=(broke,)))

    assert rows(db, "SELECT DISTINCT outcome, attempts FROM call_results") == [("fail", 1)]


def test_once_fewer_calls_prove_no_cure_the_agent_is_blamed_and_the_cap_falls_no_further(db):
    ready_run(db, 20, max_concurrent_calls=8)
    waves = []
    while claims := take(db):
        waves.append(len(claims))
        starve(db, claims)

    assert waves == [8, 4, *[2] * 10]
    assert rows(db, "SELECT outcome, count(*) FROM call_results GROUP BY 1") == [("fail", 20)]


def test_a_slow_agent_that_had_the_host_to_itself_is_blamed_at_once(db):
    ready_run(db, 1)
    starve(db, take(db))

    assert rows(db, "SELECT outcome, attempts FROM call_results") == [("fail", 1)]


def test_progress_says_what_a_run_waits_for(db):
    run_id = create_run(db, make_plan([make_spec(purpose="control"), make_spec()]))
    said = [progress(db, run_id).waiting_for]
    queue.mark_rendered(db, queue.pending_renders(db, limit=9))
    for _ in range(2):
        said.append(progress(db, run_id).waiting_for)
        (claim,) = take(db)
        said.append(progress(db, run_id).waiting_for)
        record(db, claim)
        said.append(progress(db, run_id).waiting_for)
        queue.save_scoring(db, claim.attempt_id, PASS)

    slot = "a free worker or a slot under the cap"
    assert said == [
        "the caller's audio to be rendered",
        slot,
        "control calls",
        "scoring",
        slot,
        None,
        "scoring",
    ]


def test_a_scorers_crash_never_redials(db):
    ready_run(db, 1)
    complete(db, take(db)[0], ERROR, retry=False)

    assert rows(db, "SELECT outcome, attempts FROM call_results") == [("error", 1)]
