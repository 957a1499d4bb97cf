import re
from dataclasses import replace
from html import unescape

import pytest

from orchestrator.spec import AgentIdentity, AgentSettings
from orchestrator.store import queue
from orchestrator.store.calls.runs import cancel_run
from orchestrator.store.evidence.timelines import put_profile
from orchestrator.store.retention import forget_audio
from orchestrator.store.service.tokens import Scope, create_token
from personas.model import Persona
from scenarios.record.recording import RanLate
from scenarios.record.trace import State, Transcript
from scenarios.timeline.profile import Profile
from scenarios.timeline.rules import Rule
from scenarios.timeline.stored import Account, Ended, Part, Utterance
from tests.support.heard import heard_run, talked_over
from tests.support.rest import bearer, client_on
from tests.support.specs import make_route, make_script, make_spec
from tests.support.stored import ERROR, FAIL, PASS, complete, ready_run, rows, scored_run, take

LOCAL = make_route(url="ws://127.0.0.1:8765/ws")


@pytest.fixture
def site(lite_db, tmp_path):
    with client_on(lite_db, tmp_path) as client:
        yield client


def words(response, status=200):
    assert response.status_code == status, response.text
    return " ".join(unescape(re.sub("<[^>]*>", " ", response.text)).split())


def test_marks_and_the_overlap_are_drawn_where_they_happened(site, lite_db, tmp_path):
    trace = (State(at_ms=4100, state="listening"),)
    run_id = heard_run(lite_db, tmp_path, [(make_spec(), *talked_over(1000, trace=trace))])

    html = site.get(f"/calls/{run_id}-1").text

    whole = html[html.index("The whole call") :]
    marks = {mark: float(pct) for pct, mark in re.findall(r'left: ([\d.]+)%[^>]*data-mark="(\w+)"', whole)}
    at_ms = {"onset": 3000, "clear": 3980, "stop": 4000, "trace": 4100}
    assert marks == pytest.approx({mark: 100 * ms / 8000 for mark, ms in at_ms.items()})
    width = float(re.search(r'viewBox="0 0 ([\d.]+)', whole)[1])
    shade = re.search(r'class="overlap".*? d="([^"]*)"', whole, re.DOTALL)[1]
    edges_ms = [8000 * float(x) / width for x in re.findall(r"[ML] (\S+)", shade)]
    assert (min(edges_ms), max(edges_ms)) == pytest.approx((3000, 4000), abs=1)


def test_a_stored_timeline_is_drawn_and_each_verdict_shows_its_rule_and_value(site, lite_db, tmp_path):
    recording, scoring = talked_over(1000)
    reply = Utterance(2000, 4000, Part.REPLY, Rule.AFTER_TURN, Ended.CUT, Rule.CLEARED, '"><i id=x>We open')
    idle = Utterance(7000, 7600, Part.IDLE_PROMPT, Rule.IDLE_TIMER, Ended.COMPLETE)
    speaks, stop = scoring.verdicts
    account, verdicts = (
        Account((), (reply, idle), ((400, 1200),), -48.2),
        (speaks, replace(stop, rule=Rule.CLEARED)),
    )
    run_id = heard_run(
        lite_db, tmp_path, [(make_spec(), recording, replace(scoring, verdicts=verdicts, timeline=account))]
    )

    page = site.get(f"/calls/{run_id}-1")

    whole, text = page.text[page.text.index("The whole call") :], words(page)
    bands = re.findall(r'class="band (\S+)" style="left: ([\d.]+)%; width: ([\d.]+)%', whole)
    assert bands == [("other", "5.0", "10.0"), ("cut", "25.0", "25.0"), ("complete", "87.5", "7.5")]
    assert "<i id" not in page.text
    assert (
        "Reply of 2.0 s, cut: \"><i id=x>We open It followed the caller's turn; it cleared playback" in text
    )
    assert "Idle prompt of 0.6 s, complete" in text
    assert "a background at -48 dBFS" in text
    assert "Rule cleared : It cleared playback mid-utterance. 1,000 ms Time to the stop" in text
    assert "Rule speaks : The agent speaks" in text


