"""What a CSV file says about each recording: a row a file, and a factor a column."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from orchestrator.errors import InputError, Problem
from orchestrator.plan.inputs.spreadsheets import Row, Sheet, read_sheet
from orchestrator.spec import Scalar

MAX_BYTES, MAX_COLUMNS, MAX_CELL_CHARS = 20_000_000, 100, 1000

_LABELS = ("agent_version", "route", "device", "codec")
_IDENTIFIER = re.compile(r"(.*_)?(id|number|no|phone|zip|code|version)")
# Digits may be grouped by spaces, or by the mark that is not the decimal one.
_NUMBER = re.compile(
    r"[-+]?(0|[1-9][0-9]{0,14}|[1-9][0-9]{0,2}( [0-9]{3}){1,4})([.,][0-9]+)?([eE][-+][0-9]{1,2})?"
    r"|[-+]?[1-9][0-9]{0,2}((,[0-9]{3}){1,4}\.|(\.[0-9]{3}){1,4},)[0-9]+"
)
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_NO_NUMBER = re.compile(r"n/?a|nan|null|none|-|#[a-z0-9/]+[!?]|#n/a", re.IGNORECASE)
_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class CallMetadata:
    """The fields have columns of their own in `call_results`, and `other` goes in its `metadata`."""

    agent_version: str | None = None
    route: str = "unknown"
    device: str = "unknown"
    codec: str = "unknown"
    bargeintype: str | None = None
    endpointing_ms: int | None = None
    started_at: datetime | None = None
    other: dict[str, Scalar] = field(default_factory=dict)


def read_metadata(
    file: Path, recordings: Sequence[Path], aliases: Mapping[Path, Sequence[Path]] | None = None
) -> list[CallMetadata]:
    """One for each recording. Rows of other files are passed over. Raises InputError."""
    sheet = _read(file)
    rows = list(sheet.rows())
    by_name: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        by_name.setdefault(_parts(row.cells.get("file", "")), []).append(row)
    numeric = {name for name in sheet.columns if _is_numeric(name, rows, str(file))}
    found, problems = [], list[Problem]()
    for recording in recordings:
        try:
            row = _row_for(recording, (aliases or {}).get(recording, ()), by_name, str(file))
            found.append(_metadata(row, numeric, str(file)))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems[:_PROBLEMS_SHOWN])
    return found


def _read(file: Path) -> Sheet:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            Problem("--metadata", f"cannot read {file}: {error.strerror}", "correct the path")
        ) from None
    if len(content) > MAX_BYTES:
        cause = f"it is larger than {MAX_BYTES // 10**6} MB"
        raise InputError(Problem("", cause, "keep only these recordings' rows", str(file)))
    sheet = read_sheet(content, file=str(file), required=["file"])
    if len(sheet.columns) > MAX_COLUMNS:
        cause, fix = f"there are more than {MAX_COLUMNS} columns", "keep those that could explain a failure"
        raise InputError(Problem("", cause, fix, str(file), sheet.header_line))
    return sheet


def _parts(path: str) -> tuple[str, ...]:
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _endings(path: Path) -> Iterator[tuple[str, ...]]:
    whole = Path(os.path.normpath(path.absolute()))
    spellings = _parts(str(whole)), _parts(str(whole.parent / whole.stem))
    return (parts[start:] for start in range(len(spellings[0])) for parts in spellings)


def _row_for(
    recording: Path, aliases: Sequence[Path], by_name: dict[tuple[str, ...], list[Row]], file: str
) -> Row:
    """The row that gives the most of the recording's path, with or without its suffix."""
    endings = chain(_endings(recording), *map(_endings, aliases))
    rows = next((by_name[ending] for ending in endings if ending in by_name), None)
    if rows is None:
        fix = "add one with the file's name, or the end of its path, in this column"
        raise InputError(Problem("file", f"no row is for {str(recording)!r}", fix, file))
    for row in rows:
        if row.cells != rows[0].cells:
            cause = f"line {rows[0].line} is for {recording.name!r} too, and says otherwise"
            raise InputError(
                Problem("file", cause, "remove one, or put each file's folder first", file, row.line)
            )
    return rows[0]


def _is_numeric(name: str, rows: list[Row], file: str) -> bool:
    """A column is all numbers or all text, so one 007 keeps 123 as text too."""
    if name in ("file", *_LABELS) or _IDENTIFIER.fullmatch(name):
        return False
    written = ((row.line, _plain(row.cells[name])) for row in rows if name in row.cells)
    cells = {line: cell for line, cell in written if not _NO_NUMBER.fullmatch(cell)}
    if not cells or not all(map(_NUMBER.fullmatch, cells.values())):
        return False
    doubtful = {line: cell for line, cell in cells.items() if _THOUSANDS.fullmatch(cell)}
    marks = {re.sub("[^.,]", "", cell)[-1:] for line, cell in cells.items() if line not in doubtful} - {""}
    if doubtful and marks != {","}:
        line, cell = next(iter(doubtful.items()))
        cause = f"the comma in {cell!r} may mark thousands or decimals"
        fix = f"write {cell.replace(',', '')} or {cell.replace(',', '.')}"
        raise InputError(Problem(name, cause, fix, file, line))
    return True


def _plain(cell: str) -> str:
    """With ordinary digits and spaces."""
    return unicodedata.normalize("NFKC", cell)


def _metadata(row: Row, numeric: set[str], file: str) -> CallMetadata:
    def refusal(name: str, wanted: str) -> InputError:
        cause = f"{row.cells[name][:40]!r} cannot go in this column"
        return InputError(Problem(name, cause, f"write {wanted}, or rename the column", file, row.line))

    cells = {name: cell for name, cell in row.cells.items() if name != "file"}
    for name, cell in cells.items():
        if len(cell) > MAX_CELL_CHARS:
            raise refusal(name, f"at most {MAX_CELL_CHARS:,} characters")
    mode = cells.pop("bargeintype", "").lower() or None
    if mode not in (None, "speech", "hotword"):
        raise refusal("bargeintype", "speech or hotword")
    wait = re.fullmatch(r"([0-9]{1,6})([.,]00?)?|", cells.pop("endpointing_ms", ""))
    if not wait:
        raise refusal("endpointing_ms", "a whole number, such as 700")
    try:
        at = (
            datetime.fromisoformat(cells.pop("started_at").replace("/", "-"))
            if "started_at" in cells
            else None
        )
        at = at and (at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise refusal("started_at", "the year first, as in 2026-03-01 14:05") from None
    labels = {name: cells.pop(name) for name in _LABELS if name in cells}
    values = {name: _value(cell, is_number=name in numeric) for name, cell in cells.items()}
    other = {name: value for name, value in values.items() if value is not None}
    endpointing_ms = int(wait[1]) if wait[1] else None
    return CallMetadata(bargeintype=mode, endpointing_ms=endpointing_ms, started_at=at, other=other, **labels)


def _value(cell: str, *, is_number: bool) -> Scalar | None:
    if not is_number:
        return {"true": True, "false": False}.get(cell.lower(), cell)
    if _NO_NUMBER.fullmatch(cell := _plain(cell)):
        return None
    number = float(re.sub(r" |[.,](?=.*[.,])", "", cell).replace(",", "."))
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
