"""`talkover worker`: Celery workers for a shared service."""

import logging
from contextlib import suppress
from typing import Annotated

import typer

from orchestrator.errors import InputError
from workers.queues import Queue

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

    SIGTERM or Ctrl-C lets live calls end, then exits 0. A second one hangs up at once.
    """
    (_check if check else _work)(queues or list(Queue))


def _work(queues: list[Queue]) -> None:
    from api.cli.watching import interruption
    from orchestrator.hosts import check_lists
    from orchestrator.settings import Settings
    from workers.broker.connection import connect, require_broker

    with interruption() as interrupted:
        settings = Settings()
        check_lists(settings)
        require_broker(connect(settings))

        from workers.broker.sweep import Sweeper
        from workers.housekeeping.retention import remove_unlabelled
        from workers.jobs.context import open_context
        from workers.logs import configure_logging
        from workers.supervisor import Supervisor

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
    from orchestrator.store.database import Database
    from orchestrator.store.migrate import require_known_schema
    from orchestrator.store.urls import cannot_open, parse_url
    from workers.broker.connection import connect, require_broker, silent_queues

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
