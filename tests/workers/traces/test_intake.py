"""The service's route and the local receiver, which must answer alike."""

import json
import time
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta

import httpx
import numpy as np
import pytest
from sqlalchemy import update

from orchestrator.errors import InputError
from orchestrator.plan.placeholders import MAX_TRACE_URL_CHARS
from orchestrator.service.submit import plan_submission
from orchestrator.service.trace_urls import check_base, trace_url
from orchestrator.settings import Settings
from orchestrator.store import queue
from orchestrator.store.db.database import Database, clock
from orchestrator.store.evidence import traces
from orchestrator.store.files.archive import Archive
from orchestrator.store.retention import forget_audio
from orchestrator.store.schema import tables
from scenarios.record.recording import Recording
from scenarios.record.trace import Config, Signal, Transcript
from tests.support.cli import matrix
from tests.support.rest import client_on, problem
from tests.support.sockets import dead_port
from tests.support.stored import PASS, elapse, ready_run, rows, take
from workers.traces.intake import MAX_BATCH_EVENTS, MAX_BODY_BYTES, take_events
from workers.traces.receiver import Receiver
from workers.traces.trust import doubt_about, with_trace

SILENCE = Recording(8000, np.zeros(160, np.int16), np.zeros(160, np.int16), ())
GOOD = {"type": "barge_in", "at_ms": 5}


@dataclass
class Dialled:
    db: Database
    archive: Archive
    claim: queue.Claim
    token: str

    def finish(self, recording=SILENCE, **how):
        key = self.archive.save(f"{self.claim.run_id}/{self.claim.attempt_id}", recording)
        queue.finish_attempt(self.db, self.claim.attempt_id, recording=key, lateness_ms=0, **how)

    def take(self, *events, arrived_s=0):
        return take_events(self.db, self.token, json.dumps(events).encode(), arrived_s)

    def posted(self):
        with self.db.read() as connection:
            return traces.read_trace(connection, self.claim.attempt_id)

    def trace(self):
        return self.posted().events

    def judged_trace(self):
        posted = self.posted()
        return with_trace(SILENCE, posted, doubt_about(posted, SILENCE, -45)).trace


@pytest.fixture
def call(db, tmp_path):
    run_id = ready_run(db, 2, max_concurrent_calls=1)
    (claim,) = take(db)
    token = traces.open_trace(db, claim.attempt_id, run_id, max_call_s=60, secret_names=["KEY"])
    return Dialled(db, Archive(str(tmp_path)), claim, token)


@pytest.fixture(params=["service", "receiver"])
def post(request, call, tmp_path):
    def poster(client):
        def post(body, token=call.token):
            content = json.dumps(body) if isinstance(body, list | dict) else body
            return client.post(trace_url("", token), content=content)

        return post

    if request.param == "service":
        with client_on(call.db, tmp_path, exposed=True) as client:
            yield poster(client)
        return
    with (
        closing(Receiver(call.db, Settings())) as receiver,
        httpx.Client(base_url=receiver.base_url(), trust_env=False, verify=False) as client,
    ):
        yield poster(client)


def test_each_bad_event_is_named_and_the_good_ones_beside_it_count_once(call, post):
    deep = json.loads("[" * 30 + "]" * 30)
    bad = {
        "": 7,
        ".type": {"type": ["state"], "at_ms": 1},
        ".at_ms": {"type": "barge_in"},
        ".text": {"type": "transcript", "at_ms": 1},
        ".state": {"type": "state", "state": "asleep", "at_ms": 1},
        ".unix_ms": {"type": "barge_in", "unix_ms": 1.8e9},
        ".start_ms": {"type": "transcript", "text": "a", "at_ms": 1, "start_ms": 10**400},
        ".endpointing_ms": {"type": "config", "at_ms": 1, "endpointing_ms": 1e300},
        ".messages[0].role": {"type": "history", "at_ms": 1, "messages": [{"text": "a"}]},
        ".arguments.x": {"type": "tool_call", "name": "a", "at_ms": 1, "arguments": {"x": float("nan")}},
        ".more" + "[0]" * 19: GOOD | {"more": deep},
    }
    good = [GOOD, GOOD, {"type": "weather", "at_ms": "soon"}]

    answer = post([*bad.values(), *good])

    assert problem(answer)
    named = [each["field"] for each in answer.json()["problems"]]
    assert named == [f"[{index}]{field}" for index, field in enumerate(bad)]
    assert "'listening', 'thinking' or 'speaking'" in answer.json()["problems"][4]["fix"]
    assert post([*good, GOOD | {"at_ms": 2}]).json() == {"stored": 1, "repeated": 2, "ignored": 1}
    call.finish()
    assert [event.at_ms for event in call.trace()] == [2, 5, 5]


