"""Lets all the databases of a test process share the SQL that has been compiled.

Most tests open a database of their own, and would spend longer on compiling statements than on running them.
"""

from sqlalchemy import Engine, event


class _ByKindOfDatabase:
    """SQLAlchemy's keys begin with the dialect, of which each engine has its own."""

    def __init__(self):
        self._compiled = {}

    def get(self, key):
        return self._compiled.get((type(key[0]), *key[1:]))

    def __setitem__(self, key, statement):
        self._compiled[type(key[0]), *key[1:]] = statement


_SHARED = _ByKindOfDatabase()


@event.listens_for(Engine, "engine_connect")
def _share(connection):
    connection.execution_options(compiled_cache=_SHARED)
