import html
import re

import pytest

from api.web.runs import PAGE_SIZE
from orchestrator.store.calls.runs import create_run, get_run
from tests.support.pages import MATRIX_TEXT, form_actions, text_of, typed_in
from tests.support.specs import make_plan, make_spec
from tests.support.stored import FAIL, PASS, scored_run


def test_an_empty_list_says_how_to_send_this_server_a_run(site):
    assert "--server http://127.0.0.1:8000" in text_of(site[0].get("/"))


def test_paging_gives_each_run_once_newest_first_and_keeps_the_filter(site):
    client, db = site
    create_run(db, make_plan(1, name="other"))
    ids = [create_run(db, make_plan(1, name="a&b")) for _ in range(PAGE_SIZE + 1)]

    first = client.get("/", params={"name": "a&b"})
    second = client.get(html.unescape(re.search('rel="next" href="([^"]*)"', first.text)[1]))

    assert re.findall('<tr id="run-([^"]*)"', first.text + second.text) == ids[::-1]
    assert "Older" not in text_of(second)


def test_only_an_unfinished_run_is_watched_and_can_be_cancelled(site):
    client, db = site
    ended = scored_run(db, [PASS, FAIL, FAIL])
    going = scored_run(db, [PASS, (make_spec(repeat=2), None)])

    page = client.get("/")
    assert "failed 1 pass, 2 fail" in text_of(page)
    assert "1 of 2 done: 1 pass · 1 on the line" in text_of(page)
    assert re.findall('data-live="([^"]*)"', page.text) == [f"/runs/{going}/row"]
    assert form_actions(page) == [f"/runs/{going}/cancel"]
    assert "data-live" in client.get(f"/runs/{going}/progress").text
    assert "data-live" not in client.get(f"/runs/{ended}/progress").text

    assert client.post(f"/runs/{going}/cancel").headers["location"] == f"/runs/{going}"
    assert "cancelled" in text_of(client.get(f"/runs/{going}/row"))


def test_a_large_runs_gate_follows_the_list(site, monkeypatch):
    client, db = site
    monkeypatch.setattr("api.web.runs.LARGE_RUN_CALLS", 1)
    scored_run(db, [FAIL, FAIL])

    page = client.get("/")
    row = client.get(re.search('data-live="([^"]*)"', page.text)[1])

    assert "finished 2 fail" in text_of(page)
    assert "failed 2 fail" in text_of(row)
    assert "data-live" not in row.text


def test_a_pasted_matrix_starts_one_run_however_often_the_same_form_is_sent(site):
    client, _ = site
    form = {"matrix": MATRIX_TEXT.replace("\n", "\r\n"), "once": "a"}

    places = {client.post("/runs/new", data=form).headers["location"] for _ in range(2)}

    (run,) = client.get("/v1/runs").json()["items"]
    assert places == {f"/runs/{run['id']}"}
    assert (run["name"], run["progress"]["total"]) == ("nightly", 2)
    assert client.app.state.backend.wakes
    for other in ({"once": "b"}, {"matrix": MATRIX_TEXT.replace("car", "office")}):
        assert client.post("/runs/new", data=form | other).headers["location"] not in places


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("scenario: interrupt", "scenario: interupt"),
        ("scenario: interrupt", "scenario: mine.yaml"),
        ("protocol: twilio", "protocol: </textarea>"),
        ("url: ws://127.0.0.1:8765/ws", "url: ws://agent.invalid/ws"),
        ("preset: [clean, car]", "preset: [clean, car"),
    ],
)
def test_a_problem_that_rest_reports_follows_its_line_and_the_text_is_kept(site, right, wrong):
    client, _ = site
    text = "\n# café & <b>\n" + MATRIX_TEXT.replace(right, wrong)

    page = client.post("/runs/new", data={"matrix": text})

    stated = client.post("/v1/runs", content=text).json()["problems"][0]
    field = f"{stated['field']} : " if stated["field"] else ""
    assert f"{wrong} {field}{stated['cause']}. Fix: {stated['fix']}" in text_of(page, 422)
    assert typed_in(page) == text
    assert client.get("/v1/runs").json()["items"] == []


@pytest.mark.parametrize(("text", "cause"), [("", "empty"), ("#" * 300_000, "256 KiB")], ids=["none", "much"])
def test_a_problem_with_no_line_is_shown_too(site, text, cause):
    page = site[0].post("/runs/new", data={"matrix": text})

    assert cause in text_of(page, 422)
    assert typed_in(page) == text


def test_a_browser_is_refused_with_a_page_and_the_api_still_with_json(site):
    client, _ = site
    browser = {"Accept": "text/html,*/*"}

    assert "there is no run 'gone'" in text_of(client.post("/runs/gone/cancel"), 404)
    assert "Not found" in text_of(client.get("/nowhere", headers=browser), 404)
    assert "no such filter" in text_of(client.get("/?agnet=a"), 422)
    assert "send it from the page" in text_of(client.post("/runs/new", content=b"\xff"), 422)
    assert client.get("/v1/runs/gone", headers=browser).json()["problems"]


@pytest.mark.parametrize("key", ["utm_source", "fbclid", "ref", "_hsenc", ""])
def test_a_key_that_is_no_filter_changes_no_page(site, key):
    client, db = site
    run_id = scored_run(db, [PASS, FAIL], labels={"branch": "fix/a"})

    for path in (
        "/?label=branch=fix/a",
        f"/runs/{run_id}?outcome=fail",
        "/runs/latest:branch=fix/a/calls.csv?outcome=fail",
        f"/history?agent={get_run(db, run_id).agent}",
        "/compare?",
        "/schedules?",
    ):
        plain, with_key = (client.get(each).raise_for_status().text for each in (path, f"{path}&{key}=x"))
        # Each drawing of a chart has ids of its own.
        assert re.sub(r"c\d+-\w+", "", with_key) == re.sub(r"c\d+-\w+", "", plain)
