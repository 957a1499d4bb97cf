import signal
import time
from datetime import datetime, timedelta
from functools import partial

import psutil
import pytest

import migrations
from orchestrator.store.calls.runs import cancel_run, progress
from tests.support.broker import running_redis
from tests.support.bucket import BUCKET, running_s3
from tests.support.cli import talkover, wait_for
from tests.support.cluster import calls_heard, finish, is_gone, running_cluster
from tests.support.sockets import dead_port
from tests.support.stored import rows
from workers.processes.broker import say_alive
from workers.processes.queues import Queue

LEASE_S = 4


@pytest.fixture(scope="module")
def shared():
    with running_s3() as aws:
        env = {
            "TALKOVER_STORAGE_URL": f"s3://{BUCKET}/team",
            "TALKOVER_LEASE_S": str(LEASE_S),
            "TALKOVER_CALLS_PER_WORKER": "2",
            "TALKOVER_ALLOWED_HOSTS": "127.0.0.1",
            "CELERY_BROKER_URL": "memory://",  # Another application's.
        }
        with running_cluster(aws | env) as cluster:
            cluster.staff(3)
            yield cluster


@pytest.fixture
def cluster(shared):
    shared.staff(2)
    shared.agent.peak = 0
    yield shared
    for (run_id,) in rows(shared.db, "SELECT id FROM runs"):
        cancel_run(shared.db, run_id)
    wait_for(lambda: shared.agent.live == 0)


def attempts(cluster, run_id, column):
    return {each for (each,) in rows(cluster.db, f"SELECT {column} FROM attempts WHERE run_id = '{run_id}'")}


def test_the_cap_holds_across_three_workers_and_two_runs_with_files_in_a_bucket(cluster):
    cluster.staff(3)
    run_ids = [cluster.submit(5, cap=5, call_s=3) for _ in range(2)]

    finish(cluster.db, *run_ids)

    assert cluster.agent.peak == 5
    assert len(set.union(*(attempts(cluster, run_id, "worker") for run_id in run_ids))) == 3
    assert not (cluster.folder / "home").exists()


def test_a_worker_frozen_past_its_lease_adds_no_second_result_and_works_again(cluster):
    # The calls are long, or the other workers might finish them all before the victim takes one.
    run_id, victim = cluster.submit(6, cap=6, call_s=10), cluster.workers[-1]
    wait_for(lambda: cluster.talking(victim))
    family = victim.family()
    for process in family:
        process.suspend()
    try:
        finish(cluster.db, run_id)
    finally:
        for process in family:
            process.resume()

    # These outlast its waking, and the other workers cannot hold them all.
    cluster.submit(6, cap=6, call_s=100)

    wait_for(lambda: cluster.talking(victim))
    finish(cluster.db, run_id)
    assert "lost" in attempts(cluster, run_id, "status")


def test_messages_lost_when_redis_restarts_empty_are_sent_again(cluster):
    scorer = psutil.Process(cluster.workers[0].pids()["score"])
    scorer.suspend()
    try:
        run_id = cluster.submit(6, cap=4)
        wait_for(lambda: cluster.redis.client.llen("talkover:score"))
        cluster.redis.stop()
        later = cluster.submit(3, cap=4)
        time.sleep(1)
        cluster.redis.start()
    finally:
        scorer.resume()

    finish(cluster.db, run_id, later)


def test_postgresql_down_for_longer_than_the_lease_loses_nothing_and_breaks_no_cap(cluster):
    before = [worker.pids() for worker in cluster.workers]
    run_id = cluster.submit(6, cap=3)
    wait_for(lambda: cluster.agent.live == 3)

    cluster.postgres.stop()
    time.sleep(LEASE_S + 0.5)
    cluster.postgres.start()

    finish(cluster.db, run_id)
    assert cluster.agent.peak == 3
    assert [worker.pids() for worker in cluster.workers] == before


def test_cancelling_hangs_up_before_the_next_run_takes_the_slots(cluster):
    cancelled = cluster.submit(50, cap=2, call_s=60)
    wait_for(lambda: cluster.agent.live == 2)
    waiting = cluster.submit(3, cap=2)
    wait_for(lambda: rows(cluster.db, f"SELECT 1 FROM calls WHERE run_id = '{waiting}' AND state = 'ready'"))

    cancel_run(cluster.db, cancelled)

    wait_for(lambda: progress(cluster.db, waiting).unfinished == 0, 40)
    assert (cluster.agent.live, cluster.agent.peak) == (0, 2)
    assert attempts(cluster, cancelled, "status") == {"cancelled"}


