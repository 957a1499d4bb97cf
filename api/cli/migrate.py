"""`talkover migrate`: create the schema or bring it up to date."""

import typer

from api.cli.options import Db


def migrate(db: Db = None) -> None:
    """Create the database's tables, or bring them up to date. Safe to repeat."""
    import migrations
    from orchestrator.settings import Settings
    from orchestrator.store.database import open_database

    open_database(db or Settings().database).close()
    typer.echo(f"The database is up to date (schema {migrations.HEAD}).")
