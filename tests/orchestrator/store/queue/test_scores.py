from orchestrator.plan.spec import AgentSettings
from orchestrator.store import queue
from orchestrator.store.runs import progress
from tests.support.specs import make_route, make_spec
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
        with_a.call_id, run_id, spec("a"), f"rec/{with_a.attempt_id}", keys[:2]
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
        elapse(db, 5)

    assert take(db) == []
    assert rows(db, "SELECT outcome, attempts FROM call_results") == [("error", 3)]


def test_a_scorers_crash_never_redials(db):
    ready_run(db, 1)
    complete(db, take(db)[0], ERROR, retry=False)

    assert rows(db, "SELECT outcome, attempts FROM call_results") == [("error", 1)]
