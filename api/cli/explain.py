"""`talkover explain`: why calls failed, which setting to use, and which cells are flaky."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from api.cli.options import Db, JsonTarget
from api.cli.output import require_writable, write_to
from orchestrator.errors import InputError, Problem

_WHEN = "an age such as 12h or 7d, or a time such as 2026-03-01."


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

    from api.cli.findings import print_findings
    from orchestrator.analysis.causes import Scope
    from orchestrator.analysis.findings import examine, read_span
    from orchestrator.analysis.report.as_json import findings_json
    from orchestrator.settings import Settings
    from orchestrator.store.readonly import open_existing
    from orchestrator.store.runs import find_run

    url = db or Settings().database
    with closing(open_existing(url)) as database:
        scope = None if is_span else Scope(run_id=find_run(database, "latest" if run is None else run).id)
        with database.read() as connection:
            findings = examine(connection, scope or read_span(connection, agent, since, until, prefix="--"))
    if json_file != "-":
        print_findings(Console(), findings)
    if json_file is not None:
        write_to(json_file, "--json", [findings_json(findings)])
