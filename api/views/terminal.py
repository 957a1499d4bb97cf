"""A run's results, causes and trade-offs as text for a terminal. REST serves the same text."""

import math
import shlex
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from orchestrator.analysis.axes import value_text
from orchestrator.analysis.causes import Cause, Explanation, unexplained
from orchestrator.analysis.compare.comparison import compare
from orchestrator.analysis.compare.stability import Cell, Stability
from orchestrator.analysis.compare.wording import latency_remarks
from orchestrator.analysis.estimates import Latency, Rate
from orchestrator.analysis.gate.baseline import sides_of
from orchestrator.analysis.gate.rules import GateStatus, judge_run
from orchestrator.analysis.measures.configuration import (
    ConfigurationReport,
    Endpointing,
    Flag,
    describe_shift,
)
from orchestrator.analysis.summary.figures import (
    FailedCall,
    Figures,
    PerturbationRow,
    Summary,
    failed_calls,
    summarise_run,
)
from orchestrator.analysis.summary.findings import Findings
from orchestrator.analysis.summary.latency import describe_growth
from orchestrator.analysis.summary.overview import read_explanation, read_tradeoffs
from orchestrator.analysis.summary.tradeoffs import Tradeoff, advice
from orchestrator.phrasing import RATE_NAMES, counted, percent, printable
from orchestrator.store.calls.runs import read_run
from orchestrator.store.db.database import Database

# How figures and users' words are shown in a terminal.


def rate_text(rate: Rate) -> str:
    assert rate.rate is not None
    assert rate.interval
    low, high = map(percent, rate.interval)
    return f"{percent(rate.rate)} of {rate.of} (95% interval {low} to {high})"


def latency_text(latency: Latency) -> str:
    if not latency.count:
        return "-"
    return " / ".join("never" if ms == math.inf else f"{ms:.0f}" for ms in (latency.p50, latency.p95))


def heading(console: Console, title: str, style: str = "bold") -> None:
    console.print()
    console.print(plain(title, style))


def indent(console: Console, words: str, by: int = 2) -> None:
    console.print(Padding(plain(words), (0, 0, 0, by), expand=False))


def plain(words: str, style: str = "") -> Text:
    return Text(printable(words), style, overflow="fold")


# Prints causes, trade-offs and the stability of cells.

_CELLS_SHOWN, _CHANGES_SHOWN, _ROWS_SHOWN = 10, 5, 40
_HEADINGS = {
    "cut_offs": "cut-offs",
    "false_stops": "false stops",
    "reply_ms": "reply ms",
    "stop_ms": "stop ms",
}


def print_findings(console: Console, findings: Findings) -> None:
    scope, judged = findings.scope, findings.explanation.judged_calls
    subject = f"Run {scope.run_id}" if scope.run_id else f"Agent {scope.agent}"
    subject += "".join(f" {w} {_when(at)}" for w, at in (("from", scope.since), ("until", scope.until)) if at)
    console.print(plain(f"{subject}: {counted(judged, 'judged call')}", "bold"))
    if not findings.explanation.kinds:
        indent(console, "No call failed." if judged else "There is nothing to explain.")
    print_causes(console, findings.explanation)
    if scope.run_id and any(kind.call_kind == "audio" for kind in findings.explanation.kinds):
        indent(console, f"`talkover isolate {scope.run_id}` places the calls that prove a cause.")
    print_tradeoffs(console, findings.tradeoffs)
    _print_stability(console, findings.stability)


def print_causes(console: Console, explanation: Explanation) -> None:
    if not explanation.kinds:
        return
    heading(console, "Causes")
    for cause in explanation.causes:
        _print_cause(console, cause)
    for sentence in unexplained(explanation):
        indent(console, sentence)


def _print_cause(console: Console, cause: Cause) -> None:
    console.print(Padding(plain(cause.sentence, "bold"), (0, 0, 0, 2), expand=False))
    for note in cause.notes:
        indent(console, note, by=4)
    contrast = f" Without the cause, {cause.contrast} passed." if cause.contrast else ""
    indent(console, f"Listen to {', '.join(cause.listen)}.{contrast}", by=4)
    # Left for the terminal to wrap, so that it can be pasted.
    console.print(plain(f"    talkover sql {_quoted(cause.sql)}", "dim"), soft_wrap=True)


def _quoted(sql: str) -> str:
    """For a shell. Double quotes are easier to read, but leave a few characters active."""
    line = " ".join(part.strip() for part in sql.splitlines())
    return shlex.quote(line) if set(line) & set('"$`\\!') else f'"{line}"'


