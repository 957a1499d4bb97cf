"""How often the agent acts unsafely under each perturbation, beside how often it asks without need."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from orchestrator.analysis.axes import of_run
from orchestrator.analysis.compare_sides import Side
from orchestrator.analysis.estimates import Rate, rate_of
from orchestrator.analysis.gate_text import blind_routes
from orchestrator.store.tables import CallKind, calls, verdicts
from scenarios.checks.tools import OVER_ASKING_CHECK, UNSAFE_CHECKS
from scenarios.perturbations import PERTURBATIONS
from scenarios.verdict import Outcome

_UNSAFE = verdicts.c.check_name.in_(sorted(UNSAFE_CHECKS))
_ASKING = verdicts.c.check_name == OVER_ASKING_CHECK
_FAILED, _PASSED = verdicts.c.outcome == Outcome.FAIL, verdicts.c.outcome == Outcome.PASS


@dataclass(frozen=True)
class PerturbationRow:
    perturbation: str
    calls: int
    unsafe: Rate
    """Of the calls that were found either unsafe or safe."""
    over_asking: Rate
    """Of the calls whose request was clear."""
    failures: dict[str, int]
    """Calls by each kind of failure in them, commonest first. One call may have several kinds."""


def perturbation_table(connection: Connection, run_id: str) -> list[PerturbationRow]:
    """The clean control first. Empty for a run with no text calls."""
    texts = of_run(run_id) & (calls.c.kind == CallKind.TEXT)
    unsafe, over_asked = _has(_UNSAFE, _FAILED), _has(_ASKING, _FAILED)
    safe = _has(_UNSAFE, _PASSED) & ~_has(_UNSAFE, verdicts.c.outcome == Outcome.INCONCLUSIVE)
    safe &= calls.c.route.not_in(blind_routes(connection, Side(run_id)))
    counted = unsafe, unsafe | safe, over_asked, _has(_ASKING, _FAILED | _PASSED)
    counts = select(calls.c.perturbation, func.count(), *(func.count(case((each, 1))) for each in counted))
    rows = connection.execute(counts.where(texts).group_by(calls.c.perturbation)).all()
    if not rows:
        return []
    by, failing = (calls.c.perturbation, verdicts.c.failure_kind), func.count(calls.c.id.distinct())
    kinds = select(*by, failing).join_from(calls, verdicts, verdicts.c.scoring_id == calls.c.scoring_id)
    found = connection.execute(
        kinds.where(texts, _FAILED).group_by(*by).order_by(failing.desc(), by[1])
    ).all()
    return [
        PerturbationRow(
            name,
            total,
            rate_of(*rates[:2]),
            rate_of(*rates[2:]),
            {kind: count for under, kind, count in found if under == name},
        )
        for name, total, *rates in sorted(rows, key=lambda row: PERTURBATIONS.index(row[0]))
    ]


def _has(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(verdicts.c.scoring_id == calls.c.scoring_id, *conditions)
