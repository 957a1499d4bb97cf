"""Stands in for the service's trace routes while a local command places calls."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from orchestrator.errors import InputError, Problem
from orchestrator.service.trace_urls import SPANS_PATH, TRACE_PATH, check_base
from orchestrator.settings import Settings
from orchestrator.store.db.database import OUTAGES, Database
from workers.traces.intake import TraceRefused, read_body, take_events

if TYPE_CHECKING:
    from aiohttp import web


class Receiver:
    """Listens only once its URL has been asked for."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._settings = db, settings
        self._lock, self._running = threading.Lock(), ExitStack()
        self._url: str | None = None
        self._exporting = asyncio.Semaphore(4)

    def close(self) -> None:
        self._running.close()

    def base_url(self) -> str:
        """Raises InputError if it cannot listen."""
        with self._lock:
            if self._url is None:
                given = self._settings.trace_base_url
                url = given and check_base(given, "TALKOVER_TRACE_BASE_URL")
                listener = self._running.enter_context(
                    _listen(self._settings.trace_listen, has_url=bool(url))
                )
                self._serve(listener)
                self._url = url or url_of(listener)
            return self._url

    def _serve(self, listener: socket.socket) -> None:
        from aiohttp import web  # Slow to import, and many runs have no use for it.

        app = web.Application()
        app.router.add_post(TRACE_PATH, partial(_answer, self._post_events))
        app.router.add_post(SPANS_PATH, partial(_answer, self._post_spans))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, auto_decompress=False)
        loop = asyncio.new_event_loop()
        self._running.callback(loop.close)
        thread = threading.Thread(target=loop.run_forever, name="traces", daemon=True)
        thread.start()
        self._running.callback(thread.join)
        self._running.callback(loop.call_soon_threadsafe, loop.stop)
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        self._running.callback(lambda: asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result())
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener).start(), loop).result()

    async def _post_events(self, request: "web.Request") -> "web.Response":
        from aiohttp.web import json_response

        body = await read_body(request.content.iter_any(), request.content_length or 0)
        token = request.match_info["token"]
        return json_response(asdict(await asyncio.to_thread(take_events, self._db, token, body, monotonic())))

    async def _post_spans(self, request: "web.Request") -> "web.Response":
        from aiohttp.web import Response

        from workers.traces.spans.intake import take_spans
        from workers.traces.spans.otlp import MAX_EXPORT_BYTES, media_type_of

        media_type = media_type_of(request.headers.get("Content-Type", ""))
        encoding = request.headers.get("Content-Encoding", "")
        async with self._exporting:
            body = await read_body(request.content.iter_any(), request.content_length or 0, MAX_EXPORT_BYTES)
            answer = await asyncio.to_thread(take_spans, self._db, body, media_type, encoding)
        return Response(body=answer, content_type=media_type)


async def _answer(
    post: Callable[["web.Request"], Awaitable["web.Response"]], request: "web.Request"
) -> "web.Response":
    from aiohttp.web import json_response

    try:
        return await post(request)
    except TraceRefused as error:
        status, problems = int(error.status), error.problems
    except ConnectionError:
        status, problems = 400, (Problem("body", "the connection closed before it ended", "send it again"),)
    except OUTAGES:
        status, problems = 503, (Problem("database", "it is unreachable or too busy", "try again shortly"),)
    stated = [{"field": each.field, "cause": each.cause, "fix": each.fix} for each in problems]
    return json_response({"problems": stated}, status=status)


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _listen(address: str, *, has_url: bool) -> socket.socket:
    host, _, port = address.rpartition(":")
    host, cause = host.strip("[]"), None
    if not host:
        cause = "it names no host and port"
    elif host in ("0.0.0.0", "::") and not has_url:
        fix = "set TALKOVER_TRACE_BASE_URL to the URL at which the agent reaches this port"
        raise InputError(Problem("TALKOVER_TRACE_LISTEN", f"an agent cannot post to {host}", fix))
    else:
        try:
            return socket.create_server(
                (host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except (OSError, ValueError, OverflowError, TypeError) as error:
            cause = f"cannot listen there ({error})"
    fix = "give an address of this machine and a free port, such as 127.0.0.1:8766"
    raise InputError(Problem("TALKOVER_TRACE_LISTEN", cause, fix))
