"""`talkover serve`, `worker`, `migrate` and `token`: running the service."""

import ipaddress
import logging
import signal
import socket
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from api.cli.commands.agent import cannot_listen
from api.cli.options import Db
from orchestrator.errors import InputError, Problem
from workers.processes.queues import Queue

if TYPE_CHECKING:
    from orchestrator.store.db.database import Database

# `talkover serve`: the REST service and its pages.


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
    from orchestrator.service.submit import check_settings
    from orchestrator.settings import Settings
    from orchestrator.store.service.tokens import any_token
    from workers.context import open_context
    from workers.processes.logs import configure_logging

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
        from api.server import run_server  # Slow, so after everything that may be refused.

        run_server(context, listener, exposed=exposed)


# `talkover worker`: Celery workers for a shared service.

UNHEALTHY = 1

log = logging.getLogger(__name__)


def worker(
    queues: Annotated[
        list[Queue] | None,
        typer.Option("--queue", help="Work on this queue alone. May be repeated; the default is all three."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Start nothing: exit 0 if this host's worker is healthy, else 1.")
    ] = False,
) -> None:
    """Render, dial and score for the service. Needs TALKOVER_BROKER_URL.

    Run one worker for every two cores.

    SIGTERM or Ctrl-C lets live calls end, then exits 0. A second one hangs up at once.
    """
    (_check if check else _work)(queues or list(Queue))


def _work(queues: list[Queue]) -> None:
    from api.cli.watching import interruption
    from orchestrator.service.hosts import check_lists
    from orchestrator.settings import Settings
    from workers.processes.broker import connect, require_broker

    with interruption() as interrupted:
        settings = Settings()
        check_lists(settings)
        require_broker(connect(settings))

        from workers.context import open_context
        from workers.housekeeping.retention import remove_unlabelled
        from workers.processes.celery import Sweeper
        from workers.processes.logs import configure_logging
        from workers.processes.supervisor import Supervisor

        context = open_context(settings)
        configure_logging()
        with suppress(OSError):  # A cache that is read-only is the operator's own.
            remove_unlabelled(settings)
        if settings.database_url is None:
            log.warning("TALKOVER_DATABASE_URL is not set, so only the runs in TALKOVER_HOME will be seen")
        with Sweeper(context), Supervisor(settings, queues):
            interrupted.wait()


def _check(queues: list[Queue]) -> None:
    try:
        problem = _problem(queues)
    except InputError as error:
        problem = str(error)
    typer.echo(problem or "healthy", err=problem is not None)
    raise typer.Exit(UNHEALTHY if problem else 0)


def _problem(queues: list[Queue]) -> str | None:
    from sqlalchemy.exc import DBAPIError

    from orchestrator.settings import Settings
    from orchestrator.store.db.database import Database
    from orchestrator.store.db.migrate import require_known_schema
    from orchestrator.store.db.urls import cannot_open, parse_url
    from workers.processes.broker import connect, require_broker, silent_queues

    settings = Settings()
    require_broker(redis := connect(settings))
    if silent := silent_queues(redis, queues):
        return f"No worker on this host is running for: {', '.join(silent)}."
    url = parse_url(settings.database)
    try:
        with Database(url).read() as connection:
            require_known_schema(connection)
    except DBAPIError as error:
        return str(cannot_open(url, error.orig))
    return None


# `talkover migrate`: create the schema or bring it up to date.


def migrate(db: Db = None) -> None:
    """Create the database's tables, or bring them up to date. Safe to repeat."""
    import migrations
    from orchestrator.settings import Settings
    from orchestrator.store.db.database import open_database

    open_database(db or Settings().database).close()
    typer.echo(f"The database is up to date (schema {migrations.HEAD}).")


# `talkover token`: who may use the service.


app = typer.Typer(help="Create, list and revoke the service's API tokens.", no_args_is_help=True)

_Name = Annotated[str, typer.Argument(help="Who or what uses the token, such as ci.")]


@app.command()
def create(
    name: _Name,
    scope: Annotated[Literal["read", "write"], typer.Option(help="A write token may read too.")],
    db: Db = None,
) -> None:
    """Print a new token, once. From then on the service needs a token."""
    from orchestrator.store.service.tokens import Scope, create_token

    with _opened(db) as database:
        typer.echo(create_token(database, name, Scope(scope)))
    typer.echo("Keep this token: only its hash is stored.", err=True)


@app.command("list")
def list_(db: Db = None) -> None:
    """Show each token's name, scope and time of creation."""
    from orchestrator.store.service.tokens import list_tokens

    with _opened(db) as database:
        tokens = list_tokens(database)
    if not tokens:
        typer.echo("This database has no tokens.", err=True)
    width = max((len(token.name) for token in tokens), default=0)
    for token in tokens:
        typer.echo(f"{token.name:{width}}  {token.scope:5}  {token.created_at:%Y-%m-%dT%H:%M:%SZ}")


@app.command()
def revoke(name: _Name, db: Db = None) -> None:
    """End a token's access, at once."""
    from orchestrator.store.service.tokens import any_token, revoke_token

    with _opened(db) as database:
        revoke_token(database, name)
        typer.echo(f"Revoked {name}.")
        if not any_token(database):
            typer.echo(
                "That was the last. Unless it has TALKOVER_TOKEN, a server on loopback is now open to "
                "this machine, and any other refuses everyone.",
                err=True,
            )


def _opened(url: str | None) -> "closing[Database]":
    from orchestrator.settings import Settings
    from orchestrator.store.db.database import open_database

    return closing(open_database(url or Settings().database))
