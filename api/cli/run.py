"""`talkover run`: place a matrix's calls and gate on the result."""

from pathlib import Path
from typing import Annotated

import typer

from api.cli.output import require_writable, writing
from orchestrator.errors import InputError, Problem


def run(
    file: Annotated[Path, typer.Argument(help="The matrix file.")],
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Run on this server, with the token in TALKOVER_TOKEN.")
    ] = None,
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
    if server is not None and db:
        raise InputError(Problem("--db", "a server keeps its own database", "drop --db or --server"))
    reports = {option: path for option, path in (("--json", json_file), ("--junit", junit_file)) if path}
    for option, path in reports.items():
        require_writable(path, option, but_not=file)
    raise typer.Exit(_here(file, db, reports) if server is None else _on_server(file, server, reports))


def _here(file: Path, db: str | None, reports: dict[str, Path]) -> int:
    from orchestrator.plan.load import load_plan

    plan = load_plan(file)  # Before the slow imports, so that a mistake shows at once.

    from rich.console import Console

    from api.cli.audio import keep_here
    from api.cli.running import run_here
    from api.cli.summary import print_summary
    from orchestrator.analysis.gate import judge_run
    from orchestrator.analysis.report import write_json, write_junit
    from orchestrator.settings import Settings
    from workers.jobs.context import open_context
    from workers.secrets import read_secrets

    read_secrets(plan.secret_names)
    context = open_context(Settings(database_url=db) if db else Settings())
    keep_here(context.settings, plan.audio, plan.audio_fields)
    run_id = run_here(context, plan, Console(stderr=True))
    print_summary(context.db, run_id, Console())
    for option, path in reports.items():
        with writing(path, option) as stream:
            {"--json": write_json, "--junit": write_junit}[option](context.db, run_id, stream)
    return judge_run(context.db, run_id).exit_code


def _on_server(file: Path, url: str, reports: dict[str, Path]) -> int:
    from rich.console import Console

    from api.cli.client import Client
    from api.cli.remote import RemoteRun
    from orchestrator.analysis.gate import Gate, GateStatus
    from orchestrator.plan.load import load_for_server

    client = Client(url)
    audio: dict[str, bytes] = {}
    matrix, locate = load_for_server(file, audio)
    try:
        ended = RemoteRun(client, matrix, audio, Console(stderr=True))
    except InputError as error:
        raise locate(error) from None
    typer.echo(ended.summary(Console().width), nl=False)
    for option, path in reports.items():
        with writing(path, option) as stream:
            ended.download({"--json": "report.json", "--junit": "junit.xml"}[option], stream)
    return Gate(GateStatus(ended.gate_status), ()).exit_code
