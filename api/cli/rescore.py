"""`talkover rescore`: judge a run's stored calls again."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.options import Db, settings_for
from api.cli.output import printable
from api.cli.reports import HtmlFile, JsonFile, JunitFile, MarkdownFile, wanted_reports, write_reports
from orchestrator.words import verdict_label

if TYPE_CHECKING:
    from workers.jobs.context import JobContext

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

    from api.cli.summary import print_summary
    from orchestrator.analysis.gate import judge_run
    from orchestrator.store.runs import find_run
    from workers.jobs.context import open_context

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

    from orchestrator.store.database import OUTAGES
    from orchestrator.store.rescore import scored_calls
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
