import csv
import io

import pytest

from orchestrator.spec import AgentSettings, GateRules
from orchestrator.store.calls.runs import create_run
from orchestrator.store.queue.rescore import save_rescoring, scored_calls
from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict
from tests.support.cli import matrix
from tests.support.html import part, read_page, rows_of, text_of
from tests.support.rest import client_on
from tests.support.simulated import write_run
from tests.support.specs import make_plan, make_spec
from tests.support.stored import scored_run

MARKUP = '<script>x</script>"$\\frac$ &=é\x01'


@pytest.fixture
def client(db, tmp_path):
    with client_on(db, tmp_path) as client:
        yield client


def laptop_fails(presets=("clean", "laptop")):
    return [
        {"scenario": scenario, "preset": preset, "persona": f"p{n}", "stop_ms": 100 * n}
        | ({"failure_kind": "self-interrupted"} if preset == presets[1] else {})
        for scenario in ("a", "b")
        for preset in presets
        for n in range(1, 6)
    ]


def listed(page):
    return [int(row[0].removeprefix("Call ")) for row in rows_of(part(page, "calls"))]


def test_the_verdict_and_its_cause_come_first_and_the_cause_links_to_a_call_that_it_failed(db, client):
    run_id = write_run(db, laptop_fails())

    page = read_page(client, f"/runs/{run_id}")

    order = [each.get("id") for each in page.find(".//main") if each.get("id")]
    assert order == ["verdict", "causes", "heatmap", "measures", "calls"]
    assert "The run failed its gate. Hear a failure 10 of 20 judged calls passed" in text_of(
        part(page, "verdict")
    )
    assert "100% of calls with preset laptop (10 of 10)" in text_of(part(page, "causes"))
    assert part(page, "causes").find(".//a").get("href") == f"/calls/{run_id}-6"
    assert "SELECT" in text_of(part(page, "causes").find(".//details"))


def test_each_cell_opens_exactly_its_calls_whatever_the_values_and_if_they_are_unset(db, client):
    settings = [
        {},
        {"settings.vad": 0.5},
        {"settings.vad": True},
        {"settings.vad": ""},
        {"settings.vad": MARKUP},
    ]
    calls = [each | {"bargein": on} for each in settings for on in (None, False)]
    run_id = write_run(db, [calls[0] | {"failure_kind": "stopped-late"}, *calls[1:]])

    heatmap = part(read_page(client, f"/runs/{run_id}?rows=settings.vad&columns=bargein"), "heatmap")
    opened = [listed(read_page(client, a.get("href"))) for a in heatmap.findall(".//td/a")]

    assert rows_of(heatmap)[0] == ["unset", "100% 1 of 1", "0% 0 of 1"]
    assert opened == [[1], [2], [5], [6], [3], [4], [7], [8], [9], [10]]


def test_pages_hold_every_call_once_with_failures_first(db, client):
    run_id = write_run(db, [{"failure_kind": "hung-up"} if n % 2 else {} for n in range(1, 121)])

    seen, path = [], f"/runs/{run_id}?scenario=interrupt"
    while path:
        page = read_page(client, path)
        seen += listed(page)
        path = next((a.get("href") for a in page.findall(".//a[@rel='next']")), None)

    assert seen == [*range(1, 121, 2), *range(2, 121, 2)]


def test_the_filter_form_leads_to_a_plain_url_whose_csv_has_the_same_calls_and_no_formula(db, client):
    run_id = write_run(db, [{"failure_kind": "hung-up", "reason": "=1+1"}, {}, {"bargein": True}])
    form = {"chosen": ["outcome=fail", "", "unset=bargein"]}

    path = client.get(f"/runs/{run_id}", params=form, follow_redirects=False).headers["location"]
    page = read_page(client, path)
    link = next(a for a in page.iter("a") if a.text == "CSV")
    (row,) = csv.DictReader(io.StringIO(client.get(link.get("href")).text))

    assert path == f"/runs/{run_id}?outcome=fail&unset=bargein#calls"
    assert listed(page) == [1]
    assert (row["call_id"], row["reason"]) == (f"{run_id}-1", "'=1+1")


