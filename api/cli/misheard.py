"""`talkover misheard`: export an audio run's wrong transcripts as text cases."""

from pathlib import Path
from typing import Annotated

import typer

from api.cli.options import Db, settings_for
from api.cli.output import printable, require_writable, writing
from orchestrator.errors import InputError, Problem
from orchestrator.words import counted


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

    from orchestrator.plan.case_files import as_json_lines
    from orchestrator.store.runs import find_run
    from workers.jobs.context import open_context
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
