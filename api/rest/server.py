"""Runs the service on a socket, with its workers and housekeeping, until a signal drains it."""

import socket
from dataclasses import replace
from types import FrameType

import uvicorn

from api.rest.app import create_app
from workers.backend import start_backend
from workers.housekeeping.loop import keep_house
from workers.jobs.context import JobContext
from workers.traces.receiver import url_of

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
