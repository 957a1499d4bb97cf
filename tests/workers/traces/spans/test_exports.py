"""The service's OTLP route and the local receiver's, which must answer alike."""

import gzip
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from sqlalchemy import select, update

from orchestrator.settings import Settings
from orchestrator.store import queue
from orchestrator.store.db.database import clock
from orchestrator.store.evidence import spans, traces
from orchestrator.store.retention import forget_audio
from orchestrator.store.schema import tables
from tests.support.rest import client_on, problem
from tests.support.spans import START_MS, as_json, as_protobuf, pipecat_call, span
from tests.support.stored import elapse, ready_run, rows, take
from workers.traces.receiver import Receiver
from workers.traces.spans.intake import take_spans
from workers.traces.spans.otlp import JSON, MAX_EXPORT_BYTES, MAX_EXPORT_SPANS, PROTOBUF

OTHER_TRACE = "f" * 32


def dial(db, count):
    run_id = ready_run(db, count, max_concurrent_calls=count)
    found = []
    for claim in take(db):
        token = traces.open_trace(db, claim.attempt_id, run_id, max_call_s=60)
        names = {"talkover.trace_url": f"http://127.0.0.1/v1/traces/{token}"}
        found.append(SimpleNamespace(id=claim.attempt_id, call_id=claim.call_id, run_id=run_id, names=names))
    return found


def joined(db, call):
    with db.read() as connection:
        return spans.read_spans(connection, call.id)


def export(db, batch, **options):
    return ExportTraceServiceResponse.FromString(take_spans(db, as_protobuf(batch, **options), PROTOBUF, ""))


@pytest.fixture(params=["service", "receiver"])
def post(request, lite_db, tmp_path):
    def poster(client):
        def post(body, media_type=PROTOBUF, encoding=None):
            headers = {"Content-Type": media_type} | ({"Content-Encoding": encoding} if encoding else {})
            return client.post("/v1/traces", content=body, headers=headers)

        return post

    if request.param == "service":
        with client_on(lite_db, tmp_path) as client:
            yield poster(client)
    else:
        with (
            closing(Receiver(lite_db, Settings(home=tmp_path))) as receiver,
            httpx.Client(base_url=receiver.base_url(), trust_env=False, timeout=60) as client,
        ):
            yield poster(client)


def test_protobuf_and_json_with_or_without_gzip_give_the_same_spans(post, lite_db):
    forms = [(as_protobuf, PROTOBUF), (as_json, f"{JSON}; charset=utf-8")]
    ways = [(*form, encoding) for form in forms for encoding in (None, "gzip")]
    for n, (call, (encode, media_type, encoding)) in enumerate(zip(dial(lite_db, 4), ways, strict=True)):
        sent = [replace(each, trace_id=f"{n:x}e" * 16) for each in pipecat_call(**call.names)]
        body = gzip.compress(encode(sent)) if encoding else encode(sent)

        response = post(body, media_type, encoding)

        assert (response.status_code, response.content) == (200, b"" if encode is as_protobuf else b"{}")
        assert media_type.startswith(response.headers["Content-Type"])
        got = {each.span_id: each for each in joined(lite_db, call).spans}
        for each in sent:
            kept = got[each.span_id]
            assert (kept.trace_id, kept.name) == (each.trace_id, each.name)
            assert (kept.start_ms, kept.end_ms) == pytest.approx((each.start_ms, each.end_ms), abs=0.01)
            assert kept.attributes.get("metrics.ttfb") == each.attributes.get("metrics.ttfb")


