from orchestrator.analysis.gate.rules import judge_run
from orchestrator.store.queue.rescore import save_rescoring, scored_calls
from tests.support.specs import make_spec
from tests.support.stored import ERROR, FAIL, PASS, rows, scored_run, take

COUNTS = "SELECT passed, failed, errors, status FROM run_results"


def test_the_newest_scoring_counts_and_the_older_ones_are_kept(db):
    run_id = scored_run(db, [(make_spec(purpose="control"), FAIL), FAIL, PASS])

    for call in scored_calls(db, run_id) * 2:
        save_rescoring(db, call.attempt_id, PASS)

    assert rows(db, COUNTS) == [(2, 0, 0, "finished")]
    assert rows(db, "SELECT DISTINCT outcome, failure_kind FROM all_calls") == [("pass", None)]
    assert rows(db, "SELECT outcome, count(*) FROM scorings GROUP BY 1 ORDER BY 1") == [
        ("fail", 2),
        ("pass", 7),
    ]
    assert judge_run(db, run_id).exit_code == 0


def test_a_call_that_becomes_an_error_is_not_dialled_again_and_a_live_one_is_left_alone(db):
    run_id = scored_run(db, [PASS, (make_spec(), None)])

    (call,) = scored_calls(db, run_id)
    save_rescoring(db, call.attempt_id, ERROR)

    assert rows(db, COUNTS) == [(0, 0, 1, "running")]
    assert take(db) == []
