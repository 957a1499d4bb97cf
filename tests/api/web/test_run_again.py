import html
import re

from orchestrator.plan.document.reading import read_document
from orchestrator.plan.document.values import plain
from orchestrator.store.calls.runs import cancel_run, read_matrix
from orchestrator.store.retention import forget_audio
from tests.support.housekeeping import MATRIX
from tests.support.pages import form_actions, text_of, typed_in
from tests.support.simulated import write_run
from tests.support.stored import rows

# Each would change its type, or be markup, if it were written out carelessly.
ODD = {"a": "1e3", "b": "0o17", "c": "no", "d": "<b>${X}</b>\nü", "e": "2026-01-01"}


def test_a_run_shows_its_matrix_and_runs_it_again_once_however_often_the_form_is_sent(site):
    client, db = site
    matrix = MATRIX | {"labels": ODD}
    run_id = client.post("/v1/runs", json=matrix).json()["id"]
    assert f"/runs/{run_id}/again" not in form_actions(client.get(f"/runs/{run_id}"))
    cancel_run(db, run_id)

    page = client.get(f"/runs/{run_id}")
    shown = html.unescape(re.search("Its matrix.*?<pre[^>]*>(.*?)</pre>", page.text, re.DOTALL)[1])
    first, second = (client.post(f"/runs/{run_id}/again", data={"once": "x"}) for _ in range(2))

    assert f"/runs/{run_id}/again" in form_actions(page)
    assert "<b>$" not in page.text
    assert plain(read_document(shown.encode()).value) == matrix
    assert typed_in(client.get("/runs/new", params={"like": run_id})) == shown
    assert first.headers["location"] == second.headers["location"] != f"/runs/{run_id}"
    with db.read() as connection:
        assert read_matrix(connection, first.headers["location"].removeprefix("/runs/")) == matrix


def test_a_local_runs_matrix_keeps_to_the_services_rules_and_its_secrets_and_goes_with_its_words(site):
    client, db = site
    routes = {"phone": {"protocol": "twilio", "url": "wss://bot.invalid/ws?token=abcdef123456"}}
    agent = {"name": "bot", "routes": routes, "command": "env KEY=abcdef123456 ./bot"}
    run_id = write_run(db, [{}], matrix=MATRIX | {"agent": agent})

    page, refused = client.get(f"/runs/{run_id}"), client.post(f"/runs/{run_id}/again")

    assert "bot.invalid" in page.text
    assert "Nothing was started" in text_of(refused, 422)
    assert "abcdef123456" not in page.text + refused.text
    assert "bot.invalid" not in client.get(f"/v1/runs/{run_id}/report.html").text
    forget_audio(db, run_id)
    assert "Its matrix" not in text_of(client.get(f"/runs/{run_id}"))
    assert "no matrix is kept" in text_of(client.post(f"/runs/{run_id}/again"), 422)
    assert rows(db, "SELECT id FROM runs") == [(run_id,)]
