"""`talkover margin`: search one number for the point where the agent breaks."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.options import Db, settings_for
from api.cli.output import file_option, require_writable, writing
from orchestrator.errors import InputError, Problem
from orchestrator.phrasing import printable

if TYPE_CHECKING:
    from orchestrator.analysis.search.margin import Margin

_MIN_CALLS, _MAX_CALLS = 8, 200


def margin(
    file: Annotated[Path, typer.Argument(help="The matrix file. Each of its cells is searched.")],
    vary: Annotated[
        str,
        typer.Option(metavar="NAME", help="echo_loss_db, snr_db, loss_pct or gain_db (the caller's level)."),
    ] = "echo_loss_db",
    minimum: Annotated[
        float | None, typer.Option("--min", metavar="X", help="The least value to try.")
    ] = None,
    maximum: Annotated[float | None, typer.Option("--max", metavar="X", help="The most to try.")] = None,
    calls: Annotated[int, typer.Option(metavar="N", help="The most probes for each cell.")] = 30,
    db: Db = None,
    json_file: Annotated[
        Path | None, file_option("--json", "Write the margins and their probes as JSON")
    ] = None,
) -> None:
    """Search one number, such as echo loss, for the point where the agent breaks.

    Exits 0 if every cell was searched, 2 on bad input, and 3 if cut short or too few calls were judged.
    """
    if not _MIN_CALLS <= calls <= _MAX_CALLS:
        raise InputError(
            Problem("--calls", f"{calls} is out of bounds", f"give {_MIN_CALLS} to {_MAX_CALLS}")
        )
    if json_file:
        require_writable(json_file, "--json", but_not=file)

    from orchestrator.plan.probes import load_probes

    # Before the slow imports, so that a mistake shows at once.
    probes = load_probes(file, vary, minimum, maximum)

    import orjson
    from rich.console import Console

    from api.cli.running import search_here
    from api.cli.uploads import keep_here
    from orchestrator.analysis.search.margin import read_margins
    from orchestrator.store.calls.runs import RunStatus, read_run
    from workers.context import open_context
    from workers.secrets import read_secrets

    read_secrets(probes.plan.secret_names)
    context = open_context(settings_for(db))
    keep_here(context.settings, probes.plan.audio, probes.plan.audio_fields)
    run_id = search_here(context, probes, calls, Console(stderr=True))
    with context.db.read() as connection:
        found, status = read_margins(connection, run_id=run_id), read_run(connection, run_id).status
    _show(found)
    if status is not RunStatus.FINISHED:
        typer.echo("The search was cut short.")
    if json_file:
        report = {"run_id": run_id, "status": status, "margins": [*map(asdict, found)]}
        with writing(json_file, "--json") as stream:
            stream.write(orjson.dumps(report, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    is_whole = status is RunStatus.FINISHED and all(each.result.finding != "unjudged" for each in found)
    raise typer.Exit(0 if is_whole else 3)


def _show(found: list[Margin]) -> None:
    varied = [name for name in found[0].cell if name == "scenario" or len({m.cell[name] for m in found}) > 1]
    for each in found:
        typer.echo(printable(", ".join(f"{name} {each.cell[name]}" for name in varied)))
        typer.echo(printable(f"  {each.sentence}"))
        if (edge := each.result.edge) is None:
            continue
        counted = [probe for probe in each.probes if probe.counts]
        nearest_first = sorted(counted, key=lambda probe: abs(probe.value - edge))
        for outcome in ("fail", "pass"):
            if probe := next((probe for probe in nearest_first if probe.outcome == outcome), None):
                typer.echo(f"  Nearest {outcome}: {probe.call_id}, at {probe.value:g}")
