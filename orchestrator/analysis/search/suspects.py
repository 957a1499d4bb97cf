"""Picks a failing and a passing call of a run, and lists what sets them apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, func, select

from orchestrator.analysis.axes import of_run
from orchestrator.analysis.causes import Cause, Explanation, Range
from orchestrator.analysis.causes.factors import DIALLED
from orchestrator.analysis.causes.model import Factors
from orchestrator.analysis.search.elimination import MAX_SUSPECTS, members
from orchestrator.analysis.summary.overview import read_explanation
from orchestrator.errors import InputError
from orchestrator.phrasing import counted
from orchestrator.plan.mixes import CLEAN_PATH, Point, matrix_at, point_of
from orchestrator.plan.probes import Planner
from orchestrator.problems import refusal
from orchestrator.spec import CallSpec, Scalar
from orchestrator.store.calls.specs import read_specs
from orchestrator.store.schema.tables import CallKind, calls, runs
from presets.model import WITHOUT_ECHO, label_of
from scenarios.verdict import Outcome

_CELLS_READ, _BACKGROUND_SHARE = 1000, 1 / 3
# These mean nothing without the field that leads them, so they come and go with it.
_LEADS = {"echo_delay_ms": "echo_loss_db", "noise": "snr_db", "loss_burst_ms": "loss_pct"}
_FAMILIES = _LEADS | dict.fromkeys(WITHOUT_ECHO, "echo_loss_db")
_Values = dict[str, Scalar | None]


class Suspect(BaseModel):
    failing: _Values
    """The factors that name it, as the failing call has them."""
    along: _Values
    """Those that come with it and cannot be set apart."""
    passing: _Values
    changes: Point
    """What turns it from the failing call's to the passing call's."""


class Lineup(BaseModel):
    """All that `isolate` sets out from."""

    run_id: str
    failure_kind: str
    failing_call: str
    passing_call: str | None
    """None if no like call passed, so that a clean path stands in for one."""
    point: Point
    suspects: list[Suspect]
    not_set: list[str]
    """Suspects that no call can be given, such as its hour."""
    not_tried: list[str]
    """Differences that were left as in the failing call, as there were too many."""
    other_causes: int

    def point_of(self, mix: int) -> Point:
        point = dict(self.point)
        for number in members(~mix & (1 << len(self.suspects)) - 1):
            point |= self.suspects[number].changes
        return point


@dataclass(frozen=True)
class Lead:
    """A cause that `explain` names, or a kind of failure for which it names none."""

    failure_kind: str
    call_kind: str
    cause: Cause | None


@dataclass(frozen=True)
class _Cell:
    call_id: str
    failures: int
    passes: int
    point: Point
    factors: _Values

    @property
    def share(self) -> float:
        return self.failures / (self.failures + self.passes)


def leads_of(explanation: Explanation) -> list[Lead]:
    """In the order in which `explain` lists them."""
    named = [Lead(cause.failure_kind, cause.call_kind, cause) for cause in explanation.causes]
    unexplained = (kind for kind in explanation.kinds if kind.finding != "explained")
    return named + [Lead(kind.failure_kind, kind.call_kind, None) for kind in unexplained]


def stored_matrix(connection: Connection, run_id: str) -> dict[str, Any]:
    """Raises InputError unless the run's calls can be planned again."""
    run = connection.execute(
        select(*runs.c["matrix", "seed", "words_removed_at"]).where(runs.c.id == run_id)
    ).one()
    if run.words_removed_at:
        raise refusal("run", "retention has removed what its callers said", "run its matrix again")
    if "agent" not in run.matrix:
        raise refusal("run", "it was not dialled from a matrix", "name one that `talkover run` made")
    return {key: value for key, value in run.matrix.items() if key not in ("gate", "webhook")} | {
        "seed": run.seed
    }


