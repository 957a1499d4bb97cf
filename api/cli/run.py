"""`talkover run`: place a matrix's calls and gate on the result."""

from pathlib import Path
from typing import Annotated

import typer

from api.cli.output import require_writable, writing


def run(
    file: Annotated[Path, typer.Argument(help="The matrix file.")],
    db: Annotated[
        str | None, typer.Option("--db", metavar="URL", help="The database, if not the usual one.")
    ] = None,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="F", help="Write a JSON report.")
    ] = None,
    junit_file: Annotated[Path | None, typer.Option("--junit", metavar="F", help="Write JUnit XML.")] = None,
) -> None:
    """Place the calls of a matrix, store the results and apply its gate.

    Exits 0 if the gate passes, 1 if it fails, 2 on bad input, and 3 if it cannot be decided.
    """
    from orchestrator.plan.load import load_plan

    plan = load_plan(file)
    for option, path in (("--json", json_file), ("--junit", junit_file)):
        if path:
            require_writable(path, option, but_not=file)

    from rich.console import Console

    from api.cli.running import run_here
    from api.cli.summary import print_summary
    from orchestrator.analysis.gate import judge_run
    from orchestrator.analysis.report import write_json, write_junit
    from orchestrator.settings import Settings
    from workers.jobs.context import open_context
    from workers.secrets import read_secrets

    read_secrets(plan.secret_names)
    context = open_context(Settings(database_url=db) if db else Settings())
    run_id = run_here(context, plan, Console(stderr=True))
    print_summary(context.db, run_id, Console())
    for option, path, write in (("--json", json_file, write_json), ("--junit", junit_file, write_junit)):
        if path:
            with writing(path, option) as stream:
                write(context.db, run_id, stream)
    raise typer.Exit(judge_run(context.db, run_id).exit_code)