def test_a_call_with_no_stored_timeline_is_drawn_by_its_loudness(site, lite_db, tmp_path):
    run_id = heard_run(lite_db, tmp_path, [(make_spec(), *talked_over(1000))])

    page = site.get(f"/calls/{run_id}-1")

    assert "2.00 s Agent Speaks for 2.0 s" in words(page)
    assert 'class="band' not in page.text


def test_a_routes_profile_is_on_the_runs_page_and_in_rest(site, lite_db, tmp_path):
    run_id = heard_run(lite_db, tmp_path, [(make_spec(), *talked_over(200))])
    with lite_db.write() as connection:
        put_profile(
            connection, run_id, "phone", Profile(2, idle_after_ms=5040, idle_words=("<i id=x>Hello?",))
        )

    page, (found,) = site.get(f"/runs/{run_id}"), site.get(f"/v1/runs/{run_id}/profiles").json()

    assert 'Idle timer after 5.0 s of silence it says "<i id=x>Hello?"' in words(page)
    assert "<i id" not in page.text
    assert (found["route"], found["profile"]["idle_after_ms"], found["profile"]["stop_ms"]) == (
        "phone",
        5040,
        None,
    )


def test_the_timeline_tells_of_our_lateness_only_from_a_frame_up(site, lite_db, tmp_path):
    recording, scoring = talked_over(900)
    recording = replace(recording, events=(*recording.events, RanLate(5000, 19), RanLate(6000, 20)))
    run_id = heard_run(lite_db, tmp_path, [(make_spec(), recording, scoring)])

    assert re.findall(r"ran (\d+) ms late", words(site.get(f"/calls/{run_id}-1"))) == ["20"]


def test_a_failure_is_shown_beside_the_pass_that_differs_least(db, tmp_path):
    slow, quick = AgentSettings(endpointing_ms=800), AgentSettings(endpointing_ms=300)
    calls = [
        (make_spec(settings=slow, script=make_script("other")), *talked_over(200)),
        (make_spec(settings=quick, persona=Persona(name="brisk")), *talked_over(250)),
        (make_spec(settings=slow), *talked_over(900)),
        (make_spec(settings=quick), *talked_over(300)),
    ]
    run_id = heard_run(db, tmp_path, calls)

    with client_on(db, tmp_path) as site:
        text = words(site.get(f"/calls/{run_id}-3"))

    assert "The agent stopped 900 ms after the caller cut in. ▶ Play the failing moment" in text
    assert f"{run_id}-4 : the agent stopped 300 ms" in text
    assert "That call endpointing_ms 800 300 The whole call" in text


def test_names_metadata_and_transcripts_stay_text(site, lite_db, tmp_path):
    markup = '"><i id=x>'
    spec = make_spec(agent=AgentIdentity(name=markup, version=markup, metadata={markup: markup}))
    heard = talked_over(900, text=markup, trace=(Transcript(at_ms=3500, text=f"heard {markup}"),))
    run_id = heard_run(lite_db, tmp_path, [(spec, *heard), (make_spec(), *talked_over(200))], name=markup)

    page = site.get(f"/calls/{run_id}-1")

    assert "<i id" not in page.text
    assert f"transcript: heard {markup}" in words(page)
    assert f"metadata.{markup} {markup} unset" in words(page)


