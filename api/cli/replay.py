"""`talkover replay`: place a stored call again."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.options import Db, settings_for
from api.cli.output import file_option, printable, require_writable, writing
from orchestrator.errors import InputError, Problem
from orchestrator.words import verdict_label

if TYPE_CHECKING:
    from rich.console import Console

    from orchestrator.store.replay import CallResult, CheckResult

_MAX_REPEATS = 1000
_REPLAYS_SHOWN = 3


def replay(
    call: Annotated[str, typer.Argument(help="A call's id. Its first part may be cut short, as in 7k3-12.")],
    repeats: Annotated[int, typer.Option(metavar="N", help="Place it this many times.")] = 1,
    db: Db = None,
    json_file: Annotated[Path | None, file_option("--json", "Write the old and new verdicts as JSON")] = None,
) -> None:
    """Place a stored call again, with the same audio. No run's result changes.

    Exits 0 if every replay passes, 1 if any fails, 2 on bad input, and otherwise 3.
    """
    if not 1 <= repeats <= _MAX_REPEATS:
        raise InputError(Problem("--repeats", f"{repeats} is out of bounds", f"give 1 to {_MAX_REPEATS}"))
    if json_file:
        require_writable(json_file, "--json")

    from rich.console import Console

    from api.cli.running import run_here
    from orchestrator.store.replay import find_call, plan_replay, read_replay
    from workers.jobs.context import open_context
    from workers.secrets import read_secrets

    context = open_context(settings_for(db))
    call_id = find_call(context.db, call)
    plan = plan_replay(context.db, call_id, repeats=repeats)
    read_secrets(plan.secret_names)
    run_id = run_here(context, plan, Console(stderr=True))
    original, replays = read_replay(context.db, call_id, run_id)
    _show(original, replays, Console())
    if json_file:
        report = {"run_id": run_id, "original": asdict(original), "replays": [*map(asdict, replays)]}
        with writing(json_file, "--json") as stream:
            stream.write(json.dumps(report, indent=2).encode() + b"\n")
    outcomes = {each.outcome for each in replays}
    raise typer.Exit(1 if "fail" in outcomes else 0 if outcomes == {"pass"} else 3)


def _show(original: CallResult, replays: list[CallResult], console: Console) -> None:
    from rich import box
    from rich.table import Table

    # Of many replays, show each different verdict before a second of the same.
    seen: Counter[str] = Counter()
    ranks = {}
    for each in replays:
        ranks[each.call_id] = seen[_verdict(each)]
        seen[_verdict(each)] += 1
    shown = [original, *sorted(replays, key=lambda each: ranks[each.call_id])[:_REPLAYS_SHOWN]]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(overflow="fold")
    for each in shown:
        table.add_column(f"{'original' if each is original else 'replay'}\n{each.call_id}", overflow="fold")
    table.add_row("call", *map(_verdict, shown), style="bold")
    checks = [{(check.check_name, check.occurrence): check for check in each.checks} for each in shown]
    for name, occurrence in sorted({key for each in checks for key in each}):
        cells = (_finding(each.get((name, occurrence))) for each in checks)
        table.add_row(name if occurrence == 1 else f"{name} ({occurrence})", *cells)
    console.print(table)
    console.out("")
    for each in shown:
        console.out(printable(f"{each.call_id}: {each.reason or 'it was not run'}"), highlight=False)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in seen.most_common())
    console.out(f"\nWas: {_verdict(original)}. Now: {counts}.", highlight=False)


def _verdict(result: CallResult | CheckResult) -> str:
    return verdict_label(result.outcome, result.failure_kind)


def _finding(check: CheckResult | None) -> str:
    if check is None:
        return "-"
    return _verdict(check) + (
        "" if check.value is None else f" {round(check.value, 2 * (check.value < 10)):g}"
    )
