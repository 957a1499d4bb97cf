"""`talkover compare`: what changed from one run, or one version, to another."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from api.cli.options import Db, JsonTarget
from api.cli.output import printable, require_writable, write_to
from orchestrator.errors import InputError, Problem

_RUN = "A run's id, latest or latest:LABEL=VALUE."


def compare(
    baseline: Annotated[str, typer.Argument(help=f"{_RUN} Or version:VERSION, one of two that RUN dialled.")],
    run: Annotated[str, typer.Argument(help=_RUN)],
    db: Db = None,
    json_file: JsonTarget = None,
) -> None:
    """Show what got worse, better, slower or faster in the cells that both sides have."""
    if json_file not in (None, "-"):
        require_writable(Path(str(json_file)), "--json")

    from orchestrator.analysis import compare as analysis
    from orchestrator.analysis.compare_sides import Side
    from orchestrator.analysis.compare_text import HEADLINES, sentences
    from orchestrator.baseline import find_baseline
    from orchestrator.plan.spec import version_named
    from orchestrator.settings import Settings
    from orchestrator.store.readonly import open_existing
    from orchestrator.store.runs import find_run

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
