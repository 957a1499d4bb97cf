import io
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
import soundfile
from sqlalchemy import text

from orchestrator.spec import AgentIdentity, AgentSettings
from orchestrator.store import queue
from orchestrator.store.retention import forget_audio
from presets.model import Conditions
from scenarios.record.recording import HungUp, Recording
from scenarios.verdict import Outcome, Verdict
from tests.support.rest import pages, problem
from tests.support.specs import make_spec
from tests.support.stored import FAIL, PASS, ready_run, scored_run, take


def three_calls(db):
    def spec(repeat, model, window, bargein):
        return make_spec(
            repeat=repeat,
            agent=AgentIdentity(name="clinic-bot", metadata={"model": model, "a.b": True}),
            settings=AgentSettings(bargein=bargein, custom={"window": window}),
            conditions=Conditions(name="noisy", snr_db=10.5 * repeat),
        )

    return scored_run(
        db,
        [
            (spec(1, "x", 100, True), replace(PASS, stop_ms=200)),
            (spec(2, "7", 250.5, False), replace(FAIL, stop_ms=900)),
            (spec(3, 7, "off", None), PASS),
        ],
    )


def test_filters_select_by_type_and_repeat_for_any_of(api, db):
    scored_run(db, [PASS])
    run_id = three_calls(db)
    # In a zone of its own, so that a comparison as text or as local time would be hours out.
    soon = (datetime.now(UTC) + timedelta(minutes=10)).astimezone(timezone(timedelta(hours=-8)))
    expected = {
        "outcome=fail": [2],
        "outcome=fail&outcome=pass": [1, 2, 3],
        "outcome=pass&min.repeat=2": [3],
        "bargein=false": [2],
        "snr_db=10.5&snr_db=21": [1, 2],
        "min.stop_ms=200&max.stop_ms=899.9": [1],
        f"max.started_at={soon.isoformat()}": [1, 2, 3],
        f"min.started_at={soon.isoformat()}": [],
        "metadata.model=7": [2, 3],
        "metadata.a.b=true&metadata.model=x": [1],
        "settings.window=off&settings.window=100.0": [1, 3],
        "min.settings.window=101": [2],
        "preset=noisy' OR ''='": [],
    }

    found = {query: api.get(f"/v1/runs/{run_id}/calls?{query}").json()["items"] for query in expected}

    assert {query: [call["repeat"] for call in calls] for query, calls in found.items()} == expected


def test_every_column_of_the_view_is_given_and_finds_its_own_call(api, db):
    run_id = three_calls(db)
    with db.read() as connection:
        columns = list(connection.execute(text("SELECT * FROM call_results")).keys())
    call = api.get(f"/v1/calls?run_id={run_id}&outcome=fail").json()["items"][0]

    assert list(call) == columns
    assert call.pop("metadata") == {"model": "7", "a.b": True}
    for column, value in call.items():
        if value is not None:
            assert call["call_id"] in api.get("/v1/calls", params={column: value}).text, column


def test_pages_cross_runs_and_are_not_shifted_by_a_new_run(api, db):
    old, new = scored_run(db, [PASS, FAIL, PASS]), scored_run(db, [FAIL, PASS, PASS])
    first = api.get("/v1/calls?limit=2").json()
    scored_run(db, [PASS])

    rest = pages(api, "/v1/calls", limit=2, after=first["next"])

    places = [[(call["run_id"], call["repeat"]) for call in page] for page in (first["items"], *rest)]
    assert places == [[(new, 1), (new, 2)], [(new, 3), (old, 1)], [(old, 2), (old, 3)]]
    assert [len(page) for page in pages(api, "/v1/calls", limit=1, outcome="fail")] == [1, 1]
    assert problem(api.get(f"/v1/runs/{old}/calls", params={"after": first["next"]}))["field"] == "after"


def test_a_wrong_filter_is_refused_with_the_way_to_put_it_right(lite, lite_db):
    three_calls(lite_db)
    fixes = {
        "outcom=fail": "outcome",
        "outcome=failed": "fail",
        "metadata.modle=x": "metadata.model",
        "min_stop_ms=1": "min.stop_ms",
        "min.preset=a": "preset=VALUE",
        "stop_ms=nan": "12.5",
        "bargein=1": "true or false",
        "min.seed=1&min.seed=2": "one bound",
        "min.started_at=yesterday": "2026-03-01",
        "&".join(["seed=1"] * 201): "fewer",
    }

    for query, fix in fixes.items():
        assert fix in problem(lite.get(f"/v1/calls?{query}"))["fix"], query


def test_a_call_has_its_checks_attempts_and_spec_even_if_it_is_a_control(api, db):
    verdict = Verdict("stop", Outcome.PASS, "stopped in 200 ms", 1000, 1200, 200)
    spec = make_spec(purpose="control")
    run_id = scored_run(db, [(spec, replace(PASS, verdicts=(verdict,)))])

    call = api.get(f"/v1/calls/{run_id}-1").json()

    assert (call["purpose"], call["spec"]) == ("control", spec.model_dump(mode="json") | {"text": None})
    assert [(c["check_name"], c["value"]) for c in call["checks"]] == [("stop", 200)]
    assert [(a["attempt"], a["status"], a["worker"]) for a in call["attempts"]] == [(1, "scored", "w1")]
    assert api.get("/v1/calls").json()["items"] == []


CALLER, AGENT = np.arange(800, dtype=np.int16), -np.arange(800, dtype=np.int16)
FILES = ("audio.flac", "caller.wav", "agent.wav", "events.json")


@pytest.fixture
def recorded(lite, lite_db):
    run_id = ready_run(lite_db, 2)
    (claim,) = take(lite_db, 1)
    recording = Recording(8000, CALLER, AGENT, (HungUp(100, "caller"),))
    key = lite.app.state.context.archive.save(f"{run_id}/{claim.attempt_id}", recording)
    queue.finish_attempt(lite_db, claim.attempt_id, recording=key, lateness_ms=1)
    return run_id


def test_tracks_come_back_sample_for_sample(lite, recorded):
    both, caller, agent, log = (lite.get(f"/v1/calls/{recorded}-1/{name}") for name in FILES)

    for answer, samples in ((both, np.stack([CALLER, AGENT], 1)), (caller, CALLER), (agent, AGENT)):
        heard, rate_hz = soundfile.read(io.BytesIO(answer.content), dtype="int16")
        assert (heard.tolist(), rate_hz) == (samples.tolist(), 8000)
    assert [event["type"] for event in log.json()["events"]] == ["hung-up"]


def test_a_recording_that_never_was_is_told_from_one_mislaid_and_one_removed(lite, lite_db, recorded):
    lite.app.state.context.archive.remove_run(recorded)
    for name in FILES:
        assert "no recording" in problem(lite.get(f"/v1/calls/{recorded}-2/{name}"), 404)["cause"]
        assert "STORAGE_URL" in problem(lite.get(f"/v1/calls/{recorded}-1/{name}"), 404)["fix"]
    forget_audio(lite_db, recorded)

    day = lite.get(f"/v1/runs/{recorded}").json()["audio_removed_at"][:10]
    for name in FILES:
        assert day in problem(lite.get(f"/v1/calls/{recorded}-1/{name}"), 410)["cause"]
        assert "no recording" in problem(lite.get(f"/v1/calls/{recorded}-2/{name}"), 404)["cause"]
    assert lite.get(f"/v1/calls/{recorded}-1").status_code == 200
