"""Decodes an OTLP/HTTP export of spans, in protobuf or JSON."""

import gzip
import io
import re
import zlib
from base64 import b64encode
from collections.abc import Iterable, Iterator
from math import isfinite

import orjson
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from orchestrator.errors import Problem
from orchestrator.store.evidence.spans import Span, Value
from workers.traces.intake import TraceRefused

PROTOBUF, JSON = "application/x-protobuf", "application/json"
CALL_ID, TRACE_URL = "talkover.call_id", "talkover.trace_url"
MAX_EXPORT_BYTES = 4 * 1024 * 1024
MAX_EXPORT_SPANS = 5000
_SMALLER = "lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE"
_IDS = re.compile("[0-9a-f]{32} [0-9a-f]{16}")


def media_type_of(content_type: str) -> str:
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type not in (PROTOBUF, JSON):
        fix = "set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or http/json"
        raise TraceRefused(415, Problem("Content-Type", f"it is neither {PROTOBUF} nor {JSON}", fix))
    return media_type


def decode(body: bytes | None, media_type: str, encoding: str) -> list[Span | None]:
    """None stands for a span with no valid ids or times. A resource may name the call for its spans."""
    request = _parse(_expand(body, encoding), media_type)
    scopes = (scope for resource in request.resource_spans for scope in resource.scope_spans)
    if sum(len(scope.spans) for scope in scopes) > MAX_EXPORT_SPANS:
        raise TraceRefused(413, Problem("body", f"it has over {MAX_EXPORT_SPANS:,} spans", _SMALLER))
    return [*_spans(request, media_type)]


def answer(media_type: str, rejected: int, why: str) -> bytes:
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans, response.partial_success.error_message = rejected, why
    if media_type == JSON:
        return json_format.MessageToJson(response, indent=None).encode()
    return bytes(response.SerializeToString())


def _expand(body: bytes | None, encoding: str) -> bytes:
    encoding = encoding.strip().lower()
    if encoding not in ("", "identity", "gzip"):
        fix = "set OTEL_EXPORTER_OTLP_COMPRESSION to gzip or none"
        raise TraceRefused(415, Problem("Content-Encoding", "it is not gzip", fix))
    if body is not None and encoding == "gzip":
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_EXPORT_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            cause = f"it cannot be read as gzip ({error})"
            raise TraceRefused(400, Problem("body", cause, "compress it, or drop Content-Encoding")) from None
    if body is None or len(body) > MAX_EXPORT_BYTES:
        cause = f"it is larger than {MAX_EXPORT_BYTES >> 20} MiB, uncompressed"
        raise TraceRefused(413, Problem("body", cause, _SMALLER))
    return body


def _parse(body: bytes, media_type: str) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    try:
        if media_type == PROTOBUF:
            request.ParseFromString(body)
        elif isinstance(document := orjson.loads(body), dict):
            json_format.ParseDict(document, request, ignore_unknown_fields=True)
        else:
            raise ValueError("it is not an object")
    except (DecodeError, json_format.Error, ValueError, TypeError, OverflowError) as error:
        # The library's message quotes the body, which may hold a token.
        cause = f"it is not an ExportTraceServiceRequest in {media_type} ({type(error).__name__})"
        raise TraceRefused(400, Problem("body", cause, "send it with an OTLP/HTTP span exporter")) from None
    return request


def _spans(request: ExportTraceServiceRequest, media_type: str) -> Iterator[Span | None]:
    def as_hex(raw: bytes) -> str:
        # OTLP's JSON has ids in hex, which protobuf's parser has taken for base64.
        return b64encode(raw).decode().lower() if media_type == JSON else raw.hex()

    for resource in request.resource_spans:
        shared = _attributes(
            each for each in resource.resource.attributes if each.key in (CALL_ID, TRACE_URL)
        )
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            trace_id, span_id, parent_id = map(as_hex, (span.trace_id, span.span_id, span.parent_span_id))
            start_ns, end_ns = span.start_time_unix_nano, span.end_time_unix_nano
            if _IDS.fullmatch(f"{trace_id} {span_id}") and start_ns and end_ns:
                attributes = shared | _attributes(span.attributes)
                yield Span(
                    trace_id, span_id, parent_id[:16], span.name, start_ns / 1e6, end_ns / 1e6, attributes
                )
            else:
                yield None


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Value]:
    """A list or a map becomes JSON text, the form in which most libraries send one."""
    values = ((pair.key, _plain(pair.value)) for pair in pairs)
    return {
        key: value if isinstance(value, Value) else orjson.dumps(value).decode()
        for key, value in values
        if value is not None
    }


def _plain(value: AnyValue) -> object:
    match value.WhichOneof("value"):
        case "array_value":
            return [_plain(each) for each in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _plain(pair.value) for pair in value.kvlist_value.values}
        case "double_value":
            return value.double_value if isfinite(value.double_value) else None
        case "string_value" | "bool_value" | "int_value" as field:
            return getattr(value, field)
    return None
