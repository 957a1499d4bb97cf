"""`talkover serve`: the REST service and its pages."""

import ipaddress
import signal
import socket
from contextlib import suppress
from typing import Annotated

import typer

from api.cli.agent import cannot_listen
from orchestrator.errors import InputError, Problem


def serve(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, it needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 picks a free one.")] = 8000,
) -> None:
    """Run the REST service and pages, with workers of its own unless TALKOVER_BROKER_URL is set."""
    # SIGTERM then unwinds the stack as Ctrl-C does, also while the service is still starting.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        _serve(host, port)


def _serve(host: str, port: int) -> None:
    from api.rest.access import CREATE_A_TOKEN, server_token
    from orchestrator.settings import Settings
    from orchestrator.store.tokens import any_token
    from orchestrator.submit import check_settings
    from workers.jobs.context import open_context
    from workers.logs import configure_logging

    configure_logging()
    own_token = server_token()
    check_settings(settings := Settings())
    context = open_context(settings)
    try:
        # IPv4 first, since localhost is both and the default is 127.0.0.1.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda a: a[0])
        exposed = not ipaddress.ip_address(address[0]).is_loopback
        if exposed and not (own_token or any_token(context.db)):
            cause = f"with no token, anyone who can reach {address[0]} could place calls"
            raise InputError(Problem("--host", cause, f"leave out --host, or {CREATE_A_TOKEN}"))
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(cannot_listen(error, host, port)) from error
    with listener:
        from api.rest.server import run_server  # Slow, so after everything that may be refused.

        run_server(context, listener, exposed=exposed)
