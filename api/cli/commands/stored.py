"""`talkover replay`, `rescore` and `delete`: acting on a stored call or run."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from api.cli.options import Db, require_one_place, settings_for
from api.cli.output import file_option, require_writable, writing
from api.cli.reports import HtmlFile, JsonFile, JunitFile, MarkdownFile, wanted_reports, write_reports
from orchestrator.errors import InputError, Problem
from orchestrator.phrasing import printable, verdict_label

if TYPE_CHECKING:
    from rich.console import Console

    from orchestrator.store.calls.replay import CallResult, CheckResult
    from workers.context import JobContext

# `talkover replay`: place a stored call again.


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

    from api.cli.launches import with_launch_of
    from api.cli.running import run_here
    from orchestrator.store.calls.replay import find_call, plan_replay, read_replay
    from workers.context import open_context
    from workers.secrets import read_secrets

    context = open_context(settings_for(db))
    call_id = find_call(context.db, call)
    plan = plan_replay(context.db, call_id, repeats=repeats)
    plan = with_launch_of(context.settings, call_id.partition("-")[0], plan)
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


# `talkover rescore`: judge a run's stored calls again.


_CHANGES_SHOWN, _KEPT_SHOWN = 20, 5


def rescore(
    run: Annotated[str, typer.Argument(help="A run's id, latest or latest:LABEL=VALUE.")] = "latest",
    db: Db = None,
    json_file: JsonFile = None,
    junit_file: JunitFile = None,
    markdown_file: MarkdownFile = None,
    html_file: HtmlFile = None,
) -> None:
    """Judge a run's stored calls again, by today's rules and with any late trace. Nothing is dialled.

    Exits 0 if the gate passes, 1 if it fails, 2 on bad input, and 3 if it cannot be decided.
    """
    reports = wanted_reports(json=json_file, junit=junit_file, markdown=markdown_file, html=html_file)

    from rich.console import Console

    from api.views.terminal import print_summary
    from orchestrator.analysis.gate.rules import judge_run
    from orchestrator.store.calls.runs import find_run
    from workers.context import open_context

    context = open_context(settings_for(db))
    run_id = find_run(context.db, run).id
    for line in _rescore(context, run_id):
        typer.echo(printable(line))
    typer.echo()
    print_summary(context.db, run_id, Console())
    write_reports(context, run_id, reports)
    raise typer.Exit(judge_run(context.db, run_id).exit_code)


def _rescore(context: JobContext, run_id: str) -> list[str]:
    """Gives what to print."""
    from rich.console import Console
    from rich.progress import track

    from orchestrator.store.db.database import OUTAGES
    from orchestrator.store.queue.rescore import scored_calls
    from workers.jobs.score import rescore_attempt

    judged, changes, kept = 0, [], defaultdict[str, list[str]](list)
    console, calls = Console(stderr=True), scored_calls(context.db, run_id)
    for call in track(calls, "Judging", console=console, transient=True, disable=not console.is_terminal):
        try:
            scoring = rescore_attempt(context, call.attempt_id)
        except OUTAGES:
            raise
        except Exception as error:  # Whatever went wrong, the old verdict is better than none.
            kept[_why_kept(error)].append(call.call_id)
            continue
        judged += 1
        was = verdict_label(call.outcome, call.failure_kind)
        now = verdict_label(scoring.outcome, scoring.failure_kind)
        if was != now:
            changes.append(f"  {call.call_id}  {call.scenario}: was {was}, now {now}: {scoring.reason}")
    lines = [f"Judged {judged} of {len(calls)} recorded calls again, control calls included."]
    lines.append(f"Verdicts changed: {len(changes)}")
    lines += changes[:_CHANGES_SHOWN]
    if len(changes) > _CHANGES_SHOWN:
        lines.append(f"  and {len(changes) - _CHANGES_SHOWN} more")
    for why, ids in kept.items():
        more = f" and {len(ids) - _KEPT_SHOWN} more" if len(ids) > _KEPT_SHOWN else ""
        lines += [f"Old verdicts kept: {len(ids)}, as {why}", f"  {', '.join(ids[:_KEPT_SHOWN])}{more}"]
    return lines


def _why_kept(error: Exception) -> str:
    if isinstance(error, FileNotFoundError) or type(error) is LookupError:
        return (
            "the call's recording, or a control call's, is missing. "
            "Fix: unless it was removed, set TALKOVER_HOME or TALKOVER_STORAGE_URL to where the run kept it"
        )
    return f"the call could not be read or judged: {type(error).__name__}: {str(error)[:200]}"


# `talkover delete`: remove a run with its audio and words.


def delete(
    run: Annotated[str, typer.Argument(help="A run's id, latest or latest:LABEL=VALUE.")],
    db: Db = None,
    server: Annotated[str | None, typer.Option(metavar="URL", help="Delete it on this server.")] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Cancel it if it has not ended, and go on if its audio is not here."),
    ] = False,
) -> None:
    """Remove a run for good: its results, recordings, words, replays and own uploads."""
    require_one_place(server, db)
    for run_id in _here(run, db, force) if server is None else _on_server(run, server, force):
        typer.echo(printable(f"Deleted run {run_id}"))


def _on_server(ref: str, server: str, force: bool) -> list[str]:
    from api.cli.client import Client

    client = Client(server)
    run_id = client.request("GET", f"/v1/runs/{quote(ref)}").json()["id"]
    if force:
        client.request("POST", f"/v1/runs/{run_id}/cancel")
    client.request("DELETE", f"/v1/runs/{run_id}")
    return [run_id]


def _here(ref: str, db: str | None, force: bool) -> list[str]:
    from contextlib import closing

    from api.cli.launches import forget_launch
    from orchestrator.store.calls.runs import cancel_run, find_run
    from orchestrator.store.files.storage import open_storage
    from orchestrator.store.retention import any_recording, is_going, with_replays
    from workers.context import open_context
    from workers.housekeeping.retention import delete_run

    context = open_context(settings_for(db))
    field = "TALKOVER_STORAGE_URL" if context.settings.storage_url else "TALKOVER_HOME"
    with closing(context.db):
        run_id = find_run(context.db, ref).id
        try:
            for each in with_replays(context.db, run_id):
                if force:
                    cancel_run(context.db, each)
                elif is_going(context.db, each):
                    raise InputError(Problem("RUN", f"run {each} has not ended", "add --force to cancel it"))
                elif (key := any_recording(context.db, each)) and not open_storage(context.settings).has(key):
                    cause = f"the recordings of run {each} are not there, and would be left behind"
                    raise InputError(Problem(field, cause, "set it as the run had it, or add --force"))
            deleted = delete_run(context, run_id)
            for each in deleted:
                forget_launch(context.settings, each)
            return deleted
        except OSError as error:
            cause = f"the run's files cannot be removed, so it is still listed: {error}"
            raise InputError(Problem(field, cause, "mend that, and delete it again with --force")) from None
