"""Health, metrics, and the count and log of requests."""

import time
from collections.abc import Iterator, Mapping
from http import HTTPMethod, HTTPStatus
from typing import Literal

import structlog
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Counter, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.rest.openapi import gives
from api.rest.requests import Context, Refused
from orchestrator.analysis.measures.workload import Workload, read_workload
from orchestrator.errors import InputError, Problem
from orchestrator.store.db.migrate import require_known_schema

health = APIRouter(tags=["operation"])
metrics = APIRouter(tags=["operation"])
_log = structlog.get_logger()


class Health(BaseModel):
    status: Literal["ok"]


@health.get("/healthz")
def get_health(request: Request, context: Context) -> Health:
    """Whether the database answers, with a schema that this version knows, and work can be handed out."""
    try:
        with context.db.read() as connection:
            require_known_schema(connection)
    except InputError as error:
        raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, *error.problems) from None
    if cause := request.app.state.backend.problem():
        raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, Problem("workers", cause, "see the server's log"))
    return Health(status="ok")


@metrics.get("/metrics", response_class=Response, responses=gives("text/plain"))
def get_metrics(request: Request, context: Context) -> Response:
    """For Prometheus. All but the count of requests come from the database, so every replica agrees."""
    text = generate_latest(_Gauges(read_workload(context.db))) + generate_latest(request.app.state.requests)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Gauges(Collector):
    def __init__(self, workload: Workload) -> None:
        self._workload = workload

    def collect(self) -> Iterator[Metric]:
        now, gauge = self._workload, GaugeMetricFamily
        yield _family(
            CounterMetricFamily, "calls", "Finished test calls that are stored.", "outcome", now.outcomes
        )
        yield _family(gauge, "queue_depth", "Calls that wait for a kind of work.", "queue", now.queues)
        yield gauge("talkover_live_calls", "Calls on the line.", now.live)
        yield _family(gauge, "attempts", "Times that a call was dialled.", "status", now.attempts)
        late_s = {str(percentile): ms / 1000 for percentile, ms in now.lateness_ms.items()}
        about = "How late workers ran in the calls of the last five minutes."
        yield _family(gauge, "lateness_seconds", about, "percentile", late_s)


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    about: str,
    label: str,
    values: Mapping[str, float],
) -> Metric:
    family = kind(f"talkover_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family


def request_counter() -> Counter:
    about = "Requests that this process answered."
    return Counter("talkover_http_requests", about, ["method", "route", "status"], registry=None)


class Observed:
    """Counts and logs requests by their route's template, since a path may hold anything."""

    def __init__(self, app: ASGIApp, counter: Counter) -> None:
        self._app, self._counter = app, counter

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        status, began_s = 500, time.monotonic()

        async def noting(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = int(message["status"])
                # Answers hold users' text, which a browser must never take for a page.
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            route = getattr(scope.get("route"), "path_format", "unmatched")
            self._counter.labels(method, route, status).inc()
            if status != 200 or route not in ("/healthz", "/metrics"):
                took_ms = round(1000 * (time.monotonic() - began_s), 1)
                named = {
                    key: value[:200] for key, value in scope.get("path_params", {}).items() if key == "id"
                }
                _log.info("request", method=method, route=route, status=status, took_ms=took_ms, **named)
