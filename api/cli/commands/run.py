"""`talkover run`: place a matrix's calls and gate on the result."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from api.cli.options import Db, require_one_place, settings_for
from api.cli.output import writing
from api.cli.reports import (
    ON_SERVER,
    HtmlFile,
    JsonFile,
    JunitFile,
    MarkdownFile,
    wanted_reports,
    write_reports,
)
from orchestrator.errors import InputError, Problem


def run(
    file: Annotated[Path, typer.Argument(help="The matrix file.")],
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Run on this server, with the token in TALKOVER_TOKEN.")
    ] = None,
    db: Db = None,
    json_file: JsonFile = None,
    junit_file: JunitFile = None,
    markdown_file: MarkdownFile = None,
    html_file: HtmlFile = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="RUN",
            help="Fail on a regression against a run's id, latest, latest:LABEL=VALUE or version:VERSION.",
        ),
    ] = None,
) -> None:
    """Place the calls of a matrix, store the results and apply its gate.

    Exits 0 if the gate passes, 1 if it fails, 2 on bad input, and 3 if it cannot be decided.
    """
    require_one_place(server, db)
    reports = wanted_reports(
        json=json_file, junit=junit_file, markdown=markdown_file, html=html_file, but_not=file
    )
    if server is None:
        raise typer.Exit(_here(file, db, baseline, reports))
    raise typer.Exit(_on_server(file, server, baseline, reports))


@contextmanager
def _blaming_the_option(baseline: str | None) -> Iterator[None]:
    """The option travels in the matrix, but the file is not where to mend it."""
    try:
        yield
    except InputError as error:
        if baseline is None:
            raise
        problems = (
            Problem("--baseline", p.cause, p.fix) if p.field == "gate.baseline" else p for p in error.problems
        )
        raise InputError(*problems) from None


def _here(file: Path, db: str | None, baseline: str | None, reports: dict[str, Path]) -> int:
    from orchestrator.plan.load import load_plan

    plan = load_plan(file)  # Before the slow imports, so that a mistake shows at once.

    from rich.console import Console

    from api.cli.running import run_here
    from api.cli.uploads import keep_here
    from api.views.terminal import print_summary
    from orchestrator.analysis.gate.rules import judge_run
    from orchestrator.plan.planner import plan_matrix
    from orchestrator.service.baseline import with_baseline, with_baseline_named
    from workers.context import open_context
    from workers.secrets import read_secrets

    read_secrets(plan.secret_names)
    context = open_context(settings_for(db))
    planner = partial(plan_matrix, blobs=plan.audio.get)
    with _blaming_the_option(baseline), context.db.read() as connection:
        if baseline is not None:
            plan = with_baseline_named(plan, baseline)
        plan = with_baseline(connection, plan, planner)
    keep_here(context.settings, plan.audio, plan.audio_fields)
    run_id = run_here(context, plan, Console(stderr=True))
    print_summary(context.db, run_id, Console())
    write_reports(context, run_id, reports)
    return judge_run(context.db, run_id).exit_code


def _on_server(file: Path, url: str, baseline: str | None, reports: dict[str, Path]) -> int:
    from rich.console import Console

    from api.cli.client import Client
    from api.cli.remote import RemoteRun
    from orchestrator.analysis.gate.rules import Gate, GateStatus
    from orchestrator.plan.load import load_for_server
    from orchestrator.service.baseline import naming_baseline

    client = Client(url)
    audio: dict[str, bytes] = {}
    matrix, locate = load_for_server(file, audio)
    try:
        with _blaming_the_option(baseline):
            matrix = matrix if baseline is None else naming_baseline(matrix, baseline)
            ended = RemoteRun(client, matrix, audio, Console(stderr=True))
    except InputError as error:
        raise locate(error) from None
    typer.echo(ended.summary(Console().width), nl=False)
    typer.echo(f"\nSee and hear it at {ended.page_url}")
    for option, path in reports.items():
        with writing(path, option) as stream:
            ended.download(ON_SERVER[option], stream)
    return Gate(GateStatus(ended.gate_status), ()).exit_code