def test_calls_that_talked_on_count_in_the_percentiles_and_are_drawn(db, client):
    talked_on = {"failure_kind": "did-not-stop", "talked_on": True}
    late_worker = {"outcome": "error", "stop_ms": 5}
    run_id = write_run(db, [*({"stop_ms": ms} for ms in (100, 200, 300)), talked_on, late_worker])

    measures = part(read_page(client, f"/runs/{run_id}"), "measures")

    assert "p50 200 ms, p95 never, in 4 calls. The agent talked on in 1 of them." in text_of(measures)
    assert "talked on" in text_of(measures.find(".//svg"))
    assert listed(read_page(client, measures.find(".//a").get("href"))) == [4]


def test_users_words_stay_text_on_a_run_its_history_and_a_comparison(db, client):
    named = {"agent": MARKUP, "metadata.note": MARKUP, "reason": MARKUP}
    calls = [call | named | {f"settings.{MARKUP}": call["preset"]} for call in laptop_fails(("ok", MARKUP))]
    first = write_run(db, [call | {"metadata.note": "x"} for call in calls], name=MARKUP, agent_name=MARKUP)
    second = write_run(db, calls, name=MARKUP, agent_name=MARKUP, labels={"x": MARKUP})
    history = next(a for a in read_page(client, "/history").iter("a") if a.text == MARKUP).get("href")

    for path in (f"/runs/{second}", history, f"/compare?baseline={first}&run={second}"):
        main = read_page(client, path).find(".//main")
        assert main.find(".//script") is None
        assert MARKUP in text_of(main)


def test_a_large_run_sends_its_slow_parts_as_pages_of_their_own(db, client, monkeypatch):
    run_id = write_run(db, laptop_fails())
    whole = read_page(client, f"/runs/{run_id}")
    monkeypatch.setattr("api.web.run.LARGE_RUN_CALLS", 19)

    waiting = read_page(client, f"/runs/{run_id}").findall(".//*[@data-later]")

    assert [each.get("id") for each in waiting] == ["causes", "measures"]
    for each in waiting:
        fetched = read_page(client, each.find("a").get("href"))
        assert text_of(part(fetched, each.get("id"))) == text_of(part(whole, each.get("id")))


def test_a_run_that_has_not_ended_follows_its_progress_and_can_be_cancelled(db, client):
    run_id = create_run(db, make_plan([make_spec()]))
    page = read_page(client, f"/runs/{run_id}")

    client.post(page.find(".//form[@method='post']").get("action")).raise_for_status()
    ended = read_page(client, f"/runs/{run_id}")

    assert page.find(".//*[@data-live]") is not None
    assert ended.find(".//*[@data-live]") is None
    assert "The run was cancelled." in text_of(part(ended, "verdict"))


def test_a_run_of_errors_blames_nobody_and_says_why(db, client):
    run_id = write_run(db, [{"outcome": "error", "reason": "connection refused"}] * 3)

    page = read_page(client, f"/runs/{run_id}")

    assert "gives no verdict" in text_of(part(page, "verdict"))
    assert "3 calls: connection refused" in text_of(part(page, "causes"))
    assert rows_of(part(page, "heatmap")) == [["interrupt", "3 not judged"]]
    assert listed(read_page(client, part(page, "causes").find(".//a").get("href"))) == [1, 2, 3]


def test_a_replay_lists_its_calls_and_names_the_original(db, client):
    original = f"{write_run(db, [{}])}-1"
    replays = [{"purpose": "replay"}, {"purpose": "replay", "failure_kind": "hung-up"}]

    page = read_page(client, f"/runs/{write_run(db, replays, replay_of=original)}")

    assert f"A replay of call {original}. It failed in 1 of 2 judged calls." in text_of(page)
    assert len(rows_of(page)) == 2


def test_a_margin_search_shows_its_probes_on_its_own_page_and_beside_the_agents_runs(db, client):
    started = client.post("/v1/searches/margin", json=matrix("ws://127.0.0.1:1/ws")).json()

    for run_id in (started["id"], write_run(db, [{}], agent_name="bot")):
        probes = read_page(client, f"/runs/{run_id}").find(".//*[@aria-label='Probes']")
        assert len(rows_of(probes)) == 4


@pytest.mark.parametrize("query", ["rows=presett", "unset=presett", "presett=x"])
def test_a_misspelt_axis_or_filter_is_refused_with_the_right_name(db, client, query):
    response = client.get(f"/runs/{write_run(db, [{}])}?{query}")

    assert response.status_code == 422
    assert "preset" in response.text.replace("presett", "")


