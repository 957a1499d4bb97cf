"""How soon the service recovers, and cancels: `uv run python -m benchmarks.recovery`.

Real workers with the default lease dial an agent that this process serves, and the agent's view stops each
clock. Exits 1 if a target is missed. Run it on a quiet machine.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from time import monotonic, sleep

from orchestrator.settings import Settings
from orchestrator.store.calls.runs import cancel_run, create_run
from orchestrator.store.db.database import open_database
from tests.support.cli import wait_for
from tests.support.cluster import Cluster, calls_heard, finish, running_cluster, short_plan, talkative_agent
from tests.support.server import serve
from tests.support.sockets import Served, serving

LEASE_S = Settings.model_fields["lease_s"].default
RECOVERY_TARGET_S, CANCEL_TARGET_S = LEASE_S + 2, 2
Result = tuple[str, float, float]


def seconds_until(condition: Callable[[], object], since_s: float) -> float:
    wait_for(condition, 60)
    return monotonic() - since_s


def redialled(agent: Served, call_ids: list[str]) -> Callable[[], bool]:
    return lambda: all(calls_heard(agent).count(call_id) > 1 for call_id in call_ids)


def lose_worker(cluster: Cluster, *, freeze: bool) -> float:
    victim = cluster.staff(2)[-1]
    # More calls than either worker has room for, so that the victim takes some.
    run_id = cluster.submit(4, cap=4, call_s=3)
    wait_for(lambda: len(cluster.talking(victim)) == 2)
    sleep(1)
    cut_off, family, fault_s = cluster.talking(victim), victim.family(), monotonic()
    for process in family if freeze else family[:1]:
        process.suspend() if freeze else process.kill()
    try:
        taken_s = seconds_until(redialled(cluster.agent, cut_off), fault_s)
    finally:
        for process in family if freeze else ():
            process.resume()
    finish(cluster.db, run_id)
    return taken_s


def restart_redis(cluster: Cluster) -> float:
    cluster.redis.stop()
    heard, run_id = len(cluster.agent.requests), cluster.submit(4, cap=4)
    sleep(5)
    cluster.redis.start()
    taken_s = seconds_until(lambda: len(cluster.agent.requests) > heard, monotonic())
    finish(cluster.db, run_id)
    return taken_s


def restart_postgres(cluster: Cluster, down_s: float) -> float:
    run_id = cluster.submit(6, cap=3)
    wait_for(lambda: cluster.agent.live == 3)
    cluster.postgres.stop()
    heard = len(cluster.agent.requests)
    sleep(down_s)
    cluster.postgres.start()
    taken_s = seconds_until(lambda: len(cluster.agent.requests) > heard, monotonic())
    finish(cluster.db, run_id)
    return taken_s


def cancel(cluster: Cluster, calls: int) -> float:
    run_id = cluster.submit(calls, cap=4, call_s=60)
    wait_for(lambda: cluster.agent.live == 4)
    asked_s = monotonic()
    cancel_run(cluster.db, run_id)
    return seconds_until(lambda: cluster.agent.live == 0, asked_s)


def kill_serve(folder: Path) -> float:
    agent = talkative_agent()
    with serving(agent) as url, closing(open_database(f"sqlite:///{folder}/.talkover/talkover.db")) as db:
        with serve(folder) as server:
            run_id = create_run(db, short_plan(url, 4, cap=4, call_s=3))
            wait_for(lambda: len(agent.first_messages) == 4)
            sleep(1)
            cut_off, fault_s = calls_heard(agent), monotonic()
            server.process.kill()
        with serve(folder):
            taken_s = seconds_until(redialled(agent, cut_off), fault_s)
            finish(db, run_id)
    return taken_s


def measure() -> Iterator[Result]:
    with running_cluster({"TALKOVER_CALLS_PER_WORKER": "2"}) as cluster:
        cluster.staff(2)
        for calls in (100, 100_000):
            yield f"cancelling {calls:,} calls, to the last hang-up", cancel(cluster, calls), CANCEL_TARGET_S
        yield "Redis back empty after 5 s, to the next call", restart_redis(cluster), RECOVERY_TARGET_S
        for down_s in (3, LEASE_S + 2):
            name = f"PostgreSQL back after {down_s:g} s, to the next call"
            yield name, restart_postgres(cluster, down_s), RECOVERY_TARGET_S
        yield "a worker frozen, to the last redial", lose_worker(cluster, freeze=True), RECOVERY_TARGET_S
        yield "kill -9 of a worker, to the last redial", lose_worker(cluster, freeze=False), RECOVERY_TARGET_S
    with tempfile.TemporaryDirectory() as folder:
        yield "kill -9 of serve on SQLite, to the last redial", kill_serve(Path(folder)), RECOVERY_TARGET_S


def main() -> None:
    missed = False
    for name, taken_s, target_s in measure():
        missed |= taken_s > target_s
        print(
            f"{name}: {taken_s:.2f} s ({'MISSED' if taken_s > target_s else 'within'} {target_s:g} s)",
            flush=True,
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()
