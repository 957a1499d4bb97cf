import time

import psutil
import pytest

from orchestrator.settings import Settings
from orchestrator.store.calls.runs import create_run
from tests.support.cli import wait_for
from tests.support.cluster import finish, is_gone, short_plan, talkative_agent
from tests.support.postgres import find_binaries, running_postgres
from tests.support.sockets import serving
from tests.support.stored import rows
from workers.context import open_context
from workers.processes.backend import start_backend


def runners():
    return [
        child
        for child in psutil.Process().children()
        if not is_gone(child) and "workers.processes.runner" in child.cmdline()
    ]


@pytest.mark.usefixtures("postgres")  # Skips where there is none. The test stops a server, so starts its own.
def test_local_workers_are_restarted_outlast_a_database_outage_and_drain(tmp_path):
    agent = talkative_agent()
    with running_postgres(find_binaries()) as own, serving(agent) as url:
        context = open_context(Settings(home=tmp_path, database_url=own.url("postgres")))
        with start_backend(context) as backend:
            for process in wait_for(lambda: len(runners()) == 3 and runners()):
                process.kill()
            assert "keeps stopping" in wait_for(backend.problem)
            run_id = create_run(context.db, short_plan(url, 3, cap=3))
            wait_for(lambda: agent.live == 3)
            restarted = runners()

            own.stop()
            time.sleep(2.5)
            own.start()

            finish(context.db, run_id)
            assert runners() == restarted
            last = create_run(context.db, short_plan(url, 50, cap=2))
            wait_for(lambda: agent.live == 2)

        statuses = {
            status for (status,) in rows(context.db, f"SELECT status FROM attempts WHERE run_id = '{last}'")
        }
        context.db.close()
    assert statuses in ({"recorded"}, {"scored"}, {"recorded", "scored"})
    assert (agent.live, runners()) == (0, [])
