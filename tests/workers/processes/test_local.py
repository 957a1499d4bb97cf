import errno
import resource
from functools import partial

import pytest

from orchestrator.settings import Settings
from orchestrator.store.calls.runs import create_run
from orchestrator.store.files.storage import Storage
from tests.support.cli import rows, start, wait_for, write_matrix
from tests.support.cluster import short_plan, talkative_agent
from tests.support.sockets import serving
from workers.context import open_context
from workers.processes.local import LocalWorkers, WorkerDied


def test_a_run_whose_database_cannot_grow_ends_undecided_with_the_cause_and_keeps_what_it_has(tmp_path):
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1_200_000, 1_200_000))
    with serving(talkative_agent()) as url:
        file = write_matrix(tmp_path, url, repeats=100, limits={"max_call_s": 2})
        with start(tmp_path, "run", file, env={"TALKOVER_LEASE_S": "3"}, preexec_fn=limit) as process:
            try:
                output = process.communicate(timeout=120)[0]
            finally:
                process.kill()

    assert process.returncode == 3
    assert "the disk is full" in output
    assert "Traceback" not in output
    assert rows(tmp_path, "PRAGMA integrity_check") == [("ok",)]
    assert rows(tmp_path, "SELECT count(*) FROM call_results") == [(100,)]


def test_with_no_room_for_recordings_no_further_call_is_dialled(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    agent, context = talkative_agent(), open_context(Settings(home=tmp_path, lease_s=3))
    monkeypatch.setattr(Storage, "write", full)
    with serving(agent) as url:
        run_id = create_run(context.db, short_plan(url, 6, cap=1), local=True)
        with LocalWorkers(context, run_id) as workers:
            wait_for(lambda: context.archive.was_full)
            with pytest.raises(WorkerDied, match="the disk is full"):
                workers.check()

    assert len(agent.first_messages) == 1
