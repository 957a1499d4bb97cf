"""Run by Alembic, inside the transaction that the store has opened and locked."""

from alembic import context

from migrations import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"], version_table=VERSION_TABLE, transactional_ddl=True
)
context.run_migrations()
