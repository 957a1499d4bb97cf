"""`talkover sql`: a read-only query over the results."""

import sys
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, count, islice
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.options import Db
from api.cli.output import printable, write_to
from orchestrator.errors import InputError, Problem

if TYPE_CHECKING:
    from orchestrator.store.readonly import Rows

_ROWS_MEASURED = 1000


def sql(
    query: Annotated[str, typer.Argument(help="One SELECT, such as: SELECT * FROM call_results")],
    db: Db = None,
    json_file: Annotated[
        str | None, typer.Option("--json", metavar="F", help="Write the rows as JSON; - is standard output.")
    ] = None,
    csv_file: Annotated[
        str | None, typer.Option("--csv", metavar="F", help="Write the rows as CSV; - is standard output.")
    ] = None,
) -> None:
    """Query the results with read-only SQL."""
    if json_file is not None and csv_file is not None:
        raise InputError(Problem("--csv", "rows are written in one format", "drop --csv or --json"))

    from orchestrator.settings import Settings
    from orchestrator.store.readonly import read_only

    with read_only(db or Settings().database, query) as result:
        if json_file is not None:
            write_to(json_file, "--json", _json(result))
        elif csv_file is not None:
            from orchestrator.analysis.report.as_csv import csv_chunks

            write_to(csv_file, "--csv", csv_chunks(result.columns, result.rows))
        else:
            sys.stdout.writelines(_aligned(result))


def _aligned(result: "Rows") -> Iterator[str]:
    """Nothing is cut or wrapped. Widths come from the first rows, so that the rest can stream."""
    from rich.cells import cell_len

    lines = ([_cell(value) for value in row] for row in result.rows)
    head = [[*map(printable, result.columns)], *islice(lines, _ROWS_MEASURED)]
    widths = [max(map(cell_len, column)) for column in zip(*head, strict=True)]
    head.insert(1, ["-" * width for width in widths])
    for cells in chain(head, lines):
        padded = [cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
        yield "  ".join(padded[:-1] + cells[-1:]) + "\n"


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    return printable(str(_plain(value) if isinstance(value, Decimal | bytes) else value))


def _json(result: "Rows") -> Iterator[bytes]:
    import orjson

    names: list[str] = []
    for column in result.columns:
        # Keys must differ, and PostgreSQL calls every count(...) "count".
        names.append(next(n for n in chain([column], (f"{column}_{i}" for i in count(2))) if n not in names))
    yield b"["
    separator = b"\n"
    for row in result.rows:
        yield separator + orjson.dumps(dict(zip(names, row, strict=True)), default=_plain)
        separator = b",\n"
    yield b"\n]\n"


def _plain(value: object) -> float | str:
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 and abs(value) < 2**63 else float(value)
    return value.hex() if isinstance(value, bytes) else str(value)
