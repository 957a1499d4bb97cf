"""Database URLs: which are accepted, and how to speak of one without showing its password."""

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from orchestrator.errors import InputError, Problem
from orchestrator.store.files import storage

_FORMS = "write sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME"


def parse_url(text: str) -> URL:
    # No message here quotes the text: in a malformed URL the password could be anywhere.
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise database_error("not a database URL", _FORMS) from None
    if url.drivername == "sqlite":
        if url.host or url.username or url.query or url.database in (None, "", ":memory:"):
            raise database_error("a SQLite URL must name a file and nothing else", "write sqlite:///PATH")
        return url
    if url.drivername not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise database_error(f"'{url.drivername}' is not a supported database", _FORMS)
    if "@" in f"{url.host}{url.database}":
        raise database_error("the URL has more than one @", "write an @ in the password as %40")
    timeout = {} if "connect_timeout" in url.query else {"connect_timeout": "5"}
    # Other programs need these for a pooler, which talkover finds by itself.
    url = url.difference_update_query(["prepare_threshold", "pgbouncer"])
    return url.set(drivername="postgresql+psycopg").update_query_dict(timeout)


def cannot_open(url: URL, error: BaseException | None) -> InputError:
    cause = str(error).partition("\n")[0]
    if url.drivername == "sqlite":
        fix = "set TALKOVER_HOME to a folder that you can write to, or name a talkover database in one"
        fix = storage.FIX if error and storage.is_disk_full(error) else fix
        return database_error(f"cannot open {url.database}: {cause}", fix)
    shown = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
    fix = "check that the server is running, and the URL's host, database, user and password"
    return database_error(f"cannot open {shown}: {cause}", fix)


def database_error(cause: str, fix: str) -> InputError:
    return InputError(Problem("database", cause, fix))
