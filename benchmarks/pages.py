"""How long a large run's page takes: `uv run python -m benchmarks.pages [--calls N]`. Use a quiet machine.

The run is that of benchmarks.causes_scale, with latencies and a check for each call. A fresh process serves
it, and its very first request is the first one timed, though the database's files are in the system's cache.
The page's causes and measures come as further requests, which are timed too, as is its agent's history.
CPU is the serving process's own, and so includes SQLite's work but not PostgreSQL's. Exits 1 if a page,
as opposed to a part or the history, takes a second or more.

These are the seconds for a first and a repeated request at 100,000 calls, on a 2-core AMD EPYC virtual
machine:

    Request                                                 SQLite      PostgreSQL
    The run's page                                          0.57, 0.30  0.73, 0.26
    A cell's calls                                          0.42, 0.41  0.46, 0.55
    A failed call and its nearest pass, with no recordings  0.58, 0.33  0.34, 0.18
    The causes, which arrive later                          4.3, 0.08   5.1, 0.10
    The latencies, which arrive later                       2.2, 0.15   3.1, 0.22
    History, with that one run                              1.2, 0.19   1.4, 0.26
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import structlog
from sqlalchemy import Double, case, cast, func, insert, literal, select, update

from benchmarks.causes_scale import TEMPLATE_CALLS, build
from orchestrator.store.db.database import Database, open_database
from orchestrator.store.schema.tables import AttemptStatus, attempts, calls, runs, scorings, verdicts
from tests.support.postgres import find_binaries, running_postgres
from tests.support.rest import client_on

LIMIT_S = 1
_REQUESTS = {
    "page": "/runs/{run}",
    "page, other axes": "/runs/{run}?rows=endpointing_ms&columns=persona",
    "page, one cell": "/runs/{run}?persona=persona1&route=route0&outcome=fail",
    "page, last calls": "/runs/{run}?page=1000000",
    "page, failed call": "/calls/{call}",
    "part: causes": "/runs/{run}/parts/causes",
    "part: measures": "/runs/{run}/parts/measures",
    "history": "/history?agent={agent}",
}


def build_scored(db: Database, size: int) -> str:
    run_id, c = build(db, size), calls.c
    talked_on = (c.failure_kind == "stopped-late") & (c.position % 3 == 0)
    measured = {
        "stop_ms": case((talked_on, None), else_=cast(150 + c.position * 37 % 500, Double)),
        "reply_ms": 600 + c.position * 53 % 900,
        "talked_on": talked_on,
        # Each copy asks for another value, so that the run has many cells and a trade-off.
        "endpointing_ms": 200 + 20 * ((c.position - 1) // TEMPLATE_CALLS),
    }
    judged = {"outcome": c.outcome, "reason": c.reason}
    dialled = {"id": c.id, "call_id": c.id, "run_id": c.run_id, "route": c.route, "worker": c.worker}
    dialled |= {"number": c.attempts, "concurrent_calls": c.concurrent_calls}
    times = {"started_at": c.started_at, "lease_until": c.started_at}
    checked = {"scoring_id": c.id, "check_name": literal("stop"), "occurrence": c.attempts}
    span = {"start_ms": literal(0), "end_ms": literal(1), "value": c.stop_ms, "failure_kind": c.failure_kind}
    scored = {"id": c.id, "attempt_id": c.id, "scored_at": c.started_at, "rules_version": literal(1)}
    with db.write() as connection:
        connection.execute(update(calls).values(scoring_id=c.id, attempt_id=c.id, **measured))
        for table, values in (
            (attempts, {**dialled, **times, "status": literal(str(AttemptStatus.SCORED))}),
            (scorings, {**scored, **judged}),
            (verdicts, {**checked, **span, **judged}),
        ):
            connection.execute(insert(table).from_select(list(values), select(*values.values())))
        failed = connection.execute(select(func.count()).where(c.outcome == "fail")).scalar_one()
        connection.execute(update(runs).values(total=size, passed=size - failed, failed=failed))
        if not db.is_sqlite:
            connection.exec_driver_sql("ANALYZE")
    return run_id


def measure(url: str, run_id: str) -> bool:
    """Whether every page was in time."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    slowest_s = 0.0
    with (
        tempfile.TemporaryDirectory() as home,
        closing(open_database(url)) as db,
        client_on(db, Path(home)) as client,
    ):
        with db.read() as connection:
            call = connection.execute(select(calls).where(calls.c.outcome == "fail").limit(1)).one()
            agent = connection.scalar(select(runs.c.agent))
        for name, pattern in _REQUESTS.items():
            path = pattern.format(run=run_id, call=call.id, agent=agent)
            figures = []
            for turn in ("first", "again"):
                start_s, cpu_s = time.perf_counter(), time.process_time()
                size = len(client.get(path).raise_for_status().content)
                taken_s, cpu_s = time.perf_counter() - start_s, time.process_time() - cpu_s
                figures.append(f"{turn} {taken_s:5.2f} s (CPU {cpu_s:4.2f})")
                slowest_s = max(slowest_s, taken_s if name.startswith("page") else 0)
            print(f"  {name:18}{'   '.join(figures)}   {size / 1000:.0f} kB", flush=True)
    return slowest_s < LIMIT_S


def report(name: str, url: str, size: int) -> bool:
    with closing(open_database(url)) as db:
        run_id = build_scored(db, size)
    print(f"{name}, {size:,} calls", flush=True)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, url, run_id).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    options, in_time = parser.parse_args(), []
    if options.only != "postgresql":
        with tempfile.TemporaryDirectory() as folder:
            in_time.append(report("SQLite", f"sqlite:///{folder}/talkover.db", options.calls))
    if options.only != "sqlite":
        if (binaries := find_binaries()) is None:
            sys.exit("PostgreSQL's initdb and pg_ctl are neither on PATH nor under /usr/lib/postgresql.")
        with running_postgres(binaries) as server, server.database() as name:
            in_time.append(report("PostgreSQL", server.url(name), options.calls))
    sys.exit(0 if all(in_time) else f"A page took {LIMIT_S} s or more.")


if __name__ == "__main__":
    main()