def test_a_call_with_nothing_to_hear_says_why(site, lite_db, tmp_path):
    removed = heard_run(lite_db, tmp_path, [(make_spec(), *talked_over(900))])
    forget_audio(lite_db, removed)
    elsewhere, cancelled = scored_run(lite_db, [ERROR]), ready_run(lite_db, 1)
    cancel_run(lite_db, cancelled)
    expected = {
        removed: "Its recording was removed on",
        elsewhere: "The worker ran late. Its recording is not here",
        cancelled: "Its run was cancelled",
        scored_run(lite_db, [(make_spec(), None)]): "It is on the line now",
        ready_run(lite_db, 1): "It is waiting to be dialled",
    }

    for run_id, why in expected.items():
        text = words(site.get(f"/calls/{run_id}-1"))
        assert why in text
        assert "▶" not in text
    assert "stopped-late (removed by retention)" in words(site.get(f"/calls/{removed}-1"))
    assert site.get("/calls/none-1").status_code == site.post("/calls/none-1/replay").status_code == 404


def test_replay_needs_a_write_token_and_leads_to_the_new_call(site, lite_db, tmp_path):
    call_id = heard_run(lite_db, tmp_path, [(make_spec(route=LOCAL), *talked_over(900))]) + "-1"
    reader, writer = (bearer(create_token(lite_db, scope, scope)) for scope in (Scope.READ, Scope.WRITE))

    assert "Replay this call" not in words(site.get(f"/calls/{call_id}", headers=reader))
    assert site.post(f"/calls/{call_id}/replay", headers=reader).status_code == 403
    replayed = site.post(f"/calls/{call_id}/replay", headers=writer)

    [(replay_id,)] = rows(lite_db, "SELECT id FROM calls WHERE purpose = 'replay'")
    assert replayed.url.path == f"/calls/{replay_id}"
    assert f"A replay of {call_id}" in words(replayed)
    assert replay_id in words(site.get(f"/calls/{call_id}", headers=reader))
    assert site.app.state.backend.wakes == 1


@pytest.mark.parametrize(
    ("result", "said"), [(FAIL, "The failure happened again."), (PASS, "The replay passed, so the failure")]
)
def test_a_replay_shows_its_progress_and_then_its_result_beside_the_original(site, lite_db, result, said):
    call_id = scored_run(lite_db, [(make_spec(route=LOCAL), FAIL)]) + "-1"
    page = site.post(f"/calls/{call_id}/replay").url.path
    run_id = page.removeprefix("/calls/").partition("-")[0]
    assert "The original" in words(site.get(page))
    assert "Waiting for the caller's audio" in words(site.get(page))

    seen = []
    for _ in range(2):
        queue.mark_rendered(lite_db, queue.pending_renders(lite_db, limit=10, run_id=run_id))
        while claims := take(lite_db, 10, run_id):
            seen.append(words(site.get(f"/runs/{run_id}/progress")))
            for claim in claims:
                complete(lite_db, claim, PASS if claim.spec.purpose == "control" else result)

    assert (seen[0], seen[-1]) == ("Waiting for control calls.", "1 call on the line.")
    assert said in words(site.get(page))


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"route": make_route()}, "TALKOVER_ALLOWED_HOSTS"),
        ({"route": make_route(url=LOCAL.url, headers={"Key": "{secret.KEY}"})}, "HOSTS_FOR_SECRET_KEY"),
        ({"route": make_route(url=LOCAL.url, parameters={"trace": "{trace_url}"})}, "TALKOVER_PUBLIC_URL"),
        (
            {
                "route": LOCAL,
                "persona": Persona(
                    name="p", voice={"endpoint": "https://tts.invalid", "model": "m", "name": "v"}
                ),
            },
            "persona.voice.endpoint",
        ),
    ],
)
def test_replay_keeps_to_the_services_rules(site, lite_db, monkeypatch, changes, remedy):
    monkeypatch.setenv("TALKOVER_HOSTS_FOR_SECRET_KEY", "other.invalid")
    run_id = scored_run(lite_db, [(make_spec(**changes), ERROR)])

    assert remedy in words(site.post(f"/calls/{run_id}-1/replay"), 422)
    assert rows(lite_db, "SELECT id FROM runs") == [(run_id,)]