def line_up(connection: Connection, run_id: str, number: int, planner: Planner) -> Lineup:
    """For the run's lead of this number, from 1. Raises InputError."""
    leads = leads_of(read_explanation(connection, run_id))
    if not leads:
        raise refusal("run", f"no call of run {run_id} failed", "name a run that has a failure")
    if not 1 <= number <= len(leads):
        raise refusal("--cause", f"the run has {counted(len(leads), 'cause')}", f"give 1 to {len(leads)}")
    lead = leads[number - 1]
    if lead.call_kind != CallKind.AUDIO:
        cause = f"these are failures of {lead.call_kind} calls, and only audio calls are mixed"
        raise refusal("run", cause, "name another run, or another --cause")
    matrix = stored_matrix(connection, run_id)
    failing, passing = _cells(connection, run_id, lead, matrix, planner(matrix).plan.axes)
    accounts = [lead.cause.factors, *(each.factors for each in lead.cause.alternatives)] if lead.cause else []
    named = {name for account in accounts for name in account}
    failed = next((cell for cell in failing if _meets_all(cell, accounts[:1])), failing[0])
    # With enough repeats every cell fails now and then.
    passing = [cell for cell in passing if cell.share <= failed.share * _BACKGROUND_SHARE]
    like = [
        cell for cell in passing if "scenario" in named or cell.point["scenario"] == failed.point["scenario"]
    ]
    # Where `explain` has no suspects, every difference is one.
    terms: list[Factors] = [{name: values} for account in accounts for name, values in account.items()]
    terms = terms or [{name: [failed.factors[name]]} for name in failed.point]
    passed = _contrast(failed, like, accounts[:1], terms)
    suspects = _differences(failed, passed)
    suspects.sort(key=lambda suspect: named.isdisjoint(suspect.changes))
    lineup = Lineup(
        run_id=run_id,
        failure_kind=lead.failure_kind,
        failing_call=failed.call_id,
        passing_call=passed.call_id or None,
        point=failed.point,
        suspects=suspects[:MAX_SUSPECTS],
        not_set=[name for name in DIALLED if name in named]
        + sorted(n for n in named if n.startswith("augment.")),
        not_tried=[name for suspect in suspects[MAX_SUSPECTS:] for name in suspect.failing],
        other_causes=len(leads) - 1,
    )
    return _with_clashes_tied(lineup, matrix, planner)


def _cells(
    connection: Connection,
    run_id: str,
    lead: Lead,
    matrix: Mapping[str, Any],
    axes: Mapping[str, tuple[str, ...]],
) -> tuple[list[_Cell], list[_Cell]]:
    """Those that failed in this way, the most often first, and those that passed, the least often first."""
    is_failure, is_pass = calls.c.failure_kind == lead.failure_kind, calls.c.outcome == Outcome.PASS
    failures, passes = func.count().filter(is_failure), func.count().filter(is_pass)
    parts = calls.c["route_part", "settings_part", "persona_part", "script_part", "conditions_part"]
    of_audio = of_run(run_id), calls.c.kind == CallKind.AUDIO
    failing = select(func.min(calls.c.id).filter(is_failure), failures, passes).having(failures > 0)
    failing = failing.order_by(((failures + 1.0) / (failures + passes + 2)).desc())
    passing = select(func.min(calls.c.id).filter(is_pass), failures, passes).having(passes > 0)
    passing = passing.order_by(failures * 1.0 / (failures + passes))

    def read(query: Any) -> list[_Cell]:
        query = query.where(*of_audio).group_by(*parts).order_by(func.min(calls.c.position))
        counts = {call_id: rest for call_id, *rest in connection.execute(query.limit(_CELLS_READ))}
        specs, cells = read_specs(connection, list(counts)), []
        for call_id, (failed, passed) in counts.items():
            spec = specs[call_id]
            assert isinstance(spec, CallSpec)
            try:
                cells.append(_Cell(call_id, failed, passed, point_of(spec, matrix, axes), _factors(spec)))
            except ValueError:
                cause = f"its matrix no longer gives call {call_id}"
                raise refusal("run", cause, "run the matrix again") from None
        return cells

    return read(failing), read(passing)


