"""`talkover isolate`, `tune` and `margin`: searches that choose each round of calls from those before."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn
from urllib.parse import quote

import typer

from api.cli.options import Db, require_one_place, settings_for
from api.cli.output import file_option, require_writable, writing
from orchestrator.budgets import BUDGETS, check_budget
from orchestrator.errors import InputError
from orchestrator.phrasing import printable

if TYPE_CHECKING:
    from orchestrator.analysis.search.rounds import Strategy
    from workers.context import JobContext

Found = dict[str, Any]
_Server = Annotated[
    str | None, typer.Option(metavar="URL", help="Search on this server, with the token in TALKOVER_TOKEN.")
]
_Calls = Annotated[int, typer.Option(metavar="N", help="The most calls to place, control calls included.")]
_Json = Annotated[Path | None, file_option("--json", "Write what was found, and each call, as JSON")]
_OPTIONS = ("calls", "cause", "vary", "min", "max")


def isolate(
    run: Annotated[str, typer.Argument(help="A run's id, latest or latest:LABEL=VALUE.")] = "latest",
    calls: _Calls = BUDGETS["isolate"].usual,
    cause: Annotated[
        int, typer.Option(metavar="N", help="Which of the run's, as `explain` orders them.")
    ] = 1,
    server: _Server = None,
    db: Db = None,
    json_file: _Json = None,
    matrix_file: Annotated[
        Path | None, file_option("--matrix", "Write the matrix that reproduces it")
    ] = None,
) -> None:
    """Prove the cause of a run's failures, with calls that lie between a failing and a passing one.

    Exits 0 if it reached an answer, 2 on bad input, and 3 if it was cut short or its calls proved nothing.
    """
    _check("isolate", calls, server, db, json_file)
    if matrix_file:
        require_writable(matrix_file, "--matrix")
    if server is not None:
        found = _on_server(server, f"/v1/runs/{quote(run, safe='')}/isolate", None, calls=calls, cause=cause)
    else:
        from orchestrator.store.calls.runs import find_run
        from workers.context import open_context

        context = open_context(settings_for(db))
        found = isolate_here(context, find_run(context.db, run).id, cause, calls)
    show(found)
    if found["matrix"]:
        from orchestrator.plan.mixes import as_yaml

        text = as_yaml(found["matrix"])
        if matrix_file:
            with writing(matrix_file, "--matrix") as stream:
                stream.write(text.encode())
            typer.echo(
                f"`talkover run {printable(str(matrix_file))}` fails for as long as the fault is there."
            )
        else:
            typer.echo("\nThis matrix fails for as long as the fault is there:\n")
            typer.echo("\n".join(f"  {printable(line)}" for line in text.splitlines()))
    _finish(found, json_file)


def isolate_here(context: JobContext, run_id: str, cause: int, calls: int) -> Found:
    from functools import partial

    from api.cli.launches import with_launch_of
    from orchestrator.analysis.search.isolate import Isolate
    from orchestrator.analysis.search.suspects import line_up, stored_matrix
    from orchestrator.plan.planner import plan_cells
    from orchestrator.store.files.audio import read_audio
    from orchestrator.store.files.storage import open_storage

    planner = partial(plan_cells, blobs=partial(read_audio, open_storage(context.settings)))
    with context.db.read() as connection:
        lineup = line_up(connection, run_id, cause, planner)
        strategy = Isolate.of(lineup, stored_matrix(connection, run_id), planner, calls)
    strategy.plan = with_launch_of(context.settings, run_id, strategy.plan)
    return search_here(context, strategy, run_id)


def tune(
    file: Annotated[Path, typer.Argument(help="The matrix file. The agent settings that it varies compete.")],
    calls: _Calls = BUDGETS["tune"].usual,
    server: _Server = None,
    db: Db = None,
    json_file: _Json = None,
) -> None:
    """Find the agent settings that fail least, in fewer calls than trying them all.

    Exits 0 with a best choice, 2 on bad input, and 3 if it was cut short or no call was judged.
    """
    _check("tune", calls, server, db, json_file, file)
    if server is not None:
        found = _on_server(server, "/v1/searches/tune", file, calls=calls)
    else:
        from orchestrator.plan.load import load_cells
        from orchestrator.plan.probes import for_a_search

        planned = load_cells(
            file, edit=for_a_search
        )  # Before the slow imports, so that a mistake shows at once.

        from orchestrator.analysis.search.tune import Tune

        found = _from_file(file, db, lambda: Tune.of(planned, calls))
    show(found)
    _finish(found, json_file)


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
    calls: Annotated[int, typer.Option(metavar="N", help="The most probes for each cell.")] = BUDGETS[
        "margin"
    ].usual,
    server: _Server = None,
    db: Db = None,
    json_file: _Json = None,
) -> None:
    """Search one number, such as echo loss, for the point where the agent breaks.

    Exits 0 if every cell was searched, 2 on bad input, and 3 if cut short or too few calls were judged.
    """
    _check("margin", calls, server, db, json_file, file)

    from orchestrator.plan.load import load_cells
    from orchestrator.plan.probes import opened, probes_of, span_of

    span = span_of(vary, minimum, maximum)
    if server is not None:
        found = _on_server(
            server, "/v1/searches/margin", file, calls=calls, vary=vary, min=minimum, max=maximum
        )
    else:
        planned = load_cells(file, edit=lambda matrix: opened(matrix, vary, span))

        from orchestrator.analysis.search.margin import MarginSearch

        found = _from_file(file, db, lambda: MarginSearch.of(probes_of(planned, vary, span), calls))
    show(found)
    _finish(found, json_file)


def _check(
    kind: str,
    calls: int,
    server: str | None,
    db: str | None,
    json_file: Path | None,
    file: Path | None = None,
) -> None:
    require_one_place(server, db)
    check_budget(kind, calls)
    if json_file:
        require_writable(json_file, "--json", but_not=file)


def _from_file(file: Path, db: str | None, make: Callable[[], Strategy]) -> Found:
    from workers.context import open_context

    try:
        strategy = make()
    except InputError as error:
        placed = (p if p.field.startswith("--") else replace(p, file=str(file)) for p in error.problems)
        raise InputError(*placed) from None
    return search_here(open_context(settings_for(db)), strategy)


def search_here(context: JobContext, strategy: Strategy, source_id: str | None = None) -> Found:
    from rich.console import Console

    from api.cli.running import run_search
    from api.cli.uploads import keep_here
    from orchestrator.analysis.search.kinds import describe_search
    from workers.secrets import read_secrets

    plan = strategy.plan
    read_secrets(plan.secret_names)
    keep_here(context.settings, plan.audio, plan.audio_fields)
    run_id = run_search(context, strategy, source_id, Console(stderr=True))
    with context.db.read() as connection:
        found = describe_search(connection, run_id)
    assert found
    return found


def _on_server(url: str, path: str, file: Path | None, **options: object) -> Found:
    from rich.console import Console

    from api.cli.client import Client
    from api.cli.remote import RemoteRun
    from orchestrator.plan.load import load_for_server

    client, audio = Client(url), dict[str, bytes]()
    matrix, locate = load_for_server(file, audio) if file else (None, lambda same: same)
    given = {name: value for name, value in options.items() if value is not None}
    try:
        ended = RemoteRun(client, matrix, audio, Console(stderr=True), path=path, query=given)
    except InputError as error:
        named = (replace(p, field=f"--{p.field}") if p.field in _OPTIONS else p for p in error.problems)
        raise locate(InputError(*named)) from None
    typer.echo(f"See and hear it at {ended.page_url}", err=True)
    return ended.search()


def show(found: Mapping[str, Any]) -> None:
    for line in found["summary"]:
        typer.echo(printable(line))


def _finish(found: Found, json_file: Path | None) -> NoReturn:
    if json_file:
        with writing(json_file, "--json") as stream:
            stream.write(json.dumps(found, indent=2).encode() + b"\n")
    raise typer.Exit(0 if found["status"] == "finished" and found["is_decided"] else 3)
