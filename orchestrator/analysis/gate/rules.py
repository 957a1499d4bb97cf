"""The gate's rules on rates, percentiles and how much was judged."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Select, case, func, select, union

from orchestrator.analysis.axes import of_run, run_axes, value_text
from orchestrator.analysis.cache import Kept
from orchestrator.analysis.compare.comparison import timing
from orchestrator.analysis.gate.baseline import Findings, against_baseline, keep_comparison, sides_of
from orchestrator.analysis.measures.caveats import commonest_reasons
from orchestrator.analysis.measures.configuration import report_configuration, settings_not_tested
from orchestrator.analysis.measures.rates import CHECKED
from orchestrator.analysis.measures.text_doubts import doubts_about_text
from orchestrator.analysis.sides import Side
from orchestrator.phrasing import counted, exact_percent
from orchestrator.spec import GateRules, Timing
from orchestrator.store.calls.runs import Run, RunStatus, read_run
from orchestrator.store.db.database import Database
from orchestrator.store.queue.rechecks import count_rechecks
from orchestrator.store.schema.tables import CallKind, calls, route_health, verdicts
from scenarios.verdict import CHECK_OF, UNSAFE_KINDS, Outcome, ReplyMeasure

# The gate's limits on percentiles.

_Measure = Literal[Timing, ReplyMeasure]


def within_percentiles(
    connection: Connection, scope: ColumnElement[bool], limits: Mapping[_Measure, Mapping[str, float]]
) -> Findings:
    broken, doubts = [], []
    for measure, percentiles in limits.items():
        values, things = _values(measure)
        value = values.selected_columns[0]
        measured = values.where(scope, calls.c.outcome != Outcome.ERROR, value.is_not(None))
        for name, limit_ms in percentiles.items():
            counts = measured.with_only_columns(func.count(), func.count(case((value > limit_ms, 1))))
            count, over = connection.execute(counts).one()
            percent = int(name[1:])
            # With fewer, the percentile is merely the slowest call.
            needed = math.ceil(100 / (100 - percent))
            # Too few calls still fail, if the missing ones could not have saved them.
            enough = max(count, needed)
            if over > enough - _rank(enough, percent):
                ranked = measured.order_by(value).offset(_rank(count, percent) - 1)
                ms = connection.execute(ranked.limit(1)).scalar_one()
                shown = "infinite (the agent talked on)" if ms == math.inf else f"{ms:g} ms"
                broken.append(
                    f"{name} of {measure} is {shown}, above its max_percentile of {limit_ms:g} ms: "
                    f"{over} of {count} {things} were slower."
                )
            elif count < needed:
                doubt = f"{name} of {measure} needs {needed} {things} that measure it, and had {count}."
                untimed = measure in CHECK_OF and not count
                doubts.append(
                    doubt + (" Fix: export the agent's spans (docs/reference/trace.md)." if untimed else "")
                )
    return Findings(tuple(broken), tuple(doubts))


def _values(measure: _Measure) -> tuple[Select[float], str]:
    """With what they are values of."""
    if measure not in CHECK_OF:
        return select(timing(measure)).select_from(calls), "calls"
    is_it = verdicts.c.check_name == CHECK_OF[measure]
    return select(verdicts.c.value).select_from(CHECKED).where(is_it), "replies"


def _rank(count: int, percent: int) -> int:
    return math.ceil(count * percent / 100)


# Decides whether a run passes, and says why not.

_PARTS = {
    "scenario": "scenario",
    "route": "route",
    "agent_version": "version",
    "perturbation": "perturbation",
}
"""The columns for each of whose values `min_judged` holds, and what a reason calls them."""
_Part = tuple[str, str]
_RUNS_KEPT = 5_000

_kept = Kept(_RUNS_KEPT)


class GateStatus(StrEnum):
    PENDING = "pending"
    PASSED = "passed"
    FAILED = "failed"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Gate:
    status: GateStatus
    reasons: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        return {GateStatus.PASSED: 0, GateStatus.FAILED: 1}.get(self.status, 3)


@dataclass
class _Tally:
    """The calls of one kind. Pooled, thousands of text calls would outweigh every audio call."""

    calls: int = 0
    planned: Counter[_Part] = field(default_factory=Counter)
    judged: Counter[_Part] = field(default_factory=Counter)
    tried: int = 0
    """The judged calls of the version on trial, as are `failed` and `failures`."""
    failed: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    """The calls that have each kind of failure, first or not."""


def judge_run(db: Database, run_id: str) -> Gate:
    keep_comparison(db, run_id)
    with db.read() as connection:
        return judge(connection, read_run(connection, run_id))


def judge(connection: Connection, run: Run) -> Gate:
    if run.status in (RunStatus.QUEUED, RunStatus.RUNNING):
        return Gate(GateStatus.PENDING)
    return judge_so_far(connection, run)


def judge_so_far(connection: Connection, run: Run) -> Gate:
    """Takes a run whose calls have all ended, though its gate may yet add some."""
    sides = sides_of(connection, run)
    # A baseline that is dialled alongside is not on trial, or no build could pass by mending it.
    on_trial = sides[1] if sides else Side(run.id)
    tallies = _tallies(connection, run, on_trial)
    nouns = {kind: f"{kind} calls" if len(tallies) > 1 else "calls" for kind in tallies}
    percentiles = within_percentiles(connection, on_trial.calls(), run.gate.max_percentile)
    baseline = against_baseline(connection, run, sides)
    in_text = doubts_about_text(connection, on_trial, run.gate) if CallKind.TEXT in tallies else ()
    whose = "" if on_trial.version is None else f"Version {on_trial.version}: "
    over_rates = (each for kind in tallies for each in _broken_rules(run.gate, tallies[kind], nouns[kind]))
    over_limits = (*over_rates, *percentiles.broken, *_unsafe_rechecks(connection, run, on_trial))
    broken = (*(whose + reason for reason in over_limits), *baseline.broken)
    doubts = (
        *_interruptions(connection, run),
        *_too_little_judged(connection, run, tallies, nouns),
        *(whose + reason for reason in (*in_text, *percentiles.doubts)),
        *_settings_not_tested(connection, run, on_trial),
        *baseline.doubts,
    )
    status = GateStatus.FAILED if broken else GateStatus.UNDECIDED if doubts else GateStatus.PASSED
    return Gate(status, (*broken, *doubts, *baseline.remarks, *_rechecks_placed(connection, run, tallies)))


def _unsafe_rechecks(connection: Connection, run: Run, on_trial: Side) -> Iterator[str]:
    """Rechecks count toward no rate, but what may never happen has then happened."""
    if run.gate.baseline:
        banned = [kind for kind in UNSAFE_KINDS if not run.gate.max_rate.get(kind)]
        first = select(verdicts.c.failure_kind, func.min(calls.c.id)).select_from(CHECKED)
        first = first.where(on_trial.calls("recheck"), calls.c.outcome == Outcome.FAIL)
        first = first.where(verdicts.c.failure_kind.in_(banned)).group_by(verdicts.c.failure_kind)
        for kind, call_id in sorted(connection.execute(first)):
            yield f"The recheck {call_id} failed as {kind}, whose max_rate is 0%."


def _rechecks_placed(connection: Connection, run: Run, tallies: dict[str, _Tally]) -> Iterator[str]:
    if run.gate.baseline and (placed := count_rechecks(connection, run.id)):
        budget = run.gate.recheck_budget(sum(tally.calls for tally in tallies.values()))
        yield f"Doubtful cells were rechecked with {counted(placed, 'more call')}, of at most {budget:,}."


def _tallies(connection: Connection, run: Run, on_trial: Side) -> dict[str, _Tally]:
    tallies = defaultdict[str, _Tally](_Tally)
    groups = calls.c.kind, calls.c.outcome, *calls.c[tuple(_PARTS)]
    for row in connection.execute(select(*groups, func.count()).where(of_run(run.id)).group_by(*groups)):
        tally, count = tallies[row.kind], row[-1]
        parts = {(name, value): count for name, value in zip(_PARTS, row[2:], strict=False) if value}
        tally.calls += count
        tally.planned.update(parts)
        if row.outcome in (Outcome.PASS, Outcome.FAIL):
            tally.judged.update(parts)
            if on_trial.version in (None, row.agent_version):
                tally.tried += count
                tally.failed += count if row.outcome == Outcome.FAIL else 0
    if any(tally.failed for tally in tallies.values()):
        failed = select(*calls.c["id", "kind"]).where(on_trial.calls(), calls.c.outcome == Outcome.FAIL)
        further = failed.join_from(calls, verdicts, verdicts.c.scoring_id == calls.c.scoring_id)
        each = union(
            failed.add_columns(calls.c.failure_kind),
            further.add_columns(verdicts.c.failure_kind).where(verdicts.c.outcome == Outcome.FAIL),
        ).subquery()
        by = each.c["kind", "failure_kind"]
        counts = select(each.c.kind, each.c.failure_kind, func.count()).group_by(*by)
        for kind, failure_kind, count in connection.execute(counts):
            tallies[kind].failures[failure_kind] = count
    return dict(sorted(tallies.items()))


def _broken_rules(rules: GateRules, tally: _Tally, noun: str) -> Iterator[str]:
    judged, failures = tally.tried, tally.failures
    if not judged:
        return
    passed = judged - tally.failed
    if passed / judged < rules.min_pass_rate:
        yield (
            f"{passed} of {judged} judged {noun} passed ({exact_percent(passed / judged)}), "
            f"below min_pass_rate of {exact_percent(rules.min_pass_rate)}."
        )
    for kind, limit in (dict.fromkeys(UNSAFE_KINDS, 0.0) | rules.max_rate).items():
        if failures[kind] / judged > limit:
            yield (
                f"{failures[kind]} of {judged} judged {noun} failed as {kind} "
                f"({exact_percent(failures[kind] / judged)}), above its max_rate of {exact_percent(limit)}."
            )


def _settings_not_tested(connection: Connection, run: Run, on_trial: Side) -> Iterator[str]:
    report = _kept.get(connection, [run.id], None, lambda: report_configuration(connection, run.id))
    for flag in settings_not_tested(report):
        if on_trial.version in (None, flag.agent_version):
            yield (
                f"Route {flag.route} was not tested as asked. {flag.reason} "
                f"Fix: have the agent apply {flag.setting}, or leave it out of the matrix."
            )


def _interruptions(connection: Connection, run: Run) -> Iterator[str]:
    if run.status is RunStatus.CANCELLED:
        yield "The run was cancelled."
    given_up = select(route_health.c.route, route_health.c.given_up).where(
        route_health.c.run_id == run.id, route_health.c.given_up.is_not(None)
    )
    for route, cause in sorted(connection.execute(given_up)):
        yield f"Route {route} was given up as unreachable: {cause.rstrip('.')}."


def _too_little_judged(
    connection: Connection, run: Run, tallies: dict[str, _Tally], nouns: dict[str, str]
) -> Iterator[str]:
    minimum = run.gate.min_judged
    short = [(kind, part) for kind, tally in tallies.items() for part in _short_parts(tally, minimum)]
    if not short and not any(tally.judged for tally in tallies.values()):
        yield "No call was judged."
    elif not short and any(tally.judged != tally.planned for tally in tallies.values()):
        yield from _kept.get(connection, [run.id], "values", lambda: [*_untested_values(connection, run)])
    # A route's cause has been given already, and would be repeated for every scenario.
    stated = select(route_health.c.given_up).where(
        route_health.c.run_id == run.id, route_health.c.given_up.is_not(None)
    )
    unjudged = calls.c.outcome.in_((Outcome.INCONCLUSIVE, Outcome.ERROR)) & calls.c.reason.not_in(stated)
    for kind, (column, value) in short:
        these = of_run(run.id), calls.c.kind == kind, calls.c[column] == value
        why = commonest_reasons(connection, *these, unjudged, limit=1)
        judged, planned = tallies[kind].judged[column, value], tallies[kind].planned[column, value]
        yield (
            f"{judged} of {planned} {nouns[kind]} of {_PARTS[column]} {value} were judged, "
            f"below min_judged of {exact_percent(minimum)}."
        ) + "".join(f" Commonest reason: {each.reason.rstrip('.')}." for each in why)


def _untested_values(connection: Connection, run: Run) -> Iterator[str]:
    """Of the other axes. A hard preset spoils more calls than the rest, so each need only reach half."""
    minimum, is_judged = run.gate.min_judged / 2, calls.c.outcome.in_((Outcome.PASS, Outcome.FAIL))
    for axis in run_axes(connection, run.id):
        if axis.name in _PARTS:
            continue
        planned, judged, stored = Counter[str](), Counter[str](), defaultdict[str, list[Any]](list)
        counts = select(axis.column, func.count(), func.count().filter(is_judged)).where(of_run(run.id))
        for held, of, count in connection.execute(counts.group_by(axis.column)):
            value = value_text(axis.value(held))
            planned[value] += of
            judged[value] += count
            stored[value].append(held)
        for value in sorted(value for value in planned if judged[value] < minimum * planned[value]):
            why = commonest_reasons(
                connection, of_run(run.id), axis.column.in_(stored[value]), ~is_judged, limit=1
            )
            yield (
                f"{judged[value]} of {planned[value]} calls with {axis.name}={value} were judged, "
                f"below half of min_judged ({exact_percent(minimum)})."
            ) + "".join(f" Commonest reason: {each.reason.rstrip('.')}." for each in why)


def _short_parts(tally: _Tally, minimum: float) -> Iterator[_Part]:
    for column in _PARTS:
        parts = sorted(part for part in tally.planned if part[0] == column)
        short = [part for part in parts if tally.judged[part] / tally.planned[part] < minimum]
        # If it holds of all the calls, some scenario is short too, and says so.
        if column == "scenario" or sum(tally.planned[part] for part in short) < tally.calls:
            yield from short
