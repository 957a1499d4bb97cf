"""Alembic revisions: the only way that a schema comes to be."""

# The newest revision, stated here so that opening a current database need not load Alembic.
HEAD = "0005"
VERSION_TABLE = "talkover_schema"
