"""Reads a CSV file as spreadsheets and people save it. Every cell stays text, so 007 keeps its zeros."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from orchestrator.errors import InputError, Problem

_DELIMITERS = ",;\t|"
_ROWS_BEFORE_HEADER = 20
_SAVE_AGAIN = 'save it as "CSV UTF-8"'


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    """By column, without the space round them. Empty cells are left out."""


@dataclass(frozen=True)
class Sheet:
    columns: tuple[str, ...]
    """As `column_name` spells them."""
    header_line: int
    rows: list[Row]


def column_name(heading: str) -> str:
    """`Order ID`, `order-id` and `ORDER_ID` are one column."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", heading).strip().lower())


def read_sheet(content: bytes, *, file: str, required: Collection[str]) -> Sheet:
    """The header is the first row that names every `required` column. Raises InputError."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(Problem("", "this is not UTF-8 text", _SAVE_AGAIN, file, line)) from None
    delimiter, skipped = _find_header(text, file, required)
    (header_line, headings), *rest = islice(_records(text, delimiter, file), skipped, None)
    names = [column_name(heading) for heading in headings]
    seen: set[str] = set()
    for name in filter(None, names):
        if name in seen:
            raise InputError(Problem(name, "two columns have this name", "rename one", file, header_line))
        seen.add(name)
    rows = [
        _row(names, cells, file, line)
        for line, cells in rest
        # Files that were joined repeat the header.
        if not all(
            column_name(cell.lstrip("\ufeff")) == name for cell, name in zip(cells, names, strict=False)
        )
    ]
    return Sheet(tuple(filter(None, names)), header_line, rows)


def _find_header(text: str, file: str, required: Collection[str]) -> tuple[str, int]:
    """The delimiter, and how many rows, such as a title, come first."""
    found = []
    for delimiter in _DELIMITERS:
        try:
            for index, (_, cells) in enumerate(islice(_records(text, delimiter, file), _ROWS_BEFORE_HEADER)):
                if {column_name(cell) for cell in cells}.issuperset(required):
                    found.append((len(cells), -index, delimiter))
        except InputError:  # Quotes that do not fit this delimiter. If they fit none, that is told later.
            continue
    if not found:
        cause = f"no header row names {' and '.join(map(repr, required))}"
        raise InputError(
            Problem("", cause, f"put the columns' names in the first row, and {_SAVE_AGAIN}", file)
        )
    _, index, delimiter = max(found, key=lambda header: header[:2])
    return delimiter, -index


def _records(text: str, delimiter: str, file: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, with the line on which it starts."""
    lines = io.StringIO(text, newline="")
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield line, stripped
            line = reader.line_num + 1
    except csv.Error as error:
        fix = 'close each quote just before the delimiter, and write a quote inside a cell as ""'
        raise InputError(Problem("", f"this row cannot be read: {error}", fix, file, line)) from None


def _row(names: list[str], cells: list[str], file: str, line: int) -> Row:
    for index, cell in enumerate(cells):
        if cell and not (index < len(names) and names[index]):
            fix = "name the column, or put quotes round a cell that holds the delimiter"
            cause = f"{cell[:40]!r} is under no heading"
            raise InputError(Problem(f"column {index + 1}", cause, fix, file, line))
    return Row(line, {name: cell for name, cell in zip(names, cells, strict=False) if cell})
