"""Column types that behave alike on SQLite and PostgreSQL."""

import re
from datetime import UTC, datetime

from sqlalchemy import DateTime, Dialect, Text, TypeDecorator

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# After a URL or a path, or else wherever it has the shape of one. What ends the sentence around it stays.
_QUERY = re.compile(
    r"""(?:(?<=[^\s?])\?(?=[\w.%\[\]-]{1,200}=)|(/[^\s/?'"]{0,200})\?(?=[\w%{]))\S*[^\s.,:;)'"]"""
)


def without_queries(text: str) -> str:
    """A URL's query may hold a credential that nothing marks as one, or a caller's number."""
    return _QUERY.sub(lambda found: found[1] or "", text) if "?" in text else text


def storable(text: str) -> str:
    """PostgreSQL refuses NUL and neither database takes a lone surrogate, yet an agent can send both."""
    return _UNSTORABLE.sub("\ufffd", text)


class AnyText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else storable(value)


class Reason(TypeDecorator[str]):
    """Why something happened. Reasons travel, in reports and webhooks, so none keeps a URL's query."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else storable(without_queries(value))


class UtcTime(TypeDecorator[datetime]):
    """Takes and gives times in UTC. SQLite keeps no zone, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
