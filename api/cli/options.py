"""Options that several commands take, and how a command ends when a server fails it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.errors import InputError, Problem

# Options that several commands take.

if TYPE_CHECKING:
    from orchestrator.settings import Settings

Db = Annotated[str | None, typer.Option("--db", metavar="URL", help="The database, if not the usual one.")]
JsonTarget = Annotated[
    str | None, typer.Option("--json", metavar="F", help="Write it as JSON; - is standard output.")
]


def require_one_place(server: str | None, db: str | None) -> None:
    if server is not None and db:
        raise InputError(Problem("--db", "a server keeps its own database", "drop --db or --server"))


def settings_for(db: str | None) -> Settings:
    """The environment's, with the database that `--db` names."""
    from orchestrator.settings import Settings  # Slow to import.

    return Settings(database_url=db) if db else Settings()


# How a command ends when it is not its input that is at fault.


class ServerError(Exception):
    """The server could not be reached, or could not answer."""
