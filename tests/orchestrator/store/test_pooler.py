"""PostgreSQL behind PgBouncer in transaction mode, where every client shares one server connection."""

from contextlib import closing

from orchestrator.analysis.gate.rules import judge_run
from orchestrator.store.db.database import open_database
from orchestrator.store.db.readonly import read_only
from tests.support.pgbouncer import pooled
from tests.support.stored import PASS, rows, scored_run


def test_two_clients_migrate_run_and_query_through_a_transaction_pooler(postgres):
    with postgres.database() as name, pooled(postgres, name) as url:
        for each in url, f"{url}?prepare_threshold=None&pgbouncer=true":
            with closing(open_database(each)) as db:
                assert judge_run(db, scored_run(db, [PASS] * 12)).status == "passed"
            with read_only(each, "SELECT DISTINCT outcome FROM call_results") as found:
                assert list(found.rows) == [("pass",)]


def test_a_direct_connection_keeps_its_prepared_statements(postgres):
    with postgres.database() as name, closing(open_database(postgres.url(name))) as db:
        scored_run(db, [PASS] * 12)

        assert rows(db, "SELECT count(*) > 0 FROM pg_prepared_statements") == [(True,)]
