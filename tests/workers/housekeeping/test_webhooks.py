import base64
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import insert
from standardwebhooks import Webhook, WebhookVerificationError

from orchestrator.store import queue
from orchestrator.store.calls.runs import cancel_run
from orchestrator.store.db.database import clock
from orchestrator.store.schema import tables
from orchestrator.store.service.webhooks import (
    MAX_TRIES,
    claim_webhooks,
    delivery,
    mark_delivered,
    mark_failed,
)
from tests.support.cli import wait_for
from tests.support.housekeeping import context_on, make_due, receiving, schedule, status
from tests.support.stored import FAIL, PASS, ready_run, record, rows, scored_run, take
from workers.housekeeping import webhooks
from workers.housekeeping.loop import keep_house
from workers.housekeeping.webhooks import signed_headers

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
sqlite_only = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)


@pytest.fixture
def context(db, tmp_path, monkeypatch):
    monkeypatch.setenv("TALKOVER_SECRET_HOOK", SECRET)
    return context_on(db, tmp_path)


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


def hooked(db, url, run_id=None):
    run_id = run_id or scored_run(db, [PASS])
    with db.write() as connection:
        row = {"run_id": run_id, "url": url, "secret_name": "HOOK", "next_at": clock(connection)}
        connection.execute(insert(tables.webhooks).values(row))
    return run_id


def send(context):
    sender = webhooks.Sender(context)
    sender.send_owed()
    sender.wait(60)


def hang(_handler, receiver):
    receiver.closing.wait()


def test_an_ended_run_is_told_once_in_a_message_that_the_scheme_s_library_verifies(
    context, receiver, tmp_path
):
    db = context.db
    run_id = hooked(db, receiver.url, scored_run(db, [PASS, PASS, PASS, FAIL], labels={"branch": "größe"}))
    context = context_on(db, tmp_path, public_url="https://talkover.example/")

    send(context)
    send(context)

    ((_, headers, body),) = receiver.requests
    assert headers["Content-Type"] == "application/json"
    reason = "3 of 4 judged calls passed (75%), below min_pass_rate of 95%."
    assert Webhook(SECRET).verify(body, headers) == {
        "type": "run.ended",
        "run": {
            "id": run_id,
            "name": "clinic",
            "agent": "clinic-bot",
            "labels": {"branch": "größe"},
            "status": "finished",
            "gate": {"status": "failed", "reasons": [reason]},
            "counts": {"total": 4, "pass": 3, "fail": 1, "inconclusive": 0, "error": 0},
            "url": f"https://talkover.example/v1/runs/{run_id}",
        },
    }
    assert (delivery(db, run_id).status, delivery(db, run_id).tries) == ("delivered", 1)


@pytest.mark.parametrize(
    ("secret", "as_the_receiver_gives_it"),
    [
        (SECRET, SECRET),
        (SECRET.rstrip("="), SECRET),
        ("correct horse, Größe 7", "correct horse, Größe 7".encode()),
        ("abcd", b"abcd"),
        ("whsec_", b"whsec_"),
        ("whsec_abcde", b"whsec_abcde"),
        ("whsec_not base64!", b"whsec_not base64!"),
        ("\udcff", b"\xff"),
    ],
    ids=ascii,
)
def test_any_text_works_as_a_secret(secret, as_the_receiver_gives_it):
    headers = signed_headers(secret, "msg_1", int(time.time()), b"[1]")

    assert Webhook(as_the_receiver_gives_it).verify(b"[1]", headers) == [1]
    with pytest.raises(WebhookVerificationError):
        Webhook(as_the_receiver_gives_it).verify(b"[2]", headers)


def test_a_cancelled_run_is_told_only_once_its_last_recording_is_scored(context, receiver):
    db = context.db
    run_id = hooked(db, receiver.url, ready_run(db, 2))
    (claim,) = take(db, 1)
    record(db, claim)
    send(context)
    cancel_run(db, run_id)
    send(context)
    assert (receiver.requests, delivery(db, run_id).status) == ([], "waiting")

    queue.save_scoring(db, claim.attempt_id, PASS, retry=False)
    send(context)

    ((_, headers, body),) = receiver.requests
    run = Webhook(SECRET).verify(body, headers)["run"]
    assert (run["status"], run["counts"]["pass"], run["url"]) == ("cancelled", 1, None)


def test_a_failed_try_is_repeated_later_with_the_same_id(context):
    with receiving(status(503)) as receiver:
        run_id = hooked(context.db, receiver.url)
        send(context)
        failed = delivery(context.db, run_id)
        make_due(context.db, tables.webhooks)
        send(context)

    assert (failed.status, failed.tries) == ("sending", 1)
    assert "HTTP 503" in failed.last_error
    assert [headers["webhook-id"] for _, headers, _ in receiver.requests] == [f"msg_{run_id}"] * 2
    done = delivery(context.db, run_id)
    assert (done.status, done.tries, done.last_error) == ("delivered", 2, None)