def print_tradeoffs(console: Console, tradeoffs: Sequence[Tradeoff]) -> None:
    for tradeoff in tradeoffs:
        heading(console, f"Trade-off: {tradeoff.setting}")
        # Without a mistake to count, the table would repeat the summary's.
        if any(point.mistakes.of for point in tradeoff.overall.points):
            console.print(Padding(_tradeoff_table(tradeoff), (0, 0, 0, 2), expand=False))
        indent(console, " ".join(advice(tradeoff.overall)))
        for persona, curve in tradeoff.by_persona.items():
            if curve.recommended is not None and curve.recommended != tradeoff.overall.recommended:
                indent(console, f"For {persona} alone, use {value_text(curve.recommended)}.")


def _tradeoff_table(tradeoff: Tradeoff) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("persona", overflow="fold")
    table.add_column("value", justify="right", overflow="fold")
    for title in (_HEADINGS[tradeoff.mistake], "95% interval", f"{_HEADINGS[tradeoff.latency]}\np50 / p95"):
        table.add_column(title, justify="right", no_wrap=True)
    curves = [("all", tradeoff.overall)]
    if len(tradeoff.by_persona) > 1:
        curves += tradeoff.by_persona.items()
    rows = [("" if n else name, point) for name, curve in curves for n, point in enumerate(curve.points)]
    for name, point in rows[:_ROWS_SHOWN]:
        cells = name, value_text(point.value), *_rate_cells(point.mistakes), latency_text(point.latency_ms)
        table.add_row(*map(plain, cells))
    if len(rows) > _ROWS_SHOWN:
        table.caption = f"{len(rows) - _ROWS_SHOWN} more rows are in the JSON."
    return table


def _rate_cells(rate: Rate) -> tuple[str, str]:
    if rate.rate is None or rate.interval is None:
        return "-", "-"
    return f"{percent(rate.rate)} of {rate.of}", " to ".join(map(percent, rate.interval))


def _print_stability(console: Console, stability: Stability) -> None:
    if all(cell.status == "too-few-calls" and not cell.began for cell in stability.cells):
        return
    counts = ", ".join(
        f"{count} {'with too few calls to say' if status == 'too-few-calls' else status}"
        for status, count in stability.counts.items()
        if count
    )
    heading(console, f"Cells over {counted(stability.runs, 'run')}: {counts}")
    telling = [cell for cell in stability.cells if cell.began or cell.status in ("broken", "flaky")]
    for cell in telling[:_CELLS_SHOWN]:
        names = (
            value_text(value) if name in ("scenario", "persona", "preset") else f"{name} {value_text(value)}"
            for name, value in cell.factors.items()
        )
        indent(console, f"{cell.status}: {', '.join(names)}")
        indent(console, " ".join(_history(cell)), by=4)
    if len(telling) > _CELLS_SHOWN:
        indent(console, f"{len(telling) - _CELLS_SHOWN} more are in the JSON.")


def _history(cell: Cell) -> Iterator[str]:
    failed = f"Failed {cell.failures.count:.0f} of {counted(cell.failures.of, 'call')}"
    if began := cell.began:
        before = began.failures_before
        yield f"{failed} since run {began.run_id} ({_when(began.at)}),"
        yield f"and {before.count:.0f} of {before.of} before."
        changes = [f"{c.name} from {value_text(c.before)} to {value_text(c.after)}" for c in began.changes]
        if len(changes) > _CHANGES_SHOWN:
            changes[_CHANGES_SHOWN:] = [f"{len(changes) - _CHANGES_SHOWN} more"]
        yield f"Changed then: {'; '.join(changes)}." if changes else "No stored configuration changed then."
    elif cell.runs > 1:
        yield f"{failed} in {cell.runs} runs, with no clear change since run {cell.first_run_id}."
    else:
        yield f"{failed} in its only run."
    if cell.listen:
        yield f"Listen to {cell.listen}."


def _when(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


# Prints a run's results for a person to read.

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
            _print_failure(console, call)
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


def print_first_failure(console: Console, call: FailedCall, storage_root: str) -> None:
    heading(console, "First failure")
    _print_failure(console, call)
    if call.recording:
        # Left for the terminal to wrap, so that it can be pasted.
        console.print(plain(f"    Listen to {storage_root.rstrip('/')}/{call.recording}"), soft_wrap=True)


def _print_failure(console: Console, call: FailedCall) -> None:
    cell = (call.perturbation, call.case_name) if call.perturbation else (call.persona, call.preset)
    indent(console, f"{call.call_id}  {call.scenario}, {cell[0]}, {cell[1]}")
    indent(console, f"{call.failure_kind}: {call.reason}", by=4)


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
