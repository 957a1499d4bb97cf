from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from orchestrator.store import queue
from orchestrator.store.calls.runs import cancel_run
from scenarios.record.recording import Recording
from tests.support.housekeeping import context_on
from tests.support.stored import PASS, elapse, ready_run, rows, take
from workers.housekeeping.retention import remove_old_audio

DAY_S = 86_400
RECORDING = Recording(8000, np.ones(160, np.int16), np.ones(160, np.int16), (), 0.0)


@pytest.fixture
def context(db, tmp_path):
    return context_on(db, tmp_path / "home", keep_audio_days=7, cache_dir=tmp_path / "cache")


def recorded_run(context, *, unscored=0):
    run_id = ready_run(context.db, 2)
    for number, claim in enumerate(take(context.db, run_id=run_id)):
        key = context.archive.save(f"{run_id}/{claim.attempt_id}", RECORDING)
        queue.finish_attempt(context.db, claim.attempt_id, recording=key, lateness_ms=0)
        if number >= unscored:
            queue.save_scoring(context.db, claim.attempt_id, PASS, retry=False)
    return run_id


def runs_with_audio(context):
    """The files and each column that tells of them must agree."""
    on_disk = {path.parent.name for path in context.settings.home.rglob("*") if path.is_file()}
    for query in (
        "SELECT run_id FROM calls WHERE recording IS NOT NULL",
        "SELECT run_id FROM attempts WHERE recording IS NOT NULL",
        "SELECT id FROM runs WHERE audio_removed_at IS NULL",
    ):
        assert {run_id for (run_id,) in rows(context.db, query)} == on_disk
    return on_disk


def test_only_runs_that_ended_long_enough_ago_lose_their_audio_and_every_row_stays(context):
    recorded_run(context)
    running, being_scored = recorded_run(context, unscored=1), recorded_run(context, unscored=1)
    cancel_run(context.db, being_scored)
    elapse(context.db, 0.2 * DAY_S)
    recent = recorded_run(context)
    elapse(context.db, 6.9 * DAY_S)
    results = [
        "SELECT call_id, outcome FROM call_results ORDER BY call_id",
        "SELECT id, status FROM attempts ORDER BY id",
        "SELECT id, scored_at, rules_version, outcome, failure_kind, stop_ms FROM scorings ORDER BY id",
    ]
    before = [rows(context.db, query) for query in results]

    remove_old_audio(context)

    assert runs_with_audio(context) == {running, being_scored, recent}
    assert [rows(context.db, query) for query in results] == before


def test_all_audio_is_kept_unless_a_limit_is_set(context):
    run_id = recorded_run(context)
    elapse(context.db, 3650 * DAY_S)

    remove_old_audio(context_on(context.db, context.settings.home))

    assert runs_with_audio(context) == {run_id}


def test_removal_is_safe_to_race_to_repeat_and_to_take_up_half_done(context):
    half_done, *_ = (recorded_run(context) for _ in range(8))
    elapse(context.db, 8 * DAY_S)
    context.archive.remove_run(half_done)

    with ThreadPoolExecutor(3) as servers:
        list(servers.map(remove_old_audio, [context] * 3))
    remove_old_audio(context)

    assert runs_with_audio(context) == set()


def test_audio_that_cannot_be_removed_stays_on_record_and_holds_up_no_other_run(context, monkeypatch):
    stuck, _ = recorded_run(context), recorded_run(context)
    elapse(context.db, 8 * DAY_S)
    remove_run = context.archive.remove_run

    def refuse_one(run_id):
        if run_id == stuck:
            raise PermissionError("read-only")
        remove_run(run_id)

    monkeypatch.setattr(context.archive, "remove_run", refuse_one)
    remove_old_audio(context)

    assert runs_with_audio(context) == {stuck}
