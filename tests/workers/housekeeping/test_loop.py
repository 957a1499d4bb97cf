import httpx
import pytest
from standardwebhooks import Webhook

from orchestrator.store.db.database import open_database
from tests.support.cli import matrix, wait_for
from tests.support.housekeeping import YEARLY, context_on, make_due, receiving, schedule
from tests.support.postgres import find_binaries, running_postgres
from tests.support.server import serve
from tests.support.stored import PASS, elapse, rows, scored_run
from workers.housekeeping.loop import keep_house


def test_schedules_fire_again_after_the_database_was_down(tmp_path, caplog):
    binaries = find_binaries() or pytest.skip("PostgreSQL is not installed")
    with running_postgres(binaries) as postgres:
        db = open_database(postgres.url("postgres"))
        context = context_on(db, tmp_path)
        made = schedule(context)
        make_due(db)
        postgres.stop()
        wakes = []
        with keep_house(context, lambda: wakes.append(None)):
            try:
                wait_for(lambda: "schedules failed" in caplog.text)
            finally:
                postgres.start()
            wait_for(lambda: wakes)

        assert rows(db, "SELECT schedule_id FROM runs") == [(made.id,)]
        db.close()


def test_a_server_fires_a_tick_and_tells_the_webhook_when_its_run_ends(tmp_path):
    env = {"TALKOVER_SECRET_HOOK": "any text"}
    db = open_database(f"sqlite:///{tmp_path}/.talkover/talkover.db")
    with receiving() as receiver:
        with serve(tmp_path, env) as server, httpx.Client(base_url=server.url, timeout=60) as http:
            # The run is cancelled, so that the test costs no calls. What it would dial is our own port.
            hooked = matrix(receiver.url.replace("http", "ws") + "/agent") | {
                "webhook": {"url": receiver.url, "secret": "HOOK"}
            }
            made = http.post("/v1/schedules", json={"cron": YEARLY, "matrix": hooked}).json()
            make_due(db)
            run_id = wait_for(lambda: http.get(f"/v1/schedules/{made['id']}").json()["last_run_id"])
            http.post(f"/v1/runs/{run_id}/cancel").raise_for_status()
            wait_for(lambda: http.get(f"/v1/runs/{run_id}/webhook").json()["status"] == "delivered")
            run = http.get(f"/v1/runs/{run_id}").json()

        ((headers, body),) = [request[1:] for request in receiver.requests if request[0] == "/hook"]
    told = Webhook(b"any text").verify(body, headers)["run"]
    assert (told["id"], told["status"], told["gate"]) == (run_id, "cancelled", run["gate"])
    db.close()


def test_old_audio_is_removed_in_the_background(db, tmp_path):
    run_id = scored_run(db, [PASS])
    elapse(db, 2 * 86_400)

    with keep_house(context_on(db, tmp_path, keep_audio_days=1, cache_dir=tmp_path), lambda: None):
        removed = wait_for(lambda: rows(db, "SELECT id FROM runs WHERE audio_removed_at IS NOT NULL"))

    assert removed == [(run_id,)]