def test_the_waits_grow_and_the_tenth_failure_is_the_last(context):
    waits = []
    with receiving(*[status(500)] * 11) as receiver:
        run_id = hooked(context.db, receiver.url)
        for _ in range(11):
            before = datetime.now(UTC) - timedelta(milliseconds=1)
            send(context)
            if next_at := delivery(context.db, run_id).next_at:
                waits.append((next_at - before).total_seconds())
            make_due(context.db, tables.webhooks)

    documented_s = [5, 30, 120, 600, 1800, 3600, 10_800, 21_600, 43_200]
    assert all(least <= wait < least + 20 for wait, least in zip(waits, documented_s, strict=True))
    assert (len(receiver.requests), delivery(context.db, run_id).status) == (10, "failed")


def test_racing_servers_send_each_webhook_once(context, receiver):
    run_ids = [hooked(context.db, receiver.url) for _ in range(12)]

    with ThreadPoolExecutor(4) as servers:
        list(servers.map(send, [context] * 4))

    sent = [headers["webhook-id"] for _, headers, _ in receiver.requests]
    assert sorted(sent) == sorted(f"msg_{run_id}" for run_id in run_ids)


def test_a_stalled_server_s_claim_passes_to_another_and_its_late_failure_is_ignored(db, receiver):
    run_id = hooked(db, receiver.url)
    (stalled,) = claim_webhooks(db, 10)
    assert claim_webhooks(db, 10) == []

    make_due(db, tables.webhooks)
    (second,) = claim_webhooks(db, 10)
    mark_failed(db, stalled, "too late")
    assert delivery(db, run_id).last_error is None
    mark_delivered(db, stalled)
    mark_failed(db, second, "too late")

    assert delivery(db, run_id).status == "delivered"


def test_tries_that_never_end_count_toward_the_bound(db, receiver):
    run_id = hooked(db, receiver.url)
    make_due(db, tables.webhooks, tries=MAX_TRIES)

    assert claim_webhooks(db, 10) == []
    assert delivery(db, run_id).status == "failed"


@sqlite_only
@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("TALKOVER_ALLOWED_HOSTS", "hooks.invalid"),
        ("TALKOVER_HOSTS_FOR_SECRET_HOOK", "hooks.invalid"),
        ("TALKOVER_SECRET_HOOK", ""),
    ],
)
def test_nothing_is_sent_without_a_secret_and_an_allowed_host(
    context, receiver, tmp_path, monkeypatch, variable, value
):
    run_id = hooked(context.db, receiver.url)
    monkeypatch.setenv(variable, value)

    send(context_on(context.db, tmp_path))

    assert receiver.requests == []
    assert variable in delivery(context.db, run_id).last_error


@sqlite_only
def test_a_redirect_is_not_followed(context, receiver):
    with receiving(status(307, Location=receiver.url)) as redirecting:
        run_id = hooked(context.db, redirecting.url)
        send(context)

    assert receiver.requests == []
    assert "redirects are not followed" in delivery(context.db, run_id).last_error


@sqlite_only
def test_an_answer_that_trickles_meets_the_total_timeout(context, monkeypatch):
    def trickle(handler, receiver):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
        while not receiver.closing.wait(0.05):
            handler.wfile.write(b"a")

    monkeypatch.setattr(webhooks, "TIMEOUT_S", 0.5)
    with receiving(trickle) as receiver:
        run_id = hooked(context.db, receiver.url)
        send(context)

    assert "no answer came within 0.5 s" in delivery(context.db, run_id).last_error


@sqlite_only
def test_an_endless_answer_is_not_read(context):
    def endless(handler, receiver):
        status(200)(handler, receiver)
        while not receiver.closing.is_set():
            handler.wfile.write(bytes(65_536))

    with receiving(endless) as receiver:
        run_id = hooked(context.db, receiver.url)
        send(context)

    assert delivery(context.db, run_id).status == "delivered"


@sqlite_only
def test_what_a_receiver_says_is_neither_stored_nor_logged(context, caplog):
    with receiving(lambda handler, _: handler.wfile.write(f"{SECRET}\r\n\r\n".encode())) as receiver:
        run_id = hooked(context.db, receiver.url)
        send(context)

    assert "serves HTTP" in delivery(context.db, run_id).last_error
    assert SECRET not in f"{rows(context.db, 'SELECT * FROM webhooks')} {caplog.text}"


@sqlite_only
def test_a_receiver_that_is_down_is_reported(context):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        run_id = hooked(context.db, f"http://127.0.0.1:{not_listening.getsockname()[1]}/")
        send(context)

    assert "cannot connect" in delivery(context.db, run_id).last_error


@sqlite_only
def test_a_receiver_that_hangs_delays_neither_schedules_nor_other_webhooks(context, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "TIMEOUT_S", 600)
    wakes = []
    with keep_house(context, lambda: wakes.append(None)), receiving(hang) as slow:
        held = hooked(context.db, slow.url)
        wait_for(lambda: slow.requests)
        hooked(context.db, receiver.url)
        schedule(context)
        make_due(context.db)

        wait_for(lambda: wakes and receiver.requests, 25)

        assert (delivery(context.db, held).status, delivery(context.db, held).last_error) == ("sending", None)
