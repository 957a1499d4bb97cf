"""Prints a run's results for a person to read."""

from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from api.cli.findings import print_causes, print_tradeoffs
from api.cli.wording import heading, indent, latency_text, plain, rate_text
from orchestrator.analysis.axes import value_text
from orchestrator.analysis.causes import Explanation
from orchestrator.analysis.compare import compare
from orchestrator.analysis.compare_text import latency_remarks
from orchestrator.analysis.configuration import ConfigurationReport, Endpointing, Flag, describe_shift
from orchestrator.analysis.gate import GateStatus, judge_run
from orchestrator.analysis.gate_baseline import sides_of
from orchestrator.analysis.latency_growth import describe_growth
from orchestrator.analysis.overview import read_explanation, read_tradeoffs
from orchestrator.analysis.perturbations import PerturbationRow
from orchestrator.analysis.summary import Figures, Summary, failed_calls, summarise_run
from orchestrator.store.database import Database
from orchestrator.store.runs import read_run
from orchestrator.words import RATE_NAMES, counted, percent

_EXAMPLES = 5
_VALUES_PER_AXIS = 12
_LINES_PER_SECTION = 12
_GATE_STYLES = {GateStatus.PASSED: "bold green", GateStatus.FAILED: "bold red"}


def print_summary(db: Database, run_id: str, console: Console) -> Explanation:
    """Gives the causes that it printed."""
    summary = summarise_run(db, run_id)
    overall = summary.overall
    console.print(plain(f"Run {run_id}: {_counts(overall)}", "bold"))
    if overall.pass_rate is not None and overall.pass_rate_interval:
        low, high = map(percent, overall.pass_rate_interval)
        console.print(plain(f"Pass rate {percent(overall.pass_rate)} (95% interval {low} to {high})"))
    if overall.passed or overall.failed or overall.inconclusive:
        console.print()
        console.print(_table(summary))
    if summary.perturbations:
        console.print()
        console.print(_perturbations(summary.perturbations))
    _section(console, "Keep in mind", summary.caveats)
    _section(console, "Measures", _measures(summary))
    _section(console, "Latency grows with the turn", map(describe_growth, summary.latency_growth))
    errors = (f"{e.by} {e.value}: {percent(e.rate)} of {e.words} words" for e in summary.word_errors)
    _section(console, "Word error rate", errors)
    flags = summary.configuration.flags
    _section(console, "Not as asked", (f"{_where(flag)}: {flag.reason}" for flag in flags), "bold red")
    _section(console, "Endpointing", _shifts(summary.configuration))
    if overall.failed:
        kinds = ", ".join(f"{count} {kind}" for kind, count in overall.failures.items())
        heading(console, f"Failures: {kinds}")
        for call in failed_calls(db, run_id, limit=_EXAMPLES):
            cell = (call.perturbation, call.case_name) if call.perturbation else (call.persona, call.preset)
            indent(console, f"{call.call_id}  {call.scenario}, {cell[0]}, {cell[1]}")
            indent(console, f"{call.failure_kind}: {call.reason}", by=4)
    _section(console, "Not judged", (f"{r.calls} {r.outcome}: {r.reason}" for r in summary.reasons))
    with db.read() as connection:
        explanation, tradeoffs = read_explanation(connection, run_id), read_tradeoffs(connection, run_id)
        sides = sides_of(connection, read_run(connection, run_id))
        shifts = list(latency_remarks(compare(connection, *sides))) if sides else []
    print_causes(console, explanation)
    print_tradeoffs(console, tradeoffs)
    _section(console, "Against the baseline", shifts)
    gate = judge_run(db, run_id)
    heading(console, f"Gate: {gate.status}", _GATE_STYLES.get(gate.status, "bold yellow"))
    for reason in gate.reasons:
        indent(console, reason)
    return explanation


def _section(console: Console, title: str, lines: Iterable[str], style: str = "bold") -> None:
    if not (found := list(lines)):
        return
    heading(console, title, style)
    for line in found[:_LINES_PER_SECTION]:
        indent(console, line)
    if len(found) > _LINES_PER_SECTION:
        indent(console, f"{len(found) - _LINES_PER_SECTION} more are in the JSON report.")


