"""What a claim costs with one run, and with 300 more queued. `python -m benchmarks.claims`."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
from sqlalchemy import Engine, event, func, select

from orchestrator.store import queue
from orchestrator.store.calls.runs import insert_run
from orchestrator.store.db.database import Database, open_database
from tests.support.postgres import Postgres, find_binaries, running_postgres
from tests.support.specs import make_plan, make_spec
from tests.support.stored import complete, take

QUEUED, CAP, CLAIMS = 300, 8, 100
BACKLOGS = ("one run", "of one schedule", "of one agent", "of 300 agents")


@contextmanager
def _database(postgres: Postgres | None) -> Iterator[Database]:
    with ExitStack() as stack:
        if postgres:
            url = postgres.url(stack.enter_context(postgres.database()))
        else:
            url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/talkover.db"
        yield stack.enter_context(closing(open_database(url)))


def _fill(db: Database, backlog: str, slots: int) -> None:
    """Every call is rendered, and each run that may go has its control call behind it."""
    for n in range(1 if backlog == "one run" else 1 + QUEUED):
        specs = [make_spec(repeat=repeat) for repeat in range(CLAIMS * slots + CAP if n == 0 else CAP)]
        agent = f"bot-{n}" if backlog == "of 300 agents" else "bot"
        plan = make_plan([make_spec(purpose="control"), *specs], agent_name=agent, max_concurrent_calls=CAP)
        with db.write() as connection:
            run_id = insert_run(connection, plan, schedule_id="s" if backlog == "of one schedule" else None)
        queue.mark_rendered(db, [f"{run_id}-{position + 1}" for position in range(len(specs) + 1)])
        for control in take(db, 1, run_id):
            complete(db, control)
    with db.write() as connection:
        connection.exec_driver_sql("SELECT 1" if db.is_sqlite else "ANALYZE")


def _cpu_s(backend: psutil.Process | None) -> float:
    """Of this process and of its PostgreSQL backend, whose time Linux gives in nanoseconds."""
    if backend is None:
        return time.process_time()
    return time.process_time() + int(Path(f"/proc/{backend.pid}/schedstat").read_text().split()[0]) / 1e9


def _backend(db: Database) -> psutil.Process | None:
    with db.read() as connection:
        return None if db.is_sqlite else psutil.Process(connection.scalar(select(func.pg_backend_pid())))


def _measure(postgres: Postgres | None, slots: int) -> None:
    statements: list[None] = []

    def count(*_: object) -> None:
        statements.append(None)

    costs: dict[str, list[tuple[float, int]]] = {backlog: [] for backlog in BACKLOGS}
    with ExitStack() as stack:
        dbs = {backlog: stack.enter_context(_database(postgres)) for backlog in BACKLOGS}
        for backlog, db in dbs.items():
            _fill(db, backlog, slots)
        backends, live = (
            {backlog: _backend(db) for backlog, db in dbs.items()},
            {backlog: [] for backlog in BACKLOGS},
        )
        event.listen(Engine, "before_cursor_execute", count)
        # In turns, so that a change in the machine's speed falls on all alike.
        for _ in range(CLAIMS):
            for backlog, db in dbs.items():
                statements.clear()
                before_s = _cpu_s(backends[backlog])
                claims = take(db, slots)
                costs[backlog].append((_cpu_s(backends[backlog]) - before_s, len(statements)))
                assert len(claims) == slots
                live[backlog] += claims
                while len(live[backlog]) > CAP - slots:
                    complete(db, live[backlog].pop(0))
        event.remove(Engine, "before_cursor_execute", count)
    medians = {backlog: [*map(statistics.median, zip(*each, strict=True))] for backlog, each in costs.items()}
    cells = (
        f"{1000 * s:.1f} ms ({s / medians['one run'][0] - 1:+.0%}), {n:.0f}" for s, n in medians.values()
    )
    print(f"| {'PostgreSQL' if postgres else 'SQLite'} | {slots} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    print(f"Median CPU time and statements of a claim\n| Database | Calls a claim | {' | '.join(BACKLOGS)} |")
    with ExitStack() as stack:
        binaries = find_binaries()
        for postgres in [None, *([stack.enter_context(running_postgres(binaries))] if binaries else [])]:
            for slots in (1, 4):
                _measure(postgres, slots)


if __name__ == "__main__":
    main()
