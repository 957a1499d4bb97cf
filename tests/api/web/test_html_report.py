import io
import re
from dataclasses import replace

import pytest
from junitparser import JUnitXml
from playwright.sync_api import expect

from api.views.report import MAX_CALLS, write_html
from orchestrator.analysis.report import write_junit, write_markdown
from orchestrator.spec import AgentSettings
from orchestrator.store.files.archive import Archive
from scenarios.record.trace import Transcript
from scenarios.verdict import FailureKind
from tests.support.browser import open_page
from tests.support.heard import LINE_MS, SPY, heard_run, loud_ms, talked_over
from tests.support.simulated import write_run
from tests.support.specs import make_route, make_spec
from tests.support.stored import ERROR, ready_run, scored_run

LEAD_MS = 1500


def report(db, home, run_id):
    stream = io.BytesIO()
    write_html(db, Archive(str(home)), run_id, stream)
    return stream.getvalue()


def held(html):
    return re.findall(rb'class="call held" id="call-([^"]*)"', html)


def test_a_report_on_disk_plays_the_failing_moment_true_to_its_marks(lite_db, tmp_path):
    onset_ms, stop_ms = 70_130, 900  # Far enough in that the report holds only a stretch of the call.
    calls = [
        (make_spec(), *talked_over(stop_ms, onset_ms=onset_ms, length_ms=100_000)),
        (make_spec(settings=AgentSettings(endpointing_ms=300)), *talked_over(200)),
    ]
    file = tmp_path / "report.html"
    file.write_bytes(report(lite_db, tmp_path, heard_run(lite_db, tmp_path, calls)))
    requests = []

    with open_page() as page:
        page.add_init_script(SPY)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())

        def played(act):
            """Where in the call `act` starts to play, going by the end of the caller's line."""
            page.evaluate("started.length = 0")
            act()
            page.wait_for_function("() => started.length === 2")
            return onset_ms + LINE_MS - loud_ms(page)[0][1]

        page.get_by_role("link", name="Hear a failure").click()
        play = page.get_by_role("button", name="Play the failing moment")
        expect(play).to_be_in_viewport()
        from_ms = played(play.click)
        caller, agent = loud_ms(page)
        assert from_ms == pytest.approx(onset_ms - LEAD_MS, abs=5)
        assert (caller[0], agent[1]) == pytest.approx((LEAD_MS, LEAD_MS + stop_ms), abs=5)
        assert page.evaluate("started[0].when === started[1].when")
        page.wait_for_function("ms => document.querySelector('.call').dataset.position > ms", arg=onset_ms)
        page.get_by_label("Agent", exact=True).check()

        mark = page.locator("[data-mark=onset]").first
        assert played(mark.click) == pytest.approx(onset_ms, abs=5)
        assert page.evaluate("started.map(({ source }) => source.next.gain.value)") == [0, 1]

        wave = page.get_by_role("slider").first
        middle_ms = onset_ms + stop_ms / 2
        assert played(wave.click) == pytest.approx(middle_ms, abs=20)
        for key in ("Home", "PageUp", "ArrowRight"):
            wave.press(key)
        assert played(lambda: wave.press("Space")) == pytest.approx(onset_ms - LEAD_MS + 1100, abs=5)

        played(page.get_by_role("button", name="Play the call that passed").click)
        assert loud_ms(page)[1][1] == pytest.approx(LEAD_MS + 200, abs=5)

    assert requests == [file.as_uri()]


def test_a_thousand_long_noisy_calls_make_a_report_under_15_mb_that_says_what_it_left_out(lite_db, tmp_path):
    trace = tuple(Transcript(at_ms=n * 500, text="<>" * 400) for n in range(400))
    recording, _ = talked_over(900, onset_ms=100_000, length_ms=200_000, hiss=2000, trace=trace)
    key, kinds = Archive(str(tmp_path)).save("long", recording), [*FailureKind, None]
    calls = [{"failure_kind": kinds[n % len(kinds)], "recording": key} for n in range(1000)]
    failures = sum(call["failure_kind"] is not None for call in calls)

    html = report(lite_db, tmp_path, write_run(lite_db, calls))

    assert 10_000_000 < len(html) < 15_000_000
    assert 5 < len(held(html)) < MAX_CALLS
    assert html.count(b"data:audio/ogg") == 4 * len(held(html))
    assert f"{failures - len(held(html))} more failed calls".encode() in html
    assert b"holds its audio only from" in html


def test_each_cause_and_kind_of_failure_is_heard_and_every_link_leads_somewhere(lite_db, tmp_path):
    echo = [{"preset": "car", "failure_kind": "self-interrupted"}] * 30
    run_id = write_run(lite_db, [*echo, *[{}] * 60, {"failure_kind": "hung-up"}])

    html = report(lite_db, tmp_path, run_id)

    assert held(html)[:2] == [f"{run_id}-1".encode(), f"{run_id}-91".encode()]
    assert b"Without the cause, a call that passed" in html
    ids = re.findall(rb' id="([^"]*)"', html)
    assert len(ids) == len(set(ids))
    assert {*re.findall(rb'<a [^>]*href="#?([^"]*)"', html)} <= {*ids}


def test_a_report_holds_no_secret_or_trace_token(lite_db, tmp_path, monkeypatch):
    monkeypatch.setenv("TALKOVER_SECRET_KEY", "hush-named")
    route = make_route(
        url="ws://u:hush-password@agent.invalid/hush-path?k=1&j=hush-query",
        headers={"A": "hush-header"},
        parameters={"k": "{secret.KEY}"},
    )
    recording, scoring = talked_over(900, trace=(Transcript(at_ms=1, text="hush-named tktrace_00ff"),))
    scoring = replace(scoring, reason="it said hush-named")
    unreached = replace(ERROR, reason=f"cannot reach the agent at {route.url}: no answer")
    calls = [(make_spec(route=route), recording, each) for each in (scoring, unreached)]

    html = report(lite_db, tmp_path, heard_run(lite_db, tmp_path, calls))

    assert b"{secret.KEY} {trace_token}" in html
    assert b"at ws://agent.invalid: no answer" in html
    assert re.findall(rb"hush-\w+|tktrace_", html) == []


def test_a_run_with_nothing_to_hear_still_has_a_report(lite_db, tmp_path):
    assert b"The worker ran late" in report(lite_db, tmp_path, scored_run(lite_db, [ERROR] * 3))
    assert b"No call has been judged" in report(lite_db, tmp_path, ready_run(lite_db, 2))


def test_ci_reports_link_to_the_pages_only_where_the_public_url_is_known(db):
    run_id = write_run(db, [{}, {"failure_kind": "hung-up"}])

    def written(write, **options):
        stream = io.BytesIO()
        write(db, run_id, stream, **options)
        return stream.getvalue()

    known, base = {"public_url": "https://ci.example/a (b)/"}, "https://ci.example/a%20%28b%29"
    [suite] = JUnitXml.fromstring(written(write_junit, **known))
    links = [result.text.split()[-1] for case in suite for result in case.result]
    assert links == [f"{base}/runs/{run_id}", f"{base}/calls/{run_id}-2"]
    assert re.findall(r"\]\((.*?)\)", written(write_markdown, **known).decode()) == links
    assert b"/calls/" not in written(write_junit) + written(write_markdown)
