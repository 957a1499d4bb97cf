"""The gate's rule against regression."""

from dataclasses import asdict, dataclass
from importlib.metadata import version as version_of

from sqlalchemy import Connection, func, select, update

from orchestrator.analysis.cache import Kept, times_scored
from orchestrator.analysis.compare import wording
from orchestrator.analysis.compare.comparison import compare_rates, version_sides
from orchestrator.analysis.sides import Side, match_cells
from orchestrator.spec import version_named
from orchestrator.store.calls.runs import Run, read_run, run_exists
from orchestrator.store.calls.transitions import ACTIVE
from orchestrator.store.db.database import Database
from orchestrator.store.schema.tables import calls, runs

_RUNS_KEPT = 5_000
_RUNS_AT_ONCE = 20
_RELEASE = version_of("talkover")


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
            f"Not checked for regression: agent {run.agent} had no passing run for "
            f"the baseline {run.gate.baseline} when this one was submitted."
        )
        return Findings(remarks=(first,) if run.gate.baseline else ())
    if stored := _stored(connection, run.id, stamp := _stamp(connection, sides)):
        return stored
    return _kept.get(connection, [], (sides, stamp), lambda: _findings(connection, sides))


def keep_comparison(db: Database, run_id: str) -> None:
    """Stores what an ended run's comparison found, so that no process has to match its cells again."""
    with db.read() as connection:
        run = read_run(connection, run_id)
        if run.status in ACTIVE or not (sides := sides_of(connection, run)):
            return
        if _stored(connection, run_id, stamp := _stamp(connection, sides)):
            return
        found = {"stamp": stamp, "findings": asdict(against_baseline(connection, run, sides))}
    with db.write() as connection:
        connection.execute(update(runs).where(runs.c.id == run_id).values(comparison=found))


def keep_comparisons(db: Database) -> None:
    """For the newest few runs that have ended and lack one."""
    has_baseline = runs.c.baseline_id.in_(select(runs.alias().c.id)) | runs.c.gate[
        "baseline"
    ].as_string().startswith("version:")
    outdated = runs.c.comparison.is_(None) | ~runs.c.comparison["stamp"].as_string().startswith(
        f"{_RELEASE} "
    )
    lacking = select(runs.c.id).where(outdated, runs.c.status.not_in(ACTIVE), has_baseline)
    with db.read() as connection:
        run_ids = connection.scalars(lacking.order_by(runs.c.number.desc()).limit(_RUNS_AT_ONCE)).all()
    for run_id in run_ids:
        keep_comparison(db, run_id)


def _stamp(connection: Connection, sides: tuple[Side, Side]) -> str:
    """Changes whenever the findings could."""
    run_ids = [side.run_id for side in sides]
    emptied = connection.scalar(select(func.count(runs.c.words_removed_at)).where(runs.c.id.in_(run_ids)))
    ended = select(func.count(calls.c.outcome)).where(Side(sides[1].run_id).calls("recheck"))
    return f"{_RELEASE} {sides[0]} {times_scored(connection, run_ids)} {emptied} {connection.scalar(ended)}"


def _stored(connection: Connection, run_id: str, stamp: str) -> Findings | None:
    stored = connection.scalar(select(runs.c.comparison).where(runs.c.id == run_id))
    if stored is None or stored["stamp"] != stamp:
        return None
    return Findings(**{name: tuple(reasons) for name, reasons in stored["findings"].items()})


def _findings(connection: Connection, sides: tuple[Side, Side]) -> Findings:
    comparison = compare_rates(match_cells(connection, *sides), *sides)
    return Findings(
        tuple(wording.regressions(comparison)),
        tuple(wording.doubts(comparison)),
        (*wording.blind_spots(comparison), *wording.remarks(comparison)),
    )
