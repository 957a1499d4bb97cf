import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from orchestrator.settings import Settings
from orchestrator.store import queue
from orchestrator.store.calls.runs import create_run
from orchestrator.store.files.archive import Archive
from orchestrator.store.files.storage import StorageUnavailable
from tests.support.cli import wait_for
from tests.support.cluster import short_plan, talkative_agent
from tests.support.sockets import serving
from tests.support.stored import rows
from workers.context import open_context
from workers.jobs import dial as dial_job
from workers.jobs.render import render_call
from workers.jobs.score import score_attempt

LEASE_S = 5


@pytest.fixture
def agent():
    return talkative_agent()


@pytest.fixture
def context(tmp_path, agent):
    """With a run of three calls, rendered."""
    context = open_context(Settings(home=tmp_path, lease_s=LEASE_S))
    with serving(agent) as url:
        create_run(context.db, short_plan(url, 3, cap=3))
        for call_id in queue.pending_renders(context.db, limit=3):
            render_call(context, call_id)
        yield context


def dial_all(context, meanwhile=lambda: None):
    """Gives the status and reason of each attempt."""
    draining = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        dialling = pool.submit(dial_job.dial, context, draining)
        try:
            meanwhile()
            wait_for(lambda: not rows(context.db, "SELECT 1 FROM calls WHERE state IN ('ready', 'dialling')"))
        finally:
            draining.set()
        dialling.result()
    return rows(context.db, "SELECT status, reason FROM attempts ORDER BY 1, 2")


def in_turn(function, *faults):
    """`function`, with its first calls each meeting a fault: an error, or a wait in seconds."""
    waiting = list(faults)

    def faulty(*args, **options):
        fault = waiting.pop(0) if waiting else 0
        if isinstance(fault, Exception):
            raise fault
        time.sleep(fault)
        return function(*args, **options)

    return faulty


def test_a_slow_render_a_slow_save_and_a_storage_outage_cost_no_lease_and_no_redial(context, monkeypatch):
    monkeypatch.setattr(dial_job, "dial_order", in_turn(dial_job.dial_order, LEASE_S + 0.5))
    monkeypatch.setattr(Archive, "save", in_turn(Archive.save, LEASE_S + 0.5, StorageUnavailable("down")))

    assert dial_all(context) == [("recorded", None)] * 3


def test_an_unexpected_error_ends_only_the_attempt_that_met_it(context, monkeypatch):
    monkeypatch.setattr(dial_job, "dial_order", in_turn(dial_job.dial_order, KeyError("a")))
    monkeypatch.setattr(Archive, "save", in_turn(Archive.save, KeyError("b")))

    assert dial_all(context) == [
        ("failed", "talkover broke while preparing the call: KeyError('a')"),
        ("failed", "talkover broke while saving the recording: KeyError('b')"),
        *[("recorded", None)] * 3,
    ]


def test_a_call_process_that_is_stuck_is_replaced(context, agent, monkeypatch):
    def freeze():
        wait_for(lambda: agent.live == 3)
        [process] = (child for child in psutil.Process().children() if "workers.realtime" in child.cmdline())
        process.suspend()
        monkeypatch.setattr("workers.leases.STUCK_AFTER_S", 60)

    monkeypatch.setattr("workers.leases.STUCK_AFTER_S", 4)

    attempts = dial_all(context, freeze)

    assert attempts.count(("failed", "talkover's call process died")) >= 3
    assert attempts.count(("recorded", None)) == 3


def test_scoring_waits_out_a_storage_outage_and_is_done_once(context, monkeypatch, tmp_path):
    dial_all(context)
    first, second = queue.pending_scores(context.db, limit=2)
    monkeypatch.setattr(Archive, "load", in_turn(Archive.load, StorageUnavailable("down")))

    with pytest.raises(StorageUnavailable):
        score_attempt(context, first)
    for attempt_id in (first, first, "another service's"):
        score_attempt(context, attempt_id)
    score_attempt(replace(context, archive=Archive(str(tmp_path / "elsewhere"))), second)

    [(outcome, _), (_, reason)] = rows(context.db, "SELECT outcome, reason FROM scorings ORDER BY attempt_id")
    assert outcome != "error"
    assert "TALKOVER_STORAGE_URL" in reason
