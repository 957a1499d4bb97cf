"""Prints causes, trade-offs and the stability of cells."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from api.cli.wording import heading, indent, latency_text, plain
from orchestrator.analysis.axes import value_text
from orchestrator.analysis.causes import Cause, Explanation
from orchestrator.analysis.estimates import Rate
from orchestrator.analysis.findings import Findings
from orchestrator.analysis.stability import Cell, Stability
from orchestrator.analysis.tradeoffs import Curve, Tradeoff
from orchestrator.words import counted, percent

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
    print_tradeoffs(console, findings.tradeoffs)
    _print_stability(console, findings.stability)


def print_causes(console: Console, explanation: Explanation) -> None:
    if not explanation.kinds:
        return
    heading(console, "Causes")
    for cause in explanation.causes:
        _print_cause(console, cause)
    for kind in explanation.kinds:
        if kind.finding != "explained":
            indent(console, kind.sentence)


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
            console.print(Padding(_table(tradeoff), (0, 0, 0, 2), expand=False))
        indent(console, _advice(tradeoff.overall))
        for persona, curve in tradeoff.by_persona.items():
            if curve.recommended is not None and curve.recommended != tradeoff.overall.recommended:
                indent(console, f"For {persona} alone, use {value_text(curve.recommended)}.")


def _advice(curve: Curve) -> str:
    choice = "No recommendation." if curve.recommended is None else f"Use {value_text(curve.recommended)}."
    return f"{choice} {curve.reason}"


def _table(tradeoff: Tradeoff) -> Table:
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
    if not stability.cells:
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
