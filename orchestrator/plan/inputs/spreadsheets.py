"""Reads a CSV file as spreadsheets and people save it. Every cell stays text, so 007 keeps its zeros."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

from orchestrator.errors import InputError, Problem

_DELIMITERS = ",;\t|"
_ROWS_BEFORE_HEADER = 20
_MAX_ROW_CHARS, _MAX_COLUMNS = 2**20, 1000
_START_OF_AMOUNT, _REST_OF_AMOUNT = re.compile(r"\D\d{1,3}\Z"), re.compile(r"\d{3}(?:\.\d\d)? [a-z]")
_SAVE_AGAIN = 'save it as "CSV UTF-8"'


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    """By column, without the space round them. Empty cells are left out."""
    run_on: tuple[str, ...] = ()
    """The columns whose text seems to go on in the next cell, after a delimiter that lacked its quotes."""


@dataclass(frozen=True)
class Sheet:
    columns: tuple[str, ...]
    """As `column_name` spells them."""
    header_line: int
    rows: Callable[[], Iterator[Row]]
    """Read anew each time, since a large file's rows take many times its size. Raises InputError."""
    count: Callable[[int], int]
    """Of the rows, quickly, and no further than the number given. Raises InputError."""


class _Record(NamedTuple):
    line: int
    cells: list[str]
    text: str


def column_name(heading: str) -> str:
    """`Order ID`, `order-id` and `ORDER_ID` are one column."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", heading).strip().lower())


def read_sheet(content: bytes, *, file: str, required: Collection[str]) -> Sheet:
    """The header is the first row that names every `required` column. Raises InputError."""
    _require_utf8(content, file)
    delimiter, skipped = _find_header(content, file, required)
    header = next(islice(_records(content, delimiter, file), skipped, None))
    names = [column_name(heading) for heading in header.cells]
    seen: set[str] = set()
    for name in filter(None, names):
        if name in seen:
            raise InputError(Problem(name, "two columns have this name", "rename one", file, header.line))
        seen.add(name)
    if len(seen) > _MAX_COLUMNS:
        cause = f"there are more than {_MAX_COLUMNS:,} columns"
        raise InputError(Problem("", cause, "remove those that are not needed", file, header.line))
    # In a file that puts a space after every delimiter, one more says nothing.
    in_prose = None if f"{delimiter} " in header.text or delimiter not in ",;" else delimiter

    def records() -> Iterator[_Record]:
        for record in islice(_records(content, delimiter, file), skipped + 1, None):
            pairs = zip(record.cells, names, strict=False)
            # Files that were joined repeat the header.
            if not all(column_name(cell.lstrip("\ufeff")) == name for cell, name in pairs):
                yield record

    return Sheet(
        tuple(filter(None, names)),
        header.line,
        lambda: (_row(names, record, in_prose, file) for record in records()),
        lambda most: sum(1 for _ in islice(records(), most)),
    )


def _require_utf8(content: bytes, file: str) -> None:
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(Problem("", "this is not UTF-8 text", _SAVE_AGAIN, file, line)) from None


def _find_header(content: bytes, file: str, required: Collection[str]) -> tuple[str, int]:
    """The delimiter, and how many rows, such as a title, come first."""
    found = []
    for delimiter in _DELIMITERS:
        # Quotes that do not fit this delimiter end the search. If they fit none, that is told later.
        with suppress(InputError):
            for index, record in enumerate(islice(_records(content, delimiter, file), _ROWS_BEFORE_HEADER)):
                headings = record.cells[: _MAX_COLUMNS + 1]
                if {column_name(cell[:100]) for cell in headings}.issuperset(required):
                    found.append((len(record.cells), -index, delimiter))
    if not found:
        cause = f"no header row names {' and '.join(map(repr, required))}"
        raise InputError(
            Problem("", cause, f"put the columns' names in the first row, and {_SAVE_AGAIN}", file)
        )
    _, index, delimiter = max(found, key=lambda header: header[:2])
    return delimiter, -index


def _records(content: bytes, delimiter: str, file: str) -> Iterator[_Record]:
    """Each row that holds anything, with the line on which it starts."""
    stream, line = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline=""), 1
    taken: list[str] = []
    number = chars = 0

    def lines() -> Iterator[str]:
        nonlocal line, number, chars
        for number, text in enumerate(iter(partial(stream.readline, _MAX_ROW_CHARS + 1), ""), 1):
            if chars + len(text) > _MAX_ROW_CHARS:
                cause = f"this row has more than {_MAX_ROW_CHARS:,} characters"
                raise InputError(Problem("", cause, "shorten it, or close its quotes", file, line))
            if not taken and text.isspace():
                line = number + 1
                continue
            chars += len(text)
            taken.append(text)
            yield text

    try:
        for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True):
            if "".join(cells).strip():
                yield _Record(line, cells, "".join(taken))
            line, chars = number + 1, 0
            taken.clear()
    except csv.Error as error:
        fix = 'close each quote just before the delimiter, and write a quote inside a cell as ""'
        raise InputError(Problem("", f"this row cannot be read: {error}", fix, file, line)) from None


def _row(names: list[str], record: _Record, in_prose: str | None, file: str) -> Row:
    cells = [cell.strip() for cell in record.cells]
    for index, cell in enumerate(cells):
        if cell and not (index < len(names) and names[index]):
            fix = "name the column, or put quotes round a cell that holds the delimiter"
            cause = f"{cell[:40]!r} is under no heading"
            raise InputError(Problem(f"column {index + 1}", cause, fix, file, record.line))
    run_on = in_prose and tuple(
        name
        for name, (cell, after) in zip(names, pairwise(cells), strict=False)
        if cell and after and _runs_on(cell, in_prose, after, record.text)
    )
    named = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
    return Row(record.line, named, run_on or ())


def _runs_on(cell: str, delimiter: str, after: str, text: str) -> bool:
    """As in prose, or as in "Pay 1,250 now". A quoted cell has its quote before the delimiter."""
    if delimiter == "," and _REST_OF_AMOUNT.match(after) and _START_OF_AMOUNT.search(cell[-5:]):
        return f"{cell},{after}" in text
    return f"{cell}{delimiter} {after}" in text