def test_what_is_not_a_small_list_for_a_live_token_is_refused(call, post):
    for body in (b"", b"\xff[", b"[" * 100_000, b"[" + b"1" * 5000 + b"]", GOOD):
        assert problem(post(body))["field"] == "body"
    for body in (
        b" " * (MAX_BODY_BYTES + 1),
        iter([b" " * MAX_BODY_BYTES, b"[]"]),
        [GOOD] * (MAX_BATCH_EVENTS + 1),
    ):
        assert "several batches" in problem(post(body), 413)["fix"]
    for token in (call.token + "0", "%00"):
        assert problem(post([GOOD], token), 404)["field"] == "url"
    with call.db.write() as connection:
        connection.execute(update(tables.traces).values(expires_at=clock(connection) - timedelta(seconds=1)))
    assert call.token not in str(problem(post([GOOD]), 404))
    assert rows(call.db, "SELECT * FROM call_traces") == []


def test_text_is_stored_without_what_a_database_refuses_and_without_credentials(call, post, monkeypatch):
    monkeypatch.setenv("TALKOVER_SECRET_KEY", "hunter-two")
    said = {
        "type": "transcript",
        "at_ms": 1,
        "text": "a\0b\ud800",
        "\udfff": [call.token, "hunter-two", 10**30],
    }

    assert post([said]).status_code == 200

    ((text, event),) = rows(call.db, "SELECT text, event FROM call_traces")
    assert text == "a\ufffdb\ufffd"
    assert json.loads(event)["\ufffd"] == ["{trace_token}", "{secret.KEY}", 10**30]
    assert call.token not in str(rows(call.db, "SELECT * FROM traces"))
    call.finish()
    assert call.trace()[0].text == text


def test_a_trace_cut_short_at_its_limit_is_shown_but_not_judged(call, post, monkeypatch):
    monkeypatch.setattr(traces, "MAX_EVENTS", 2)
    post([{"type": "config", "at_ms": 0}, GOOD]).raise_for_status()
    post([GOOD]).raise_for_status()

    assert "at most 2 events" in problem(post([GOOD | {"at_ms": 9}]), 413)["cause"]

    call.finish()
    assert call.judged_trace() == (Config(at_ms=0),)
    assert len(rows(call.db, "SELECT * FROM call_traces")) == 2


@pytest.mark.parametrize(
    "refused",
    [
        [{"type": "transcript", "at_ms": 1}],
        b"[{",
        b" " * (MAX_BODY_BYTES + 1),
        [GOOD] * (MAX_BATCH_EVENTS + 1),
    ],
    ids=["bad event", "bad JSON", "large body", "long list"],
)
def test_a_trace_with_a_hole_where_something_was_refused_is_not_judged(call, post, refused):
    post([{"type": "config", "at_ms": 0}, GOOD, {"type": "weather"}]).raise_for_status()
    assert len(call.judged_trace()) == 2

    assert post(refused).is_client_error

    assert call.judged_trace() == (Config(at_ms=0),)


