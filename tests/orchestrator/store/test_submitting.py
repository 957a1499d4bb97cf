import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from orchestrator.plan.planner import plan_matrix
from orchestrator.spec import AgentIdentity, AgentSettings, Webhook, config_hasher
from orchestrator.store import queue
from orchestrator.store.calls import specs
from orchestrator.store.calls.runs import (
    KeyReused,
    create_run,
    get_run,
    insert_run,
    run_for_key,
    write_with_plan,
)
from tests.support.specs import make_plan, make_spec
from tests.support.stored import LEASE_S, ready_run, rows, take


def test_a_key_gives_its_first_run_again_and_refuses_another_request(db):
    assert run_for_key(db, "key", "hash") is None
    first = create_run(db, make_plan(1), idempotency=("key", "hash"))

    assert create_run(db, make_plan(1), idempotency=("key", "hash")) == first
    assert run_for_key(db, "key", "hash") == first
    assert create_run(db, make_plan(1), idempotency=("other", "hash")) != first
    with pytest.raises(KeyReused):
        create_run(db, make_plan(1), idempotency=("key", "changed"))


def test_racing_submissions_with_one_key_store_one_run(db):
    all_have_begun = Barrier(3, timeout=60)

    def calls():
        all_have_begun.wait()
        yield make_spec()

    with ThreadPoolExecutor(3) as pool:
        ids = set(
            pool.map(lambda _: create_run(db, make_plan(1, calls=calls), idempotency=("k", "h")), "abc")
        )

    assert rows(db, "SELECT run_id FROM calls") == [tuple(ids)]


def test_a_webhook_is_queued_except_for_a_local_run(db):
    plan = make_plan(1, webhook=Webhook("http://localhost/hook", "HOOK"))
    create_run(db, plan, local=True)
    run_id = create_run(db, plan)

    due = rows(db, "SELECT run_id, url, secret_name FROM webhooks WHERE next_at IS NOT NULL")
    assert due == [(run_id, "http://localhost/hook", "HOOK")]
    assert rows(db, "SELECT id FROM runs WHERE NOT local") == [(run_id,)]


@pytest.mark.parametrize("staged", [True, False])
def test_an_inserted_run_stands_or_falls_with_the_callers_transaction(db, staged):
    plan = make_plan(2)

    def insert(then):
        with write_with_plan(db, plan) if staged else db.write() as connection:
            return then(insert_run(connection, plan, schedule_id="nightly"))

    with pytest.raises(ZeroDivisionError):
        insert(lambda _: 1 / 0)
    run = get_run(db, insert(str))

    assert (run.agent, run.schedule_id) == ("clinic-bot", "nightly")
    assert rows(db, "SELECT run_id FROM calls") == [(run.id,)] * 2


def test_the_same_agents_calls_are_claimed_and_renewed_while_a_run_is_being_written(db, monkeypatch):
    monkeypatch.setattr(specs, "_BATCH_ROWS", 1)
    ready_run(db, 1)
    renewed = []

    def work():
        return queue.renew(db, [claim.attempt_id for claim in take(db)], LEASE_S)

    with ThreadPoolExecutor(1) as worker:

        def calls():
            yield make_spec()
            renewed.extend(worker.submit(work).result(timeout=20))
            yield make_spec()

        create_run(db, make_plan(2, calls=calls))

    assert len(renewed) == 1


@pytest.mark.parametrize("parts_kept", [2, 1000])
def test_a_matrixs_calls_are_stored_as_planned_however_few_parts_are_remembered(db, monkeypatch, parts_kept):
    monkeypatch.setattr(specs, "_PARTS_KEPT", parts_kept)
    monkeypatch.setattr(specs, "_BATCH_ROWS", 7)
    route = {"protocol": "twilio", "url": "ws://127.0.0.1/{settings.a}"}
    agent = {"name": "bot", "metadata": {"m": 1}, "routes": {"old": route, "new": route | {"version": "2"}}}
    presets = ["car", {"name": "drawn", "snr_db": {"min": 0, "max": 30}}]
    axes = {"scenario": ["interrupt", "hesitation"], "preset": presets, "settings.a": [1, "x"]}
    plan = plan_matrix({"agent": agent, "matrix": axes, "repeats": 2, "seed": 1})

    create_run(db, plan)

    stored = rows(db, "SELECT id, config_hash, snr_db, agent_version FROM calls ORDER BY position")
    assert [(queue.load_spec(db, call_id), *columns) for call_id, *columns in stored] == [
        (call, config_hasher(call.agent)(call.settings), call.conditions.snr_db, call.agent.version)
        for call in plan.calls()
    ]


def test_the_config_hash_is_of_the_sorted_json_of_metadata_and_settings():
    asked = {
        "settings": {"endpointing_ms": 3, "custom": {"b": "\xe9", "a": 1.5}},
        "metadata": {"z": 1, "y": True},
    }

    made = config_hasher(AgentIdentity(name="bot", metadata=asked["metadata"]))(
        AgentSettings(**asked["settings"])
    )

    assert made == hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:12]