def test_a_small_run_overtakes_a_large_sweep_which_is_rendered_only_a_little_ahead(cluster):
    large = cluster.submit(5000, cap=6)
    wait_for(lambda: cluster.agent.live >= 4)

    finish(cluster.db, cluster.submit(3, cap=6), cluster.submit(3, cap=6, name="other"))

    [(rendered,)] = rows(
        cluster.db, f"SELECT count(*) FROM calls WHERE run_id = '{large}' AND state <> 'planned'"
    )
    assert rendered < 500


def test_a_host_that_is_not_allowed_is_never_dialled_or_tried_again(cluster):
    heard = len(cluster.agent.requests)
    run_id = cluster.submit(1, cap=3, url=cluster.url.replace("127.0.0.1", "localhost"))

    wait_for(lambda: progress(cluster.db, run_id).unfinished == 0)

    [(outcome, reason, tries)] = rows(
        cluster.db, f"SELECT outcome, reason, attempts FROM call_results WHERE run_id = '{run_id}'"
    )
    assert (outcome, tries, len(cluster.agent.requests)) == ("error", 1, heard)
    assert "TALKOVER_ALLOWED_HOSTS" in reason


def test_rendering_and_scoring_give_way_to_calls(cluster):
    niceness = {queue: psutil.Process(pid).nice() for queue, pid in cluster.workers[0].pids().items()}

    own = psutil.Process().nice()
    assert niceness == {"render": min(own + 5, 19), "score": min(own + 5, 19), "call": own}


def test_the_check_passes_only_where_a_worker_is_running(cluster, tmp_path):
    assert talkover(tmp_path, "worker", "--check", env=cluster.env) == (0, "healthy\n")
    with running_redis() as unused:
        env = cluster.env | {"TALKOVER_BROKER_URL": unused.url}
        code, output = talkover(tmp_path, "worker", "--check", "--queue", "score", env=env)

    assert (code, output) == (1, "No worker on this host is running for: score.\n")


def test_the_check_fails_once_a_newer_talkover_has_migrated_the_database(db, db_url, tmp_path):
    with running_redis() as redis:
        env = {"TALKOVER_BROKER_URL": redis.url, "TALKOVER_DATABASE_URL": db_url}
        check = partial(talkover, tmp_path, "worker", "--check", "--queue", "score", env=env)
        say_alive(redis.client, Queue.SCORE)
        for key in redis.client.scan_iter():
            redis.client.persist(key)
        assert check() == (0, "healthy\n")
        with db.write() as connection:
            connection.exec_driver_sql(f"UPDATE {migrations.VERSION_TABLE} SET version_num = '0099'")

        code, output = check()

    assert code == 1
    assert "newer talkover (schema 0099" in output


# These two come last, since each uses up a worker.
def test_kill_9_of_a_worker_leaves_no_orphan_and_its_calls_are_dialled_again(cluster):
    run_id, victim = cluster.submit(6, cap=6, call_s=8), cluster.workers[-1]
    cut_off = wait_for(lambda: cluster.talking(victim))
    family = victim.family()

    victim.process.kill()

    wait_for(lambda: all(map(is_gone, family)), 30)
    finish(cluster.db, run_id)
    assert "lost" in attempts(cluster, run_id, "status")
    assert any(calls_heard(cluster.agent).count(call_id) > 1 for call_id in cut_off)


def test_sigterm_to_the_whole_family_lets_live_calls_end_and_claims_no_more(cluster):
    run_id, leaving = cluster.submit(6, cap=4), cluster.workers[-1]
    wait_for(lambda: len(cluster.talking(leaving)) == 2)
    family = leaving.family()

    for process in family:
        process.send_signal(signal.SIGTERM)

    assert leaving.process.wait(60) == 0
    wait_for(lambda: all(map(is_gone, family)), 30)
    finish(cluster.db, run_id)
    assert attempts(cluster, run_id, "status") == {"scored"}
    [told] = (datetime.fromisoformat(line["time"]) for line in leaving.log() if line["event"] == "draining")
    last = f"SELECT max(started_at) FROM attempts WHERE worker LIKE '%-{leaving.pids()['call']}'"
    assert rows(cluster.db, last)[0][0] < told + timedelta(seconds=1)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "not set"),
        ("amqp://user:hunter2@127.0.0.1:{port}", "not a Redis URL"),
        ("redis://:hunter2@127.0.0.1:{port}/first", "not a Redis URL"),
        ("redis://:hunter2@127.0.0.1:{port}/0?colour=red", "option"),
        ("redis://:hunter2@127.0.0.1:{port}/0", "cannot reach Redis"),
    ],
)
def test_a_broker_that_cannot_be_used_is_a_clear_error_without_its_password(tmp_path, url, cause):
    with dead_port() as port:
        code, output = talkover(tmp_path, "worker", env={"TALKOVER_BROKER_URL": url.format(port=port)})

    assert code == 2
    assert output.startswith("TALKOVER_BROKER_URL: ")
    assert cause in output
    assert "hunter2" not in output
