"""Keeps SQLite's one write lock free while a run's rows are made, so that live calls keep their leases."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from orchestrator.plan.spec import Plan
from orchestrator.store.database import Database
from orchestrator.store.specs import WRITTEN_COLUMNS, Written, write_specs

_STAGED = "staged plan"


@contextmanager
def write_with_plan(db: Database, plan: Plan) -> Iterator[Connection]:
    """`db.write()`, for a transaction that may insert this plan's run."""
    if not db.is_sqlite:
        with db.write() as connection:
            yield connection
        return
    with db.read() as connection:
        # Temporary tables lock nothing and spill to disk. They go when this connection closes.
        connection.detach()
        for table, columns in WRITTEN_COLUMNS.items():
            connection.exec_driver_sql(f"CREATE TEMP TABLE staged_{table} ({', '.join(columns)})")
        connection.info[_STAGED] = plan, write_specs(connection, plan, table_prefix="staged_")
        connection.exec_driver_sql("COMMIT")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection


def insert_calls(connection: Connection, plan: Plan) -> Written:
    """Copies the plan's rows into place if `write_with_plan` has made them, and otherwise makes them now."""
    staged: tuple[Plan, Written] | None = connection.info.pop(_STAGED, None)
    if staged is None or staged[0] is not plan:
        return write_specs(connection, plan)
    for table, columns in WRITTEN_COLUMNS.items():
        connection.exec_driver_sql(f"INSERT INTO {table} ({', '.join(columns)}) SELECT * FROM staged_{table}")
    return staged[1]