@pytest.mark.parametrize("off_ms", [-30_000, 30_000])
def test_a_wrong_wall_clock_is_mapped_by_the_quickest_batch_or_by_events_with_both_times(call, off_ms):
    start_s, zero_ms = time.monotonic() - 10, (time.time() - 10) * 1000 + off_ms

    def times_ms():
        viewed = rows(call.db, "SELECT at_ms FROM call_traces ORDER BY at_ms")
        assert [event.at_ms for event in call.trace()] == [at_ms for (at_ms,) in viewed]
        return [at_ms for (at_ms,) in viewed]

    for at_ms, delay_ms in ((1000, 900), (2000, 400), (3000, 2500)):
        call.take(
            {"type": "barge_in", "unix_ms": zero_ms + at_ms}, arrived_s=start_s + (at_ms + delay_ms) / 1000
        )
    traces.note_stream_start(call.db, call.claim.attempt_id, start_s)
    call.finish()
    assert times_ms() == pytest.approx([1400, 2400, 3400], abs=30)

    call.take({"type": "clock", "unix_ms": zero_ms + 7000}, arrived_s=start_s + 7.1)
    assert times_ms() == pytest.approx([1100, 2100, 3100], abs=30)

    both = ((4000, 4000), (5000, 5000), (5500, 6000))
    call.take(
        *({"type": "no_match", "at_ms": at_ms, "unix_ms": zero_ms + true_ms} for at_ms, true_ms in both)
    )
    assert times_ms() == pytest.approx([1000, 2000, 3000, 4000, 5000, 5500], abs=0.01)


def test_scoring_waits_out_the_grace_without_holding_the_cap_and_later_events_are_kept(call, tmp_path):
    in_band = Transcript(at_ms=3, text="hello", confidence=0.5)
    call.finish(replace(SILENCE, trace=(in_band,)), grace_s=60)

    assert queue.pending_scores(call.db, limit=5) == []
    assert len(take(call.db)) == 1
    elapse(call.db, 61)
    assert queue.pending_scores(call.db, limit=5) == [call.claim.attempt_id]

    queue.save_scoring(call.db, call.claim.attempt_id, PASS)
    call.take(GOOD, GOOD | {"at_ms": 1})
    assert call.trace() == (Signal(type="barge_in", at_ms=1), Signal(**GOOD))
    with client_on(call.db, tmp_path) as client:
        log = client.get(f"/v1/calls/{call.claim.call_id}/events.json").json()
        assert call.token not in client.get(trace_url("", call.token)).text
    assert [(e["at_ms"], e.get("confidence")) for e in log["trace"]] == [(1, None), (3, 0.5), (5, None)]


def test_retention_removes_a_runs_traces_and_their_tokens_and_no_others(call):
    other = traces.open_trace(call.db, "other-1", "other", max_call_s=60)
    call.take(GOOD)
    replace(call, token=other).take(GOOD)

    forget_audio(call.db, call.claim.run_id)

    assert rows(call.db, "SELECT attempt_id FROM posted_events") == [("other-1",)]
    assert traces.find_trace(call.db, call.token) is None


def test_a_service_that_does_not_know_its_url_refuses_a_matrix_that_needs_it(call, tmp_path):
    def submit(text, **settings):
        traced = matrix("ws://127.0.0.1:8765/ws", route={"parameters": {"t": text}})
        return plan_submission(call.db, Settings(home=tmp_path, **settings), traced)

    with pytest.raises(InputError, match=r"agent\.routes\.phone.*set TALKOVER_PUBLIC_URL"):
        submit("{trace_url}")
    with pytest.raises(InputError, match=r"TALKOVER_PUBLIC_URL.*http://"):
        submit("{trace_url}", public_url="talkover.example")
    assert submit("{{trace_url}}").call_count == 1
    assert submit("{trace_url}", public_url="https://talkover.example/").call_count == 1
    longest = "https://talkover.example/".ljust(140, "a")
    assert len(trace_url(check_base(longest, ""), call.token)) <= MAX_TRACE_URL_CHARS
    with pytest.raises(InputError, match="at most 140"):
        check_base(longest + "a", "")


def test_the_receiver_gives_the_url_it_is_told_to_and_says_why_it_cannot_listen():
    with closing(Receiver(None, Settings(trace_base_url="https://tunnel.example/"))) as receiver:
        assert receiver.base_url() == "https://tunnel.example"
    with dead_port(listening=True) as port:
        for address in (f"127.0.0.1:{port}", "8766", "127.0.0.1:x", "127.0.0.1:99999", "0.0.0.0:0"):
            with pytest.raises(InputError, match="TALKOVER_TRACE_LISTEN"):
                Receiver(None, Settings(trace_listen=address)).base_url()
