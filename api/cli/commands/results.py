"""`talkover explain`, `compare`, `sql` and `misheard`: reading stored results."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from itertools import chain, count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.options import Db, JsonTarget, settings_for
from api.cli.output import require_writable, write_to, writing
from orchestrator.errors import InputError, Problem
from orchestrator.phrasing import counted, printable

if TYPE_CHECKING:
    from orchestrator.store.db.readonly import Rows

# `talkover explain`: why calls failed, which setting to use, and which cells are flaky.

_WHEN = "an age such as 30m, 12h, 7d or 2w, or an ISO 8601 time, in UTC unless it has a zone."


def explain(
    run: Annotated[
        str | None, typer.Argument(help="A run's id, latest (the default) or latest:LABEL=VALUE.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Explain this agent's calls across runs.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help=f"Calls from then on: {_WHEN}")] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help=f"Calls before then: {_WHEN}")] = None,
    db: Db = None,
    json_file: JsonTarget = None,
) -> None:
    """Name the causes of failures in a run or a span of time, with trade-offs and flaky cells."""
    is_span = (agent, since, until) != (None, None, None)
    if is_span and run is not None:
        cause = "give a run or a span of time, not both"
        raise InputError(Problem("run", cause, "drop the run, or --agent, --since and --until"))
    if json_file not in (None, "-"):
        require_writable(Path(str(json_file)), "--json")

    from rich.console import Console

    from api.views.terminal import print_findings
    from orchestrator.analysis.causes import Scope
    from orchestrator.analysis.report.as_json import findings_json
    from orchestrator.analysis.summary.findings import examine, read_span
    from orchestrator.settings import Settings
    from orchestrator.store.calls.runs import find_run
    from orchestrator.store.db.readonly import open_existing

    url = db or Settings().database
    with closing(open_existing(url)) as database:
        scope = None if is_span else Scope(run_id=find_run(database, "latest" if run is None else run).id)
        with database.read() as connection:
            findings = examine(connection, scope or read_span(connection, agent, since, until, prefix="--"))
    if json_file != "-":
        print_findings(Console(), findings)
    if json_file is not None:
        write_to(json_file, "--json", [findings_json(findings)])


# `talkover compare`: what changed from one run, or one version, to another.

_RUN = "A run's id, latest or latest:LABEL=VALUE."


def compare(
    baseline: Annotated[
        str,
        typer.Argument(
            help=f"{_RUN} Here latest is the newest other run that passed its gate. "
            "Or version:VERSION, one of two that RUN dialled."
        ),
    ],
    run: Annotated[str, typer.Argument(help=_RUN)],
    db: Db = None,
    json_file: JsonTarget = None,
) -> None:
    """Show what got worse, better, slower or faster in the cells that both sides have."""
    if json_file not in (None, "-"):
        require_writable(Path(str(json_file)), "--json")

    from orchestrator.analysis.compare import comparison as analysis
    from orchestrator.analysis.compare.wording import HEADLINES, sentences
    from orchestrator.analysis.sides import Side
    from orchestrator.service.baseline import find_baseline
    from orchestrator.settings import Settings
    from orchestrator.spec import version_named
    from orchestrator.store.calls.runs import find_run
    from orchestrator.store.db.readonly import open_existing

    url, version = db or Settings().database, version_named(baseline)
    with closing(open_existing(url)) as database:
        candidate = find_run(database, run)
        run_id = candidate.id
        baseline_id = find_baseline(database, baseline, candidate) if version is None else ""
        if baseline_id == run_id:
            fix = "name two runs, or write version:VERSION first to compare two versions within this one"
            raise InputError(Problem("baseline", f"both arguments name run {run_id}", fix))
        with database.read() as connection:
            sides = Side(baseline_id), Side(run_id)
            if version is not None:
                sides = analysis.version_sides(connection, run_id, version)
            comparison = analysis.compare(connection, *sides)
    if json_file != "-":
        title = f"From {comparison.baseline} to {comparison.candidate}"
        for line in (title, HEADLINES[comparison.conclusion], *sentences(comparison)):
            typer.echo(printable(line))
    if json_file is not None:
        write_to(json_file, "--json", [json.dumps(analysis.as_data(comparison), indent=2).encode(), b"\n"])


# `talkover sql`: a read-only query over the results.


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
    from orchestrator.store.db.readonly import read_only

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


# `talkover misheard`: export an audio run's wrong transcripts as text cases.


def misheard(
    run: Annotated[str, typer.Argument(help="A run's id, latest or latest:LABEL=VALUE.")] = "latest",
    out: Annotated[Path, typer.Option(help="The JSON Lines file to write.")] = Path("misheard.jsonl"),
    db: Db = None,
) -> None:
    """Save the transcripts that the agent got wrong in an audio run, as cases for a text route."""
    if out.suffix.lower() != ".jsonl":
        raise InputError(Problem("--out", "the cases are JSON Lines", "give a name that ends in .jsonl"))
    if out.exists():  # People add expectations to these by hand.
        raise InputError(Problem("--out", f"{out} exists", "name another file, or remove it"))
    require_writable(out, "--out")

    from orchestrator.plan.inputs.cases import as_json_lines
    from orchestrator.store.calls.runs import find_run
    from workers.context import open_context
    from workers.text.misheard import find_misheard

    context = open_context(settings_for(db))
    run_id = find_run(context.db, run).id
    found = find_misheard(context, run_id)
    if not found.turns:
        fix = "name an audio run whose recordings are kept, of an agent that posts transcripts to {trace_url}"
        raise InputError(Problem("run", f"run {run_id} has no transcripts of what a caller said", fix))
    if found.unread_calls:
        typer.echo(f"Left out, with no recording: {counted(found.unread_calls, 'call')}")
    if not found.cases:
        typer.echo(f"None of {counted(found.turns, 'turn')} was misheard, so nothing was written.")
        return
    with writing(out, "--out") as stream:
        stream.write(as_json_lines(found.cases))
    typer.echo(
        printable(f"Wrote {out}: {counted(len(found.cases), 'case')} from {counted(found.turns, 'turn')}.")
    )
