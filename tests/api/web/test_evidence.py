"""What a run's page and a call's show of spans, word errors and a protocol's own messages."""

from dataclasses import replace

import pytest
from sqlalchemy import update

from orchestrator.store import queue
from orchestrator.store.evidence import traces
from orchestrator.store.schema import tables
from scenarios.record.recording import Signalled
from scenarios.record.trace import Signal
from scenarios.verdict import Outcome, Verdict
from tests.support import traced
from tests.support.pages import text_of
from tests.support.stored import ERROR, PASS, ready_run, scored_run, take


def test_a_runs_page_and_report_give_the_parts_of_a_reply_and_the_word_error_rate(site):
    client, db = site
    timed = tuple(Verdict("token-to-audio", Outcome.PASS, "", ms, ms, ms) for ms in range(10, 210, 10))
    run_id = scored_run(db, [replace(PASS, verdicts=timed)])
    with db.write() as connection:
        connection.execute(update(tables.calls).values(words_said=40, word_errors=10))

    for path in (f"/runs/{run_id}", f"/v1/runs/{run_id}/report.html"):
        page = text_of(client.get(path))

        assert "First token to first audio 100 ms 190 ms 20" in page
        assert "preset clean 25% 10 40 1" in page


def test_a_run_without_them_has_no_such_tables(site):
    page = text_of(site[0].get(f"/runs/{scored_run(site[1], [PASS])}"))

    assert not [title for title in ("Where the time goes", "Word error", "Misheard") if title in page]


def test_a_calls_timeline_has_the_protocols_messages_and_what_spans_said(site):
    client, db = site
    run_id, (claim,) = ready_run(db, 1), take(db)
    recording = traced.call(
        "interrupt", sounds=[(0, 1500)], lines=[(0, 1000, 2000)], end_ms=3000
    ).hearing.recording
    told = Signalled(1200, "agent", "START-OF-INPUT", {"Input-Type": "<i/bad>"})
    key = client.app.state.context.archive.save(run_id, replace(recording, events=(*recording.events, told)))
    traces.open_trace(db, claim.attempt_id, run_id, max_call_s=60)
    traces.keep_span_events(db, claim.attempt_id, [Signal(type="first_token", at_ms=2500)])
    queue.finish_attempt(db, claim.attempt_id, recording=key, lateness_ms=0)
    queue.save_scoring(db, claim.attempt_id, PASS)

    response = client.get(f"/calls/{claim.call_id}")

    assert "1.20 s Agent ◆ START-OF-INPUT: Input-Type: <i/bad>" in text_of(response)
    assert "<i/bad>" not in response.text
    assert "2.50 s Trace ◆ first_token" in text_of(response)
    assert client.get(f"/v1/calls/{claim.call_id}/events.json").json()["trace"][0]["type"] == "first_token"


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("https://me:private@bot.example/private?key=private", "https://bot.example"),
        ("sip:private@pbx.example:5060;x=private", "sip:pbx.example:5060"),
    ],
)
def test_a_report_keeps_only_the_host_of_an_agent_that_was_not_reached(site, url, kept):
    client, db = site
    run_id = scored_run(db, [replace(ERROR, reason=f"cannot reach the agent at {url}: refused")])

    report = client.get(f"/v1/runs/{run_id}/report.html").text

    assert f"at {kept}: refused" in report
    assert "private" not in report
