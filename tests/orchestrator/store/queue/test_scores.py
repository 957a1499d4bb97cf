from orchestrator.plan.spec import AgentSettings
from orchestrator.store import queue
from orchestrator.store.runs import cancel_run, progress
from tests.support.specs import make_route, make_spec
from tests.support.stored import ERROR, FAIL, PASS, complete, elapse, ready_run, record, rows, take


def test_a_test_call_waits_for_the_control_calls_of_its_own_route_only(db):
    specs = [make_spec(purpose="control"), make_spec(), make_spec(route=make_route("web"))]
    ready_run(db, specs, max_concurrent_calls=3)
    control, waiting, elsewhere = claims = take(db)
    for claim in claims:
        record(db, claim)

    assert queue.pending_scores(db, limit=9) == [control.attempt_id, elsewhere.attempt_id]
    queue.save_scoring(db, control.attempt_id, PASS)
    assert queue.pending_scores(db, limit=9) == [waiting.attempt_id, elsewhere.attempt_id]


def test_a_cancelled_control_call_holds_nothing_back(db):
    run_id = ready_run(db, [make_spec(purpose="control"), make_spec()])
    _, test = take(db)
    record(db, test)

    cancel_run(db, run_id)

    assert queue.pending_scores(db, limit=9, run_id=run_id) == [test.attempt_id]
    assert queue.load_attempt(db, test.attempt_id).controls == ()


def test_controls_with_the_calls_own_settings_are_used_when_there_are_two(db):
    def spec(voice, **changes):
        return make_spec(settings=AgentSettings(custom={"voice": voice}), **changes)

    controls = [
        *(spec(v, purpose="control") for v in "aabb"),
        spec("a", purpose="control", route=make_route("web")),
    ]
    run_id = ready_run(db, [*controls, spec("a"), spec("b")], max_concurrent_calls=9)
    *placed, with_a, with_b = take(db)
    for claim, scoring in zip(placed, (PASS, FAIL, PASS, ERROR, PASS), strict=True):
        complete(db, claim, scoring)
    record(db, with_a)
    record(db, with_b)
    keys = tuple(f"rec/{claim.attempt_id}" for claim in placed)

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
