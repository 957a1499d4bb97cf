"""Spans put together by hand, with the names and attributes that the libraries' source gives them."""

import json
from itertools import count

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from orchestrator.store.evidence.spans import Span

START_MS = 1_800_000_000_000
TRACE_ID = "5b8efff798038103d269b633813fc60c"
_ids = count(0xA1)
_KINDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


def span(name, start_ms, end_ms, attributes=None, *, parent=None, trace_id=TRACE_ID):
    """Times count from START_MS. A list or a map becomes JSON text."""
    values = {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in (attributes or {}).items()}
    ids = trace_id, f"{next(_ids):016x}", parent.span_id if parent else ""
    return Span(*ids, name, START_MS + start_ms, START_MS + end_ms, values)


def pipecat_call(*, greeting_ms=300, endpoint_ms=5600, token_ms=700, audio_ms=250, **root):
    """A greeting, one turn and its reply. The root is last."""
    said = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Book me in"}]
    token_at_ms = endpoint_ms + token_ms
    return [
        span("tts", greeting_ms - 100, greeting_ms + 50, {"text": "Hello", "metrics.ttfb": 0.1}),
        span("stt", 4000, endpoint_ms - 200, {"transcript": "Book me in", "is_final": False}),
        span(
            "llm",
            endpoint_ms,
            token_at_ms + 300,
            {
                "input": said,
                "output": "Sure",
                "metrics.ttfb": token_ms / 1000,
                "gen_ai.operation.name": "chat",
            },
        ),
        span(
            "tts",
            token_at_ms + 50,
            token_at_ms + 900,
            {"text": "Sure", "metrics.ttfb": (audio_ms - 50) / 1000},
        ),
        span("turn", 0, 9000, {"turn.number": 1}),
        span("conversation", 0, 9000, {"conversation.id": "c", **root}),
    ]


def as_protobuf(spans, resource=None):
    request = ExportTraceServiceRequest()
    of_resource = request.resource_spans.add(resource={"attributes": _pairs(resource or {})})
    of_resource.scope_spans.add(
        spans=[
            {
                "trace_id": bytes.fromhex(each.trace_id),
                "span_id": bytes.fromhex(each.span_id),
                "parent_span_id": bytes.fromhex(each.parent_id),
                "name": each.name,
                "start_time_unix_nano": each.start_ms * 10**6,
                "end_time_unix_nano": each.end_ms * 10**6,
                "attributes": _pairs(each.attributes),
            }
            for each in spans
        ]
    )
    return request.SerializeToString()


def as_json(spans):
    """As the OTLP specification has it: ids in hex of either case, and 64-bit numbers as text."""
    written = [
        {
            "traceId": each.trace_id.upper(),
            "spanId": each.span_id,
            "parentSpanId": each.parent_id,
            "name": each.name,
            "kind": 1,
            "startTimeUnixNano": str(each.start_ms * 10**6),
            "endTimeUnixNano": str(each.end_ms * 10**6),
            "attributes": json.loads(json.dumps(_pairs(each.attributes)).replace('_value"', 'Value"')),
            "aFieldToCome": True,
        }
        for each in spans
    ]
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": written}]}]}).encode()


def _pairs(attributes):
    return [{"key": key, "value": {_KINDS[type(value)]: value}} for key, value in attributes.items()]