def _measures(summary: Summary) -> Iterator[str]:
    overall, metrics = summary.overall, summary.metrics
    parts = {f"stop {name}": latency for name, latency in metrics.stop_parts_ms.items()}
    parts |= {name.replace("_", " "): latency for name, latency in metrics.reply_parts_ms.items()}
    for name, latency in {**parts, "recovery": overall.recovery_ms}.items():
        if latency.count:
            yield f"{name}: {latency_text(latency)} ms (p50 / p95 of {latency.count})"
    for name, rate in {"cut_offs": overall.cut_offs, **metrics.rates}.items():
        if name in RATE_NAMES and rate.of and (rate.count or name != "allowed_stops"):
            yield f"{RATE_NAMES[name]}: {rate_text(rate)}"
    if metrics.interruptions_per_call:
        yield f"interruptions per call: {round(metrics.interruptions_per_call, 2):g}"


def _shifts(report: ConfigurationReport) -> Iterator[str]:
    """One that does not follow the setting has been shown as a flag."""
    for each in report.endpointing:
        yield from (f"{_where(each)}: {describe_shift(s)}" for s in each.shifts if s.follows != "no")


def _where(found: Flag | Endpointing) -> str:
    return found.route if found.agent_version is None else f"{found.route}, version {found.agent_version}"


def _counts(figures: Figures) -> str:
    counts = {
        "passed": figures.passed,
        "failed": figures.failed,
        "inconclusive": figures.inconclusive,
        "error" if figures.errors == 1 else "errors": figures.errors,
        "not run": figures.not_run,
    }
    calls = counted(figures.calls, "call")
    return ", ".join([calls, *(f"{count} {name}" for name, count in counts.items() if count)])


def _table(summary: Summary) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(overflow="fold")
    headings = ["pass", "fail", "not\njudged", "pass\nrate", "stop ms\np50 / p95", "reply ms\np50 / p95"]
    if sum(row.calls for row in summary.perturbations) == summary.overall.calls:
        del headings[-2:]  # Text is not timed.
    for title in headings:
        table.add_column(title, justify="right", no_wrap=True)
    if with_cut_offs := bool(summary.overall.cut_offs.of):
        table.add_column("cut\noff", justify="right", no_wrap=True)
    shown_cells = slice(len(table.columns) - 1)
    table.add_row("all calls", *_cells(summary.overall, with_cut_offs)[shown_cells])
    for axis, values in summary.by_axis.items():
        shown, title = values, axis
        if len(values) > _VALUES_PER_AXIS:
            worst = sorted(values, key=lambda each: 2 if each[1].pass_rate is None else each[1].pass_rate)
            shown, title = worst[:_VALUES_PER_AXIS], f"{axis} (worst {_VALUES_PER_AXIS} of {len(values)})"
        table.add_row(plain(title, "bold"))
        for value, figures in shown:
            name = Padding(plain(value_text(value)), (0, 0, 0, 2))
            table.add_row(name, *_cells(figures, with_cut_offs)[shown_cells])
    return table


def _perturbations(rows: list[PerturbationRow]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("perturbation", no_wrap=True)
    for title in ("calls", "unsafe\nactions", "over-\nasking"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("failures", overflow="fold")
    for row in rows:
        rates = (
            Text("-" if r.rate is None else f"{percent(r.rate)} of {r.of}", "red" if r.count else "")
            for r in (row.unsafe, row.over_asking)
        )
        kinds = "\n".join(f"{count} {kind}" for kind, count in row.failures.items())
        table.add_row(row.perturbation, str(row.calls), *rates, kinds)
    return table


def _cells(figures: Figures, with_cut_offs: bool) -> list[Text]:
    cells = [
        Text(str(figures.passed)),
        Text(str(figures.failed), "red" if figures.failed else ""),
        Text(str(figures.calls - figures.passed - figures.failed)),
        Text("-" if figures.pass_rate is None else percent(figures.pass_rate)),
        Text(latency_text(figures.stop_ms)),
        Text(latency_text(figures.reply_ms)),
    ]
    if with_cut_offs:
        cells.append(Text("-" if figures.cut_offs.rate is None else percent(figures.cut_offs.rate)))
    return cells
