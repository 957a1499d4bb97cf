"""`talkover token`: who may use the service."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from api.cli.options import Db

if TYPE_CHECKING:
    from orchestrator.store.database import Database

app = typer.Typer(help="Create, list and revoke the service's API tokens.", no_args_is_help=True)

_Name = Annotated[str, typer.Argument(help="Who or what uses the token, such as ci.")]


@app.command()
def create(
    name: _Name,
    scope: Annotated[Literal["read", "write"], typer.Option(help="A write token may read too.")],
    db: Db = None,
) -> None:
    """Print a new token, once. From then on the service needs a token."""
    from orchestrator.store.tokens import Scope, create_token

    with _opened(db) as database:
        typer.echo(create_token(database, name, Scope(scope)))
    typer.echo("Keep this token: only its hash is stored.", err=True)


@app.command("list")
def list_(db: Db = None) -> None:
    """Show each token's name, scope and time of creation."""
    from orchestrator.store.tokens import list_tokens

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
    from orchestrator.store.tokens import any_token, revoke_token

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
    from orchestrator.store.database import open_database

    return closing(open_database(url or Settings().database))
