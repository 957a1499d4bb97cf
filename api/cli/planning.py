"""`talkover plan`: what a matrix asks for, with nothing dialled."""

from __future__ import annotations

import json
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.output import file_option, printable, require_writable, writing
from orchestrator.words import counted

if TYPE_CHECKING:
    from orchestrator.plan.sampling import Coverage
    from orchestrator.plan.spec import Plan, Spec

_CALLS_SHOWN = 10
_VALUES_SHOWN = 12


def plan(
    file: Annotated[Path, typer.Argument(help="The matrix file.")],
    json_file: Annotated[Path | None, file_option("--json", "Write the plan as JSON")] = None,
) -> None:
    """Show the calls that a matrix asks for and how long they take. Nothing is dialled."""
    from orchestrator.plan.load import load_cells

    cells = load_cells(file)
    planned = cells.plan
    first = list(islice(planned.calls(), planned.control_count, planned.control_count + _CALLS_SHOWN))
    if json_file:
        require_writable(json_file, "--json", but_not=file)
        with writing(json_file, "--json") as stream:
            stream.write(json.dumps(_as_json(planned, first, cells.coverage), indent=2).encode() + b"\n")
    _show(planned, first, cells.coverage)


def _as_json(plan: Plan, first: list[Spec], coverage: Coverage | None) -> dict[str, object]:
    return {
        "name": plan.name,
        "agent": plan.agent_name,
        "seed": plan.seed,
        "axes": plan.axes,
        "sample": asdict(coverage) if coverage else None,
        "call_count": plan.call_count,
        "control_count": plan.control_count,
        "max_concurrent_calls": plan.max_concurrent_calls,
        "max_calls_per_s": plan.max_calls_per_s,
        "estimated_call_s": plan.estimated_call_s,
        "estimated_wall_s": plan.estimated_wall_s,
        "secrets": sorted(plan.secret_names),
        "first_calls": [{**_cell(plan, call), "repeat": call.repeat, "seed": call.seed} for call in first],
    }


def _show(plan: Plan, first: list[Spec], coverage: Coverage | None) -> None:
    from orchestrator.plan.axes import label
    from orchestrator.plan.placeholders import SECRET_PREFIX

    calls = counted(plan.call_count, "call")
    _echo(
        f"{plan.name}: {calls} and {plan.control_count} control calls to {plan.agent_name}, seed {plan.seed}"
    )
    if plan.text_count:
        _echo(f"Text calls among them: {plan.text_count:,}")
    typer.echo("\nAxes")
    _table([[name, _listed(values)] for name, values in plan.axes.items()])
    typer.echo("\nFirst calls, after the control calls")
    varied = [name for name, values in plan.axes.items() if len(values) > 1 or name == "scenario"]
    cells = [_cell(plan, call) for call in first]
    varied += ["transcript"] if all("transcript" in cell for cell in cells) else []
    _table([varied, *([label(cell[name]) for name in varied] for cell in cells)])
    _echo("")
    if coverage and coverage.pairs:
        _echo(
            f"Sample: {counted(coverage.cells, 'cell')} cover{'s' * (coverage.cells == 1)} "
            f"{coverage.pairs_covered:,} of {coverage.pairs:,} pairs of values; "
            f"with this seed, sample: {coverage.cells_for_all_pairs} covers all"
        )
    if plan.secret_names:
        _echo(f"Secrets needed: {', '.join(SECRET_PREFIX + name for name in sorted(plan.secret_names))}")
    _echo(
        f"Estimate: {_duration(plan.estimated_call_s)} of calls, "
        f"about {_duration(plan.estimated_wall_s)} at {plan.max_concurrent_calls} at once"
    )


def _cell(plan: Plan, call: Spec) -> dict[str, object]:
    """The call's value on each axis, with ranges drawn."""
    from orchestrator.plan.spec import TextSpec

    factors = call.factors()
    cell = {name: factors.get(name) for name in plan.axes}
    return cell | {"transcript": call.script.opening} if isinstance(call, TextSpec) else cell


def _listed(values: tuple[str, ...]) -> str:
    more = len(values) - _VALUES_SHOWN
    return ", ".join(values[:_VALUES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _table(rows: list[list[str]]) -> None:
    rows = [[*map(printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        _echo("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def _echo(text: str) -> None:
    typer.echo(printable(text))