def _factors(spec: CallSpec) -> _Values:
    """As the call's columns have them."""
    noise, room = "+".join(map(label_of, spec.conditions.noise)) or "none", label_of(spec.conditions.room)
    wire = {"protocol": spec.route.protocol, "wire_codec": spec.route.wire_codec}
    return spec.factors() | wire | {"noise": noise, "room": room}


def _meets_all(cell: _Cell, accounts: Sequence[Factors]) -> bool:
    """A factor that a plan does not set, such as the hour, is taken as met."""

    def meets(value: Any, wanted: list[Scalar | None] | Range) -> bool:
        if isinstance(wanted, list):
            return value in wanted
        if not isinstance(value, int | float):
            return value is None and wanted.or_null
        return (wanted.min is None or value >= float(wanted.min)) and (
            wanted.max is None or value <= float(wanted.max)
        )

    return all(meets(cell.factors[n], v) for each in accounts for n, v in each.items() if n in cell.factors)


def _contrast(
    failed: _Cell, passing: Sequence[_Cell], cause: Sequence[Factors], terms: Sequence[Factors]
) -> _Cell:
    """The passing call that has least of what is suspected, and without the rest if another call was so."""
    if not passing:
        return _Cell("", 0, 0, failed.point | CLEAN_PATH, failed.factors | CLEAN_PATH | {"noise": "none"})

    def rank(cell: _Cell) -> tuple[int, ...]:
        # A flaky fault lets calls pass by luck, so a mild path is the safer contrast.
        mildness = sum(cell.point[name] == value for name, value in CLEAN_PATH.items())
        unmet = sum(not _meets_all(cell, [term]) for term in terms)
        alike = sum(cell.point[name] == value for name, value in failed.point.items())
        return (
            (not _meets_all(cell, cause), unmet, mildness, cell.passes, alike)
            if cause
            else (mildness, unmet, cell.passes)
        )

    best, *others = sorted(passing, key=rank, reverse=True)
    for term in terms:
        (name,) = term
        other = next((cell for cell in others if not _meets_all(cell, [term])), None)
        if other and name in best.point and _meets_all(best, [term]):
            family = [n for n in best.point if _FAMILIES.get(n, n) == _FAMILIES.get(name, name)]
            point, factors = ({n: values[n] for n in family} for values in (other.point, other.factors))
            best = replace(best, point=best.point | point, factors=best.factors | factors)
    return best


def _differences(failed: _Cell, passed: _Cell) -> list[Suspect]:
    groups: dict[str, list[str]] = {}
    for name, value in failed.point.items():
        if value != passed.point[name]:
            lead = _LEADS.get(name, name)
            is_absent = lead != name and CLEAN_PATH[lead] in (failed.point[lead], passed.point[lead])
            groups.setdefault(lead if is_absent else name, []).append(name)
    suspects = []
    for lead, names in groups.items():
        along = [name for name in names if name != lead and failed.point[name] != CLEAN_PATH[name]]
        of_route = ("agent_version", "protocol", "wire_codec") if lead == "route" else ()
        along += [name for name in of_route if failed.factors[name] != passed.factors[name]]
        suspect = Suspect(
            failing={lead: failed.factors[lead]},
            along={name: failed.factors[name] for name in along},
            passing={lead: passed.factors[lead]},
            changes={name: passed.point[name] for name in names},
        )
        suspects.append(suspect)
    return suspects


def _with_clashes_tied(lineup: Lineup, matrix: Mapping[str, Any], planner: Planner) -> Lineup:
    """Suspects that cannot be had apart, such as a short echo and a slow codec, become one."""
    everything = (1 << len(lineup.suspects)) - 1

    def clashes(mix: int) -> bool:
        try:
            planner(matrix_at(matrix, lineup.point_of(mix)))
        except InputError:
            return True
        return False

    tied = [each for n, each in enumerate(lineup.suspects) if clashes(1 << n) or clashes(everything ^ 1 << n)]
    if not tied:
        return lineup
    joined = {
        field: {k: v for each in tied for k, v in getattr(each, field).items()}
        for field in Suspect.model_fields
    }
    apart = [each for each in lineup.suspects if each not in tied]
    return lineup.model_copy(update={"suspects": [*apart, Suspect(**joined)]})
