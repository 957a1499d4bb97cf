"""The service: REST and pages on one socket, with its workers and housekeeping."""

import socket
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from types import FrameType
from typing import Any

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request
from pydantic import SecretStr

from api.rest import (
    audio,
    calls,
    cases,
    causes,
    events,
    library,
    monitoring,
    reports,
    runs,
    schedules,
    searches,
    traces,
    tracks,
)
from api.rest.access import Access, require_access, require_no_token, server_token
from api.rest.errors import handle_errors, refusals
from api.rest.openapi import complete
from api.rest.requests import MAX_BODY_BYTES, AllLanes
from api.web.pages import add_pages
from orchestrator.plan.document.values import MAX_DEPTH, MAX_VALUES
from workers.context import JobContext
from workers.housekeeping.loop import keep_house
from workers.processes.backend import Backend, start_backend
from workers.traces.receiver import url_of

# The REST service, put together.

_ABOUT = (
    "Tests how voice agents handle callers who talk over them. A body is YAML or JSON of at most "
    f"{MAX_BODY_BYTES // 1024} KiB, {MAX_VALUES:,} keys and values, and {MAX_DEPTH} levels. "
    "GET needs a read token and the rest a write token, unless the server has none and listens on loopback."
)
_document = APIRouter(tags=["operation"])


class _App(FastAPI):
    @cached_property
    def _completed(self) -> dict[str, Any]:
        return complete(super().openapi())

    def openapi(self) -> dict[str, Any]:
        return self._completed


@_document.get("/openapi.json")
def get_openapi(request: Request) -> dict[str, Any]:
    """This document."""
    document: dict[str, Any] = request.app.openapi()
    return document


def create_app(
    context: JobContext,
    backend: Backend,
    *,
    exposed: bool = False,
    is_stopping: Callable[[], bool] = lambda: False,
) -> FastAPI:
    """`exposed` says that it listens beyond loopback. Event streams end once `is_stopping`."""
    app = _App(
        title="talkover",
        version=version("talkover"),
        description=_ABOUT,
        openapi_url=None,  # Served behind the token instead. This also drops the docs pages, which use a CDN.
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.context, app.state.backend, app.state.is_stopping = context, backend, is_stopping
    app.state.access = Access(context.db, exposed, SecretStr(server_token()))
    app.state.lanes, app.state.requests = AllLanes(), monitoring.request_counter()
    app.add_middleware(monitoring.Observed, counter=app.state.requests)
    handle_errors(app)
    app.include_router(
        monitoring.health, dependencies=[Depends(require_no_token)], responses=refusals(403, 503)
    )
    app.include_router(traces.router)  # Its URL holds a token of its own.
    guarded = (
        *(calls.router, causes.router, tracks.router, reports.router, events.router, schedules.router),
        searches.router,
        runs.router,  # After every route below a run: see run_refs.
        *(*library.routers, audio.router, cases.router, traces.spans, monitoring.metrics, _document),
    )
    for router in guarded:
        app.include_router(
            router, dependencies=[Depends(require_access)], responses=refusals(401, 403, 422, 503)
        )
    add_pages(app)
    return app


# Runs the service on a socket, with its workers and housekeeping, until a signal drains it.

_REQUEST_GRACE_S = 20


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            print(f"talkover's pages and API are at {url_of(listener)}", flush=True)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn would raise the signal again once it has stopped, and so cut the workers' drain short.
        self.force_exit, self.should_exit = self.should_exit, True


def run_server(context: JobContext, listener: socket.socket, *, exposed: bool) -> None:
    given = context.settings
    # A server that works alone, and may call only this machine, knows where its agents reach it.
    if not (exposed or given.broker_url or given.allowed_hosts or given.public_url or given.trace_base_url):
        context = replace(context, settings=given.model_copy(update={"trace_base_url": url_of(listener)}))
    with start_backend(context) as backend, keep_house(context, backend.wake):
        config = uvicorn.Config(
            create_app(context, backend, exposed=exposed, is_stopping=lambda: server.should_exit),
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_REQUEST_GRACE_S,
        )
        server: _Server = _Server(config)
        server.run([listener])