def test_a_bad_export_is_refused_with_its_reason_and_open_calls_are_told(post, lite_db):
    (call,) = dial(lite_db, 1)
    good = as_protobuf(pipecat_call(**call.names))
    post(good)
    for arguments, status, cause in [
        ((good[:-3],), 400, "not an ExportTraceServiceRequest"),
        ((good, JSON), 400, "not an ExportTraceServiceRequest"),
        ((b"[]", JSON), 400, "not an ExportTraceServiceRequest"),
        ((b'{"resourceSpans": [{"scopeSpans": 5}]}', JSON), 400, "not an ExportTraceServiceRequest"),
        ((b"[" * 100_000, JSON), 400, "not an ExportTraceServiceRequest"),
        ((good, PROTOBUF, "gzip"), 400, "gzip"),
        ((gzip.compress(good)[:-9], PROTOBUF, "gzip"), 400, "gzip"),
        ((good, PROTOBUF, "br"), 415, "not gzip"),
        ((good, "application/grpc"), 415, "neither"),
        ((gzip.compress(bytes(2 * MAX_EXPORT_BYTES)), PROTOBUF, "gzip"), 413, "4 MiB"),
        ((bytes(MAX_EXPORT_BYTES + 1),), 413, "4 MiB"),
        ((as_protobuf([span("x", 0, 1)] * (MAX_EXPORT_SPANS + 1)),), 413, "5,000 spans"),
    ]:
        assert cause in problem(post(*arguments), status)["cause"]

    assert "an export was refused" in joined(lite_db, call).problem
    assert len(joined(lite_db, call).spans) == 6


def test_orphans_join_their_call_when_its_root_comes_and_count_once(db):
    first, second = dial(db, 2)
    *children, root = pipecat_call(**first.names)
    export(db, [*children, span("llm", 0, 1, trace_id=OTHER_TRACE)])
    assert not joined(db, first).spans

    export(db, [root, *children[:2]])
    export(db, [late := span("tts", 9500, 9600)])

    assert {each.span_id for each in joined(db, first).spans} == {s.span_id for s in (*children, root, late)}
    assert not joined(db, second).spans
    assert rows(db, "SELECT trace_id FROM spans WHERE orphan") == [(OTHER_TRACE,)]


def test_a_resource_may_name_the_call_and_an_unknown_url_names_none(lite_db):
    (call,) = dial(lite_db, 1)

    export(lite_db, [span("ours", 0, 1)], resource=call.names)
    export(lite_db, [span("other", 0, 1, {"talkover.trace_url": "/tktrace_00"}, trace_id=OTHER_TRACE)])

    assert [each.name for each in joined(lite_db, call).spans] == ["ours"]


def test_a_call_id_names_an_only_attempt_whatever_the_agents_clock_says_until_it_expires(lite_db):
    first, second, expired = dial(lite_db, 3)
    with lite_db.write() as connection:
        past = update(tables.traces).values(expires_at=clock(connection))
        connection.execute(past.where(tables.traces.c.attempt_id == expired.id))

    export(lite_db, pipecat_call(**{"talkover.call_id": first.call_id}))
    for n, call_id in enumerate((second.call_id, expired.call_id, "no\0call", 7)):
        export(lite_db, [span("x", 0, 1, trace_id=f"{n}e" * 16)], resource={"talkover.call_id": call_id})

    assert [len(joined(lite_db, call).spans) for call in (first, second, expired)] == [6, 1, 0]


def test_a_call_that_was_dialled_again_gives_each_attempt_the_spans_of_its_own_time(db):
    (first,) = dial(db, 1)
    queue.release(db, [first.id])
    elapse(db, 60)
    (again,) = take(db)
    traces.open_trace(db, again.attempt_id, first.run_id, max_call_s=60)
    with db.read() as connection:
        query = select(tables.attempts.c.started_at).order_by(tables.attempts.c.number)
        early_ms, late_ms = (int(1000 * each.timestamp()) - START_MS for each in connection.scalars(query))
    starts_ms = {"first": early_ms + 100, "between": early_ms + 30_000, "second": late_ms + 100}

    for n, (name, at_ms) in enumerate(starts_ms.items()):
        export(db, [span(name, at_ms, at_ms + 1, {"talkover.call_id": first.call_id}, trace_id=f"{n}e" * 16)])

    assert [each.name for each in joined(db, first).spans] == ["first"]
    assert [each.name for each in joined(db, SimpleNamespace(id=again.attempt_id)).spans] == ["second"]


def test_two_calls_in_one_trace_each_get_only_their_own_descendants(lite_db):
    calls, server = dial(lite_db, 2), span("server", 0, 9)
    roots = [span("conversation", 1, 8, call.names, parent=server) for call in calls]
    turns = [span("turn", 2, 7, parent=root) for root in roots]
    leaves = [span("llm", 3, 6, parent=turn) for turn in turns]

    export(lite_db, [server, *roots, *turns, *leaves])

    for call, *own in zip(calls, roots, turns, leaves, strict=True):
        assert [each.span_id for each in joined(lite_db, call).spans] == [each.span_id for each in own]