def test_a_swept_condition_of_the_path_is_an_axis_and_the_list_shows_what_is_swept(db, client):
    calls = [{"echo_loss_db": loss_db, "endpointing_ms": ms} for loss_db in (None, 12.5) for ms in (300, 900)]
    run_id = write_run(db, calls, matrix={"matrix": {"echo_loss_db": [None, 12.5]}})

    page = read_page(client, f"/runs/{run_id}?rows=echo_loss_db")
    opened = [listed(read_page(client, a.get("href"))) for a in part(page, "heatmap").findall(".//td/a")]

    assert opened == [[1], [2], [3], [4]]
    assert rows_of(part(page, "calls"))[3][2].endswith("endpointing_ms=900 echo_loss_db=12.5")


def test_a_heatmap_past_its_limit_keeps_the_worst_rows_and_says_so(db, client):
    calls = [{"settings.n": n} for n in range(61)] + [{"settings.n": 99, "failure_kind": "hung-up"}]

    heatmap = part(read_page(client, f"/runs/{write_run(db, calls)}"), "heatmap")

    assert rows_of(heatmap)[59:] == [["99", "100% 1 of 1"]]
    assert "Not shown: 2 more rows" in text_of(heatmap)


def test_a_setting_that_the_agent_did_not_follow_is_flagged(db, client):
    run_id = write_run(db, [{"endpointing_ms": 300, "applied_endpointing_ms": 700}])

    causes = text_of(part(read_page(client, f"/runs/{run_id}"), "causes"))

    assert "Asked for endpointing_ms 300, the agent reported 700" in causes


def pause(cut_off, reply_ms=None):
    outcome, kind = (Outcome.FAIL, FailureKind.CUT_OFF_CALLER) if cut_off else (Outcome.PASS, None)
    return Scoring(outcome, "", (Verdict("waits", outcome, "", 0, 1, None, kind),), kind, reply_ms=reply_ms)


def test_the_endpointing_trade_off_recommends_the_value_that_cuts_nobody_off(db, client):
    short, long = (make_spec(settings=AgentSettings(endpointing_ms=ms)) for ms in (300, 900))
    run_id = scored_run(db, [(short, pause(True))] * 3 + [(long, pause(False, 1000))] * 10)

    measures = part(read_page(client, f"/runs/{run_id}"), "measures")

    rows = rows_of(measures.find(".//*[@aria-label='Trade-off of endpointing_ms']"))
    assert [row[1:3] for row in rows] == [["300", "100% (3 of 3)"], ["use 900", "0% (0 of 10)"]]
    assert "Use 900." in text_of(measures)


def test_what_is_kept_of_a_large_run_gives_way_when_a_call_is_scored_again(db, client, monkeypatch):
    monkeypatch.setattr("orchestrator.analysis.summary.overview.LARGE_RUN_CALLS", 0)
    run_id = scored_run(db, [pause(False)])
    before = text_of(read_page(client, f"/runs/{run_id}/parts/causes"))

    save_rescoring(db, scored_calls(db, run_id)[0].attempt_id, pause(True))

    assert "cut-off-caller" not in before
    assert "cut-off-caller: 1 of 1" in text_of(read_page(client, f"/runs/{run_id}/parts/causes"))


def failure_offered(page):
    return [a.get("href") for a in part(page, "verdict").iter("a") if a.text == "Hear a failure"]


def test_the_verdict_leads_to_a_call_of_the_first_cause_or_else_to_any_failure(db, client, monkeypatch):
    run_id = write_run(db, [{"failure_kind": "hung-up"}, *laptop_fails()])

    with_causes = failure_offered(read_page(client, f"/runs/{run_id}"))
    monkeypatch.setattr("api.web.run.LARGE_RUN_CALLS", 1)

    assert with_causes == [f"/calls/{run_id}-7"]
    assert failure_offered(read_page(client, f"/runs/{run_id}")) == [f"/calls/{run_id}-1"]
    assert failure_offered(read_page(client, f"/runs/{write_run(db, [{}])}")) == []


def test_the_failure_offered_is_never_that_of_the_baselines_version(db, client, monkeypatch):
    calls = [{"agent_version": version, "failure_kind": "hung-up"} for version in ("old", "new")]
    run_id = write_run(db, calls, gate=GateRules(baseline="version:old"))

    for large in (5000, 1):
        monkeypatch.setattr("api.web.run.LARGE_RUN_CALLS", large)
        assert failure_offered(read_page(client, f"/runs/{run_id}")) == [f"/calls/{run_id}-2"]
