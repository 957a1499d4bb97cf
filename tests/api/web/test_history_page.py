from datetime import timedelta

import pytest
from sqlalchemy import update

from orchestrator.store.queue.rescore import save_rescoring, scored_calls
from orchestrator.store.schema.tables import runs
from tests.support.heard import talked_over
from tests.support.html import part, read_page, rows_of, text_of
from tests.support.rest import client_on
from tests.support.simulated import START, write_run
from tests.support.specs import make_script, make_spec
from tests.support.stored import FAIL, PASS, scored_run

TABLES = "Runs", "Broken and flaky cells"


@pytest.fixture
def client(db, tmp_path):
    with client_on(db, tmp_path) as client:
        yield client


def sweep(db, day, *, broken=False, **settings):
    laptop = {"failure_kind": "stopped-late", "stop_ms": 900} if broken else {"stop_ms": 300}
    calls = [{"stop_ms": 200}, {"preset": "laptop"} | laptop] * 12
    return write_run(
        db, [call | settings for call in calls], started_at=START + timedelta(day), agent_name="bot"
    )


def test_history_marks_the_run_whose_configuration_changed_and_the_cell_that_broke_then(db, client):
    for day, endpointing_ms in enumerate((500, 500, 300)):
        sweep(db, day, broken=endpointing_ms == 300, endpointing_ms=endpointing_ms)

    page = read_page(client, "/history?agent=bot")

    assert [row[1:5] for row in rows_of(page.find(".//*[@aria-label='Runs']"))] == [
        ["50% (12 of 24)", "200 ms", "900 ms", "1 endpointing_ms from 500 to 300"],
        *[["100% (24 of 24)", "200 ms", "300 ms", ""]] * 2,
    ]
    (cell,) = rows_of(page.find(".//*[@aria-label='Broken and flaky cells']"))
    assert cell[:2] == ["✕ broken", "interrupt, calm, laptop, route phone"]
    assert "endpointing_ms from 500 to 300" in cell[3]


def test_a_schedules_history_holds_only_its_sweeps_and_outlasts_it(db, client):
    scheduled, _ = sweep(db, 0), sweep(db, 1, broken=True)
    with db.write() as connection:
        connection.execute(update(runs).where(runs.c.id == scheduled).values(schedule_id="s1"))

    page = read_page(client, "/history?schedule=s1")

    assert [row[1] for row in rows_of(page)] == ["100% (24 of 24)"]


def test_a_comparison_calls_only_a_like_for_like_decline_a_regression(db, client):
    good, bad, other = sweep(db, 0), sweep(db, 1, broken=True), sweep(db, 2, broken=True, endpointing_ms=300)

    def headline(baseline, run):
        return text_of(
            part(read_page(client, f"/compare?baseline={baseline}&run={run}"), "verdict").find("h2")
        )

    assert headline(good, bad) == "It is worse than the baseline."
    assert headline(bad, good) == "No regression was found."
    assert headline(good, sweep(db, 3, stop_ms=2300)) == "It is slower than the baseline."
    assert headline(good, other) == "It is worse, but the configuration changed too."


def test_with_no_runs_the_pages_say_so_and_unknown_names_are_not_found(client):
    assert "no runs yet" in text_of(read_page(client, "/history"))
    assert "No run has judged calls" in text_of(read_page(client, "/compare"))
    for path in ("/history?agent=x", "/history?schedule=x", "/compare?run=x", "/runs/x"):
        assert client.get(path).status_code == 404


def test_what_history_keeps_gives_way_when_a_call_is_scored_again(db, client):
    run_id = scored_run(db, [talked_over(200)[1]] * 6, agent_name="bot")
    before = read_page(client, "/history?agent=bot")

    for call in scored_calls(db, run_id):
        save_rescoring(db, call.attempt_id, talked_over(900)[1])
    after = read_page(client, "/history?agent=bot")

    assert [rows_of(page)[0][2] for page in (before, after)] == ["200 ms", "900 ms"]
    assert "0 broken" in text_of(before)
    assert "1 broken" in text_of(after)


def test_history_marks_a_changed_route_or_scenario_and_shows_no_credential(db, client):
    def dial(result, url, **script):
        route = make_spec().route.model_copy(
            update={"url": url, "headers": {"X-Site": url[6:9]}, "parameters": {"token": url[-6:]}}
        )
        scored_run(db, [(make_spec(route=route, script=make_script(**script)), result)] * 8, agent_name="bot")

    dial(PASS, "wss://old.example/ws?room=sesame")
    dial(FAIL, "wss://new.example/ws?room=barley", cut_in_ms=1234)
    page = read_page(client, "/history?agent=bot")

    [run, _], [cell] = (rows_of(page.find(f".//*[@aria-label='{name}']")) for name in TABLES)
    for changes in (run[4], cell[3]):
        assert "route.phone.url from wss://old.example/ws to wss://new.example/ws" in changes
        assert all(name in changes for name in ("phone.query", "headers.X-Site", "interrupt.cut_in_ms"))
    assert not any(secret in text_of(page) for secret in ("sesame", "barley"))
