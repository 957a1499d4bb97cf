"""How long `explain` takes, and in how much memory: `uv run python -m benchmarks.causes_scale [--calls N]`.

A simulated run is multiplied inside the database. Each copy draws its own echo loss, SNR and packet loss, so
that hardly two calls are alike. Two causes are planted, each for its own kind of failure, and a third kind
has none. All that `talkover explain` works out (causes, stability and trade-offs) is timed in a fresh
process, on SQLite and on a throwaway PostgreSQL. Use a quiet machine.

On a 2-core AMD EPYC virtual machine that also runs the database, a million calls take 9.5 s and 327 MB on
PostgreSQL 15, and 22.6 s and 310 MB on SQLite.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context

import numpy as np

from orchestrator.analysis.causes import Scope
from orchestrator.analysis.summary.findings import examine
from orchestrator.store.db.database import Database, open_database
from orchestrator.store.schema.tables import calls
from tests.support.postgres import find_binaries, running_postgres
from tests.support.simulated import write_run
from tests.support.trials import Design, simulate

TEMPLATE_CALLS = 2_000
_PRIME = 2_147_483_647


def _uniform(salt: int) -> str:
    """SQL for a number from 0 to 1 that looks random, and is the same on both databases."""
    mixed = f"((n * {48_271 + 7_919 * salt} + {salt}) % {_PRIME})"
    mixed = f"(({mixed} * {mixed} + n) % {_PRIME})"
    return f"(CAST({mixed} * {mixed} % {_PRIME} AS DOUBLE PRECISION) / {_PRIME})"


def build(db: Database, size: int) -> str:
    run_id = write_run(db, simulate(Design(TEMPLATE_CALLS), np.random.default_rng(1)))
    later = "started_at + n * interval '1 second'"
    if db.is_sqlite:
        later = "datetime(started_at, n || ' seconds') || '.000000'"
    values = {name: f'"{name}"' for name in calls.c.keys()} | {  # noqa: SIM118
        "id": "run_id || '-' || n",
        "position": "n",
        # Calls share audio in fours, as they would over four settings.
        "seed": "n / 4",
        "started_at": later,
        "echo_loss_db": "echo_db",
        "residual_echo_loss_db": f"echo_db + {_uniform(4)}",
        "snr_db": f"5 + 30 * {_uniform(5)}",
        "loss_pct": f"5 * {_uniform(6)}",
        "lateness_ms": f"20 * {_uniform(7)}",
        "concurrent_calls": f"1 + CAST(24 * {_uniform(8)} AS INTEGER)",
        "failure_kind": "planted",
        "outcome": "CASE WHEN planted IS NULL THEN 'pass' ELSE 'fail' END",
    }
    with db.write() as connection:
        connection.exec_driver_sql("CREATE TEMP TABLE template AS SELECT * FROM calls")
        connection.exec_driver_sql("DELETE FROM calls")
        statement = f"""
            WITH RECURSIVE copies(k) AS (
                SELECT CAST(0 AS BIGINT)
                UNION ALL SELECT k + 1 FROM copies WHERE (k + 1) * {TEMPLATE_CALLS} < {size}
            ),
            numbered AS (SELECT t.*, k * {TEMPLATE_CALLS} + position AS n FROM copies CROSS JOIN template t),
            drawn AS (
                SELECT *, CASE WHEN {_uniform(1)} < 0.7 THEN 10 + 50 * {_uniform(2)} END AS echo_db,
                    {_uniform(3)} AS luck
                FROM numbered WHERE n <= {size}
            ),
            judged AS MATERIALIZED (
                SELECT *, CASE
                    WHEN luck < CASE WHEN echo_db < 31 AND route = 'route0' THEN 0.3 ELSE 0.02 END
                        THEN 'self-interrupted'
                    WHEN luck > 0.99 THEN 'hung-up'
                    WHEN luck > CASE WHEN persona = 'persona1' THEN 0.69 ELSE 0.97 END THEN 'stopped-late'
                END AS planted FROM drawn
            )
            INSERT INTO calls ({", ".join(f'"{name}"' for name in values)})
            SELECT {", ".join(values.values())} FROM judged"""
        connection.exec_driver_sql(statement if db.is_sqlite else statement.replace("%", "%%"))
        if not db.is_sqlite:
            connection.exec_driver_sql("ANALYZE calls")
    return run_id


def measure(url: str, run_id: str) -> str:
    with closing(open_database(url)) as db, db.read() as connection:
        start, cpu = time.perf_counter(), time.process_time()
        found = examine(connection, Scope(run_id)).explanation
        taken, cpu = time.perf_counter() - start, time.process_time() - cpu
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    figures = (
        f"{found.judged_calls} calls in {taken:.1f} s ({cpu:.1f} s of its own CPU), peak {peak_mb:.0f} MB"
    )
    sentences = [cause.sentence for cause in found.causes] + [kind.sentence for kind in found.kinds]
    return "\n  ".join([figures, *sentences])


def report(name: str, url: str, size: int) -> None:
    start = time.perf_counter()
    with closing(open_database(url)) as db:
        run_id = build(db, size)
    built_s = time.perf_counter() - start
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        print(f"{name}, built in {built_s:.0f} s: {pool.submit(measure, url, run_id).result()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    options = parser.parse_args()
    if options.only != "postgresql":
        with tempfile.TemporaryDirectory() as folder:
            report("SQLite", f"sqlite:///{folder}/talkover.db", options.calls)
    if options.only != "sqlite":
        if (binaries := find_binaries()) is None:
            sys.exit("PostgreSQL's initdb and pg_ctl are neither on PATH nor under /usr/lib/postgresql.")
        with running_postgres(binaries) as server, server.database() as name:
            report("PostgreSQL", server.url(name), options.calls)


if __name__ == "__main__":
    main()
