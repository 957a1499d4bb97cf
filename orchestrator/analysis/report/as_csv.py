"""Rows as CSV that a spreadsheet opens as data, whatever text users put in them."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain, islice
from typing import BinaryIO

from sqlalchemy import Connection

from orchestrator.store.calls.listing import Pairs, list_calls
from orchestrator.store.db.database import Database
from orchestrator.store.schema.views import call_results

_PAGE = 2000
# Where commas are decimal points, a spreadsheet also starts cells after semicolons, tabs and line breaks.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=(?:[^\S\t\r\n]|["\x00\ufeff])*[-=+@\uff0d\uff1d\uff0b\uff20])')
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def write_calls_csv(db: Database, filters: Pairs, run_id: str | None, stream: BinaryIO) -> None:
    """The rows of `call_results` that `list_calls` gives, all of them."""
    with db.read() as connection:
        stream.writelines(csv_chunks(call_results.c.keys(), _calls(connection, filters, run_id)))


def _calls(connection: Connection, filters: Pairs, run_id: str | None) -> Iterator[Iterable[object]]:
    after = None
    while page := list_calls(connection, filters, run_id=run_id, after=after, limit=_PAGE):
        yield from (call.values() for call in page)
        after = page[-1]["call_id"]


def csv_chunks(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterator[bytes]:
    lines = (map(_cell, row) for row in chain([columns], rows))
    while page := list(islice(lines, _PAGE)):
        csv.writer(text := io.StringIO()).writerows(page)
        yield text.getvalue().encode()


def _cell(value: object) -> object:
    match value:
        case bool():
            return str(value).lower()
        case None | int():
            return value
        case float() | Decimal() if math.isfinite(value):
            return value
        case datetime():
            return value.isoformat(" ")
        case bytes():
            return value.hex()
        case dict() | list():
            text = json.dumps(value, ensure_ascii=False, default=str)
        case _:
            text = str(value)
    return text if _NEGATIVE_NUMBER.fullmatch(text) else _FORMULA.sub(r"\1'", text)
