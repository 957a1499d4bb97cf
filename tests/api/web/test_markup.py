"""Whatever a user or an agent wrote, as a real browser reads it on every page."""

import csv
import io
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from orchestrator.store import queue
from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict
from tests.support import traced
from tests.support.browser import chromium, page_in
from tests.support.cli import matrix
from tests.support.pages import site_in
from tests.support.stored import take

SITE = "http://127.0.0.1:8000"


def markup(field):
    """Breaks out of text, an attribute or a title, is a formula, is bad TeX, and is too short to be cut."""
    return f"={field}\"'></title><i/bad>&lt;$^$"


MATRIX = matrix("ws://127.0.0.1:8765/ws", name=markup("agent"), cap=50, repeats=8, endpointing_ms=[300, 700])
MATRIX |= {"name": markup("run"), "labels": {"branch": markup("label")}}
MATRIX["matrix"]["settings.voice"] = [markup("setting"), "plain"]
MATRIX["agent"] |= {"version": markup("version"), "metadata": {"model": markup("metadata")}}
MATRIX["agent"]["routes"]["phone"]["parameters"] = {"voice": "{settings.voice}", "ms": "{endpointing_ms}"}


def finished_run(client, db):
    """Calls fail where the setting is markup, so that it is also named as their cause."""
    run_id = client.post("/v1/runs", json=MATRIX).raise_for_status().json()["id"]
    heard = [traced.transcript(2500, markup("transcript"))]
    evidence = traced.call("interrupt", sounds=[(0, 3500)], lines=[(0, 1000, 2000)], trace=heard, end_ms=4000)
    key = client.app.state.context.archive.save(run_id, evidence.hearing.recording)
    late = Verdict("stop", Outcome.FAIL, markup("reason"), 1000, 3500, 2500, FailureKind.STOPPED_LATE)
    in_time = replace(late, outcome=Outcome.PASS, value=200, failure_kind=None)
    queue.mark_rendered(db, queue.pending_renders(db, limit=1000, run_id=run_id))
    while claims := take(db, run_id=run_id):
        for claim in claims:
            found = late if "<i/bad>" in claim.spec.settings.model_dump_json() else in_time
            scoring = Scoring(found.outcome, found.reason, (found,), found.failure_kind, stop_ms=found.value)
            queue.finish_attempt(
                db, claim.attempt_id, recording=key, lateness_ms=1, residual_echo_loss_db=None
            )
            queue.save_scoring(db, claim.attempt_id, scoring, retry=False)
    return run_id


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with site_in(tmp_path_factory.mktemp("site")) as (client, db):
        ids = {"baseline": finished_run(client, db), "run": finished_run(client, db)}
        ids["call"] = client.get("/v1/calls?outcome=fail").json()["items"][0]["call_id"]
        client.post("/v1/schedules", json={"name": markup("schedule"), "cron": "0 2 * * *", "matrix": MATRIX})
        yield client, ids


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, site):
    def answer(route):
        asked = route.request
        got = site[0].request(asked.method, asked.url, headers=asked.headers, content=asked.post_data_buffer)
        route.fulfill(status=got.status_code, headers=dict(got.headers), body=got.content)

    with page_in(browser, statuses=[404, 422]) as page:
        page.route("**/*", answer)
        yield page


def assert_shown_as_text(page, fields):
    assert page.locator("[bad]").count() == 0
    text = page.locator("main").text_content()
    assert [field for field in fields.split() if markup(field) not in text] == []


@pytest.mark.parametrize(
    ("path", "query", "fields"),
    [
        ("/", {}, "run agent label"),
        ("/", {"name": markup("filter")}, "filter"),
        ("/schedules", {}, "schedule"),
        ("/runs/{run}", {}, "run agent label setting reason"),
        ("/runs/{run}", {"rows": "settings.voice", "metadata.model": markup("metadata")}, "metadata setting"),
        ("/calls/{call}", {}, "run agent version metadata setting transcript reason"),
        ("/history", {}, "agent"),
        ("/history", {"agent": markup("agent")}, "agent"),
        ("/compare?baseline={baseline}&run={run}", {}, "run agent"),
        ("/v1/runs/{run}/report.html", {}, "run agent label version metadata setting transcript reason"),
    ],
)
def test_markup_shows_as_text(site, page, path, query, fields):
    assert page.goto(SITE + path.format(**site[1]) + (f"?{urlencode(query)}" if query else "")).ok

    assert_shown_as_text(page, fields)


def test_markup_that_a_refusal_quotes_shows_as_text(page):
    assert page.goto(f"{SITE}/history?{urlencode({'agent': '<i/bad>'})}").status == 404
    assert "<i/bad>" in page.locator("main").text_content()

    text = "agent: </textarea>" + markup("pasted")
    for form in ("runs", "schedules"):
        page.goto(f"{SITE}/{form}/new")
        page.get_by_label("Matrix").fill(text)
        page.locator("button.primary").click()
        page.get_by_role("alert").wait_for()

        assert_shown_as_text(page, "pasted")
        assert page.get_by_label("Matrix").input_value() == text


@pytest.mark.parametrize("path", ["/runs/{run}/calls.csv", "/v1/runs/{run}/calls.csv"])
def test_no_csv_cell_is_a_formula(site, path):
    client, ids = site

    cells = [cell for row in csv.reader(io.StringIO(client.get(path.format(**ids)).text)) for cell in row]

    assert any(cell.endswith(markup("agent")) for cell in cells)
    assert not [cell for cell in cells if cell.startswith("=")]
