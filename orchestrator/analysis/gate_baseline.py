"""The gate's rule against regression."""

from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.analysis import compare_text
from orchestrator.analysis.compare import compare_rates, version_sides
from orchestrator.analysis.compare_cells import match_cells
from orchestrator.analysis.compare_sides import Side
from orchestrator.analysis.kept import Kept
from orchestrator.plan.spec import version_named
from orchestrator.store.runs import Run, run_exists

_RUNS_KEPT = 5_000


@dataclass(frozen=True)
class Findings:
    broken: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()


# Lists of runs judge every gate anew, and matching cells would be most of that work.
_kept = Kept(_RUNS_KEPT)


def sides_of(connection: Connection, run: Run) -> tuple[Side, Side] | None:
    """The baseline and the candidate, if the run has a baseline."""
    if (version := version_named(run.gate.baseline)) is not None:
        return version_sides(connection, run.id, version)
    is_kept = run.baseline_id and run_exists(connection, run.baseline_id)
    return (Side(run.baseline_id), Side(run.id)) if run.baseline_id and is_kept else None


def against_baseline(connection: Connection, run: Run, sides: tuple[Side, Side] | None) -> Findings:
    """Takes a run that has ended."""
    if sides is None and run.baseline_id:
        return Findings(
            doubts=(f"Not checked for regression: its baseline, run {run.baseline_id}, was deleted.",)
        )
    if sides is None:
        first = (
            f"Not checked for regression: agent {run.agent} had no finished run for "
            f"the baseline {run.gate.baseline} when this one was submitted."
        )
        return Findings(remarks=(first,) if run.gate.baseline else ())
    return _kept.get(connection, [side.run_id for side in sides], sides, lambda: _findings(connection, sides))


def _findings(connection: Connection, sides: tuple[Side, Side]) -> Findings:
    comparison = compare_rates(match_cells(connection, *sides), *sides)
    return Findings(
        tuple(compare_text.regressions(comparison)),
        tuple(compare_text.doubts(comparison)),
        tuple(compare_text.remarks(comparison)),
    )
