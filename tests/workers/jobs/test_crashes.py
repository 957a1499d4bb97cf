import subprocess
import sys

from orchestrator.settings import Settings
from orchestrator.store import queue
from orchestrator.store.calls.runs import create_run
from tests.support.specs import make_plan
from tests.support.stored import ready_run, record, rows, take
from workers.context import open_context
from workers.jobs.crashes import MAX_DEATHS, watched
from workers.jobs.render import render_call
from workers.jobs.score import score_attempt

DIE = """
import os, pathlib, sys
from workers.jobs.crashes import watched
with watched(pathlib.Path(sys.argv[1]), sys.argv[2]) as hopeless:
    os._exit(hopeless)
"""


def die_in(job, folder, times):
    for _ in range(times):
        subprocess.run([sys.executable, "-c", DIE, folder, job], check=True)


def test_a_render_or_a_scoring_that_keeps_killing_its_process_ends_its_call_as_an_error(tmp_path):
    context = open_context(Settings(home=tmp_path, cache_dir=tmp_path))
    ready_run(context.db, 1)
    (claim,) = take(context.db)
    record(context.db, claim)
    (call_id,) = queue.pending_renders(context.db, limit=5, run_id=create_run(context.db, make_plan(1)))
    die_in(f"render-{call_id}", tmp_path, MAX_DEATHS)
    die_in(f"score-{claim.attempt_id}", tmp_path, MAX_DEATHS)

    render_call(context, call_id)
    score_attempt(context, claim.attempt_id)

    ended = rows(context.db, "SELECT outcome, reason FROM all_calls ORDER BY reason")
    context.db.close()
    assert [(outcome, reason.partition(" the call")[0]) for outcome, reason in ended] == [
        ("error", "the worker died 3 times while rendering"),
        ("error", "the worker died 3 times while scoring"),
    ]
    assert list((tmp_path / "jobs").iterdir()) == []


def test_the_same_job_running_beside_it_is_no_death(tmp_path):
    die_in("job", tmp_path, MAX_DEATHS - 1)

    with watched(tmp_path, "job") as first, watched(tmp_path, "job") as second:
        assert (first, second) == (False, False)