def test_a_malformed_span_costs_only_itself(lite_db):
    (call,) = dial(lite_db, 1)

    answer = export(lite_db, [span("bad", 0, 1, trace_id="ab"), span("good", 0, 1, call.names)])

    assert answer.partial_success.rejected_spans == 1
    assert "16 bytes" in answer.partial_success.error_message
    assert [each.name for each in joined(lite_db, call).spans] == ["good"]


def test_only_what_is_read_is_kept_and_no_secret(db, monkeypatch):
    monkeypatch.setenv("TALKOVER_SECRET_KEY", "hunter-two")
    (call,) = dial(db, 1)
    said = f"hunter-two \0 {call.names['talkover.trace_url']}"

    export(db, [span("stt", 0, 1, {"transcript": said, "user.email": "a@example.com", **call.names})])

    (kept,) = joined(db, call).spans
    assert kept.attributes == {"transcript": "{secret.KEY} \0 http://127.0.0.1/v1/traces/{trace_token}"}
    assert "tktrace_" not in str(rows(db, "SELECT * FROM spans") + rows(db, "SELECT * FROM traces"))


def test_scoring_waits_for_the_root_only_while_an_exporter_is_at_work(db):
    (call,) = dial(db, 1)
    *children, root = pipecat_call(**call.names)
    assert traces.grace_s(db, call.id) == traces.GRACE_S
    export(db, children)
    assert traces.grace_s(db, call.id) == spans.ROOT_WAIT_S
    queue.finish_attempt(db, call.id, recording="r", lateness_ms=0, grace_s=600)
    elapse(db, traces.GRACE_S + 1)
    assert not queue.pending_scores(db, limit=1)

    export(db, [root])

    assert queue.pending_scores(db, limit=1) == [call.id]
    assert traces.grace_s(db, call.id) == traces.GRACE_S


def test_orphans_expire_and_retention_removes_a_calls_spans(db):
    (call,) = dial(db, 1)
    export(db, [span("ours", 0, 1, call.names), span("stray", 0, 1, trace_id=OTHER_TRACE)])
    with db.write() as connection:
        long_ago = clock(connection) - timedelta(seconds=spans.ORPHAN_LIFE_S + 1)
        connection.execute(update(tables.spans).values(arrived_at=long_ago))

    export(db, [span("more", 1, 2)])

    assert rows(db, "SELECT count(*) FROM spans") == [(2,)]
    assert joined(db, call).problem is None
    forget_audio(db, call.run_id)
    assert rows(db, "SELECT count(*) FROM spans") == [(0,)]


def test_past_the_limit_of_orphans_the_oldest_go_and_open_calls_are_told(db, monkeypatch):
    monkeypatch.setattr(spans, "MAX_ORPHAN_BYTES", 10_000)
    (call,) = dial(db, 1)
    export(db, [span("ours", 0, 1, call.names)])

    for n in range(12):
        export(db, [span("stt", n, n, {"transcript": "x" * 2000}, trace_id=OTHER_TRACE)])

    assert rows(db, "SELECT coalesce(sum(size_bytes), 0) <= 10000 FROM spans WHERE orphan") == [(True,)]
    assert "the oldest were dropped" in joined(db, call).problem


def test_past_a_calls_limit_its_spans_are_refused_and_no_other_calls(lite_db, monkeypatch):
    monkeypatch.setattr(spans, "MAX_CALL_BYTES", 1000)
    flooded, other = dial(lite_db, 2)
    export(lite_db, [span("stt", 0, 1, {"transcript": "x" * 2000, **flooded.names})])

    answer = export(lite_db, [span("more", 1, 2), span("ok", 0, 1, other.names, trace_id=OTHER_TRACE)])

    assert answer.partial_success.rejected_spans == 1
    assert "passed the limit" in joined(lite_db, flooded).problem
    assert (len(joined(lite_db, other).spans), joined(lite_db, other).problem) == (1, None)
