"""Prints a run's results for a person to read."""

import math

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from api.cli.output import printable
from orchestrator.analysis.axes import value_text
from orchestrator.analysis.gate import GateStatus, judge_run
from orchestrator.analysis.summary import Figures, Latency, Summary, failed_calls, summarise_run
from orchestrator.store.database import Database

_EXAMPLES = 5
_VALUES_PER_AXIS = 12
_GATE_STYLES = {GateStatus.PASSED: "bold green", GateStatus.FAILED: "bold red"}


def print_summary(db: Database, run_id: str, console: Console) -> None:
    summary = summarise_run(db, run_id)
    overall = summary.overall
    console.print(_text(f"Run {run_id}: {_counts(overall)}", "bold"))
    if overall.pass_rate is not None and overall.pass_rate_interval:
        low, high = map(_percent, overall.pass_rate_interval)
        console.print(_text(f"Pass rate {_percent(overall.pass_rate)} (95% interval {low} to {high})"))
    if overall.passed or overall.failed or overall.inconclusive:
        console.print()
        console.print(_table(summary))
    if overall.failed:
        kinds = ", ".join(f"{count} {kind}" for kind, count in overall.failures.items())
        console.print()
        console.print(_text(f"Failures: {kinds}", "bold"))
        for call in failed_calls(db, run_id, limit=_EXAMPLES):
            _indent(console, f"{call.call_id}  {call.scenario}, {call.persona}, {call.preset}")
            _indent(console, f"{call.failure_kind}: {call.reason}", by=4)
    if summary.reasons:
        console.print()
        console.print(_text("Not judged", "bold"))
        for each in summary.reasons:
            _indent(console, f"{each.calls} {each.outcome}: {each.reason}")
    gate = judge_run(db, run_id)
    console.print()
    console.print(_text(f"Gate: {gate.status}", _GATE_STYLES.get(gate.status, "bold yellow")))
    for reason in gate.reasons:
        _indent(console, reason)


def _counts(figures: Figures) -> str:
    counts = {
        "passed": figures.passed,
        "failed": figures.failed,
        "inconclusive": figures.inconclusive,
        "error" if figures.errors == 1 else "errors": figures.errors,
        "not run": figures.not_run,
    }
    calls = "1 call" if figures.calls == 1 else f"{figures.calls} calls"
    return ", ".join([calls, *(f"{count} {name}" for name, count in counts.items() if count)])


def _table(summary: Summary) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(overflow="fold")
    for heading in ("pass", "fail", "not\njudged", "pass\nrate", "stop ms\np50 / p95", "reply ms\np50 / p95"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_row("all calls", *_cells(summary.overall))
    for axis, values in summary.by_axis.items():
        shown, title = values, axis
        if len(values) > _VALUES_PER_AXIS:
            worst = sorted(values, key=lambda each: 2 if each[1].pass_rate is None else each[1].pass_rate)
            shown, title = worst[:_VALUES_PER_AXIS], f"{axis} (worst {_VALUES_PER_AXIS} of {len(values)})"
        table.add_row(_text(title, "bold"))
        for value, figures in shown:
            table.add_row(Padding(_text(value_text(value)), (0, 0, 0, 2)), *_cells(figures))
    return table


def _cells(figures: Figures) -> list[Text]:
    return [
        Text(str(figures.passed)),
        Text(str(figures.failed), "red" if figures.failed else ""),
        Text(str(figures.calls - figures.passed - figures.failed)),
        Text("-" if figures.pass_rate is None else _percent(figures.pass_rate)),
        Text(_latency(figures.stop_ms)),
        Text(_latency(figures.reply_ms)),
    ]


def _percent(share: float) -> str:
    """Rounding never hides the only failure, or the only pass."""
    whole = round(100 * share)
    if 0 < share < 1 and whole in (0, 100):
        return ">99%" if whole else "<1%"
    return f"{whole}%"


def _latency(latency: Latency) -> str:
    if not latency.count:
        return "-"
    return " / ".join("never" if ms == math.inf else f"{ms:.0f}" for ms in (latency.p50, latency.p95))


def _indent(console: Console, words: str, by: int = 2) -> None:
    console.print(Padding(_text(words), (0, 0, 0, by), expand=False))


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style, overflow="fold")
