import base64
import json

import pytest

from orchestrator.settings import Settings
from orchestrator.store.calls.runs import create_run
from tests.support.broker import running_redis
from tests.support.cli import wait_for
from tests.support.specs import make_plan
from workers.context import open_context
from workers.processes.backend import start_backend
from workers.processes.celery import DEPTH, Sweeper


@pytest.fixture
def redis():
    with running_redis() as server:
        yield server


def context_for(redis, folder, lease_s=600):
    return open_context(Settings(home=folder, broker_url=redis.url, lease_s=lease_s))


def take(redis, count=10_000):
    """Takes messages as a worker would, and gives the ids in them."""
    messages = redis.client.rpop("talkover:render", count) or []
    return [json.loads(base64.b64decode(json.loads(message)["body"]))[0][0] for message in messages]


def test_sweeps_send_a_row_once_keep_queues_short_and_let_a_small_run_in(redis, tmp_path):
    context = context_for(redis, tmp_path)
    large, sweepers = create_run(context.db, make_plan(2000)), [Sweeper(context), Sweeper(context)]
    for sweeper in sweepers * 3:
        sweeper.sweep()
    assert [redis.client.llen(f"talkover:{name}") for name in ("render", "call")] == [DEPTH, DEPTH]
    first = take(redis, 2)
    small = create_run(context.db, make_plan(1))

    sweepers[0].sweep()

    expected = [*(f"{large}-{n + 1}" for n in range(DEPTH)), f"{small}-1", f"{large}-{DEPTH + 1}"]
    assert first + take(redis) == expected


def test_a_message_that_a_worker_took_and_never_finished_is_sent_again(redis, tmp_path):
    context = context_for(redis, tmp_path, lease_s=2)
    run_id = create_run(context.db, make_plan(1))

    with start_backend(context):
        assert [wait_for(lambda: take(redis, 1), 30) for _ in range(2)] == [[f"{run_id}-1"]] * 2


def test_the_backend_tells_of_a_broker_that_is_down_until_it_is_back(redis, tmp_path):
    context = context_for(redis, tmp_path)
    with start_backend(context) as backend:
        redis.stop()
        run_id = create_run(context.db, make_plan(1))
        backend.wake()
        assert "broker" in wait_for(backend.problem, 30)

        redis.start()

        assert wait_for(lambda: take(redis), 30) == [f"{run_id}-1"]
        assert backend.problem() is None
