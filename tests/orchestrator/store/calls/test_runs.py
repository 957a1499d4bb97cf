import re
from datetime import UTC, datetime, timedelta

import pytest

from orchestrator.errors import InputError
from orchestrator.spec import AgentIdentity, AgentSettings, GateRules
from orchestrator.store import queue
from orchestrator.store.calls import specs
from orchestrator.store.calls.runs import cancel_run, create_run, find_run, get_run, progress
from presets.model import Conditions
from scenarios.verdict import FailureKind, Outcome
from tests.support.specs import make_plan, make_route, make_spec
from tests.support.stored import ERROR, FAIL, LEASE_S, PASS, complete, ready_run, record, rows, take


def test_a_run_keeps_what_was_planned(db):
    gate = GateRules(min_pass_rate=0.5, max_rate={FailureKind.HUNG_UP: 0.1})
    run_id = create_run(db, make_plan(2, name="näme", labels={"branch": "main"}, seed=2**63 - 1, gate=gate))

    run = get_run(db, run_id)

    assert re.fullmatch("[0-9a-z]{12}", run.id)
    assert (run.name, run.labels, run.seed, run.gate) == ("näme", {"branch": "main"}, 2**63 - 1, gate)
    assert (run.status, run.started_at, run.finished_at) == ("queued", None, None)
    assert abs(run.created_at - datetime.now(UTC)) < timedelta(minutes=10)


def test_specs_come_back_equal_and_in_order_whatever_text_they_hold(db):
    odd = "tab\t nul\0 \\N 'q' %s :x 日本"
    planned = [
        make_spec(agent=AgentIdentity(name=odd, version=odd, metadata={odd: odd, "n": 10**30})),
        make_spec(settings=AgentSettings(bargein=False, endpointing_ms=300, custom={"a": True, "b": 1.0})),
        make_spec(route=make_route(odd, headers={"Authorization": "Bearer {secret.X}"}), purpose="control"),
        make_spec(conditions=Conditions(name=odd, noise=("car", "pink"), snr_db=0.1 + 0.2), seed=2**63 - 1),
    ]
    run_id = create_run(db, make_plan(planned))

    loaded = [queue.load_spec(db, call) for call in queue.pending_renders(db, limit=9, run_id=run_id)]

    assert [spec.model_dump_json() for spec in loaded] == [spec.model_dump_json() for spec in planned]
    assert loaded == planned


def test_parts_made_afresh_for_each_call_are_stored_once_and_never_mixed_up(db, monkeypatch):
    monkeypatch.setattr(specs, "_BATCH_ROWS", 7)

    def lazily():
        return (make_spec(conditions=Conditions(name="drawn", snr_db=n % 3)) for n in range(30))

    create_run(db, make_plan(0, calls=lazily))

    assert [queue.load_spec(db, call) for call in queue.pending_renders(db, limit=99)] == [*lazily()]
    assert rows(db, "SELECT count(*) FROM spec_parts WHERE body LIKE '%drawn%'") == [(3,)]


def test_a_plan_that_breaks_midway_stores_nothing(db, monkeypatch):
    monkeypatch.setattr(specs, "_BATCH_ROWS", 1)

    def breaking():
        yield make_spec()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        create_run(db, make_plan(2, calls=breaking))

    assert rows(db, "SELECT call_id FROM all_calls UNION ALL SELECT run_id FROM run_results") == []


def test_progress_counts_test_calls_and_the_run_finishes_with_its_last_call(db):
    run_id = ready_run(db, [make_spec(purpose="control"), *[make_spec()] * 3], max_concurrent_calls=9)
    complete(db, *take(db))
    first, second, last = take(db)
    complete(db, first, PASS)
    complete(db, second, FAIL)

    seen = progress(db, run_id)
    assert (seen.total, seen.done, seen.live, seen.unfinished) == (3, 2, 1, 1)
    assert seen.outcomes == {Outcome.PASS: 1, Outcome.FAIL: 1, Outcome.INCONCLUSIVE: 0, Outcome.ERROR: 0}
    assert get_run(db, run_id).status == "running"

    complete(db, last)
    cancel_run(db, run_id)
    run = get_run(db, run_id)
    assert run.status == "finished"
    assert run.created_at <= run.started_at <= run.finished_at


def test_cancelling_rewrites_no_unrendered_test_call_and_none_is_worked_on_afterwards(db):
    tests = [make_spec(repeat=repeat) for repeat in range(4)]
    run_id = create_run(db, make_plan([make_spec(purpose="control"), *tests]))
    control, first, *unrendered = queue.pending_renders(db, limit=10)
    queue.mark_rendered(db, [control, first])
    complete(db, *take(db))
    [recorded] = take(db)
    record(db, recorded)

    cancel_run(db, run_id)
    queue.mark_rendered(db, [unrendered[0]])
    queue.fail_call(db, unrendered[1], "a render that was under way")

    assert rows(db, "SELECT id FROM calls WHERE state = 'planned' ORDER BY id") == [(u,) for u in unrendered]
    assert queue.pending_renders(db, limit=10) == []
    assert not queue.awaits_render(db, unrendered[2])
    assert (progress(db, run_id).unfinished, progress(db, run_id).done) == (1, 0)
    assert queue.pending_scores(db, limit=10) == [recorded.attempt_id]
    queue.save_scoring(db, recorded.attempt_id, PASS)
    assert (progress(db, run_id).unfinished, progress(db, run_id).done) == (0, 1)


def test_cancelling_ends_live_calls_but_recorded_ones_are_still_scored(db):
    run_id = ready_run(db, 5, max_concurrent_calls=3)
    kept, late, live = take(db)
    record(db, kept)
    record(db, late)

    cancel_run(db, run_id)

    assert queue.renew(db, [live.attempt_id], LEASE_S) == set()
    assert not record(db, live)
    assert take(db) == []
    assert queue.pending_scores(db, limit=9) == [kept.attempt_id, late.attempt_id]
    queue.save_scoring(db, kept.attempt_id, FAIL)
    queue.save_scoring(db, late.attempt_id, ERROR)
    outcomes = rows(db, "SELECT outcome FROM call_results ORDER BY repeat")
    assert outcomes == [("fail",), ("error",), (None,), (None,), (None,)]
    assert (get_run(db, run_id).status, progress(db, run_id).unfinished) == ("cancelled", 0)


def test_a_run_is_found_by_id_as_the_latest_or_by_label(db):
    with pytest.raises(InputError, match="has no runs"):
        find_run(db, "latest")
    oldest, main, other = (create_run(db, make_plan(1, labels={"b": b})) for b in ("main", "main", "x=y:z"))
    create_run(db, make_plan([make_spec(purpose="check")]))

    found = [find_run(db, ref).id for ref in (oldest, "latest:b=main", "latest:b=x=y:z", "latest")]

    assert found == [oldest, main, other, other]
    for ref in ("nope", "nul\0", "latest:", "latest:b", "latest:b=dev"):
        with pytest.raises(InputError, match="latest:LABEL=VALUE"):
            find_run(db, ref)
