"""Decides whether a run passes, and says why not."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from sqlalchemy import Connection, func, select

from orchestrator.analysis.axes import of_run
from orchestrator.analysis.compare_sides import Side
from orchestrator.analysis.gate_baseline import against_baseline, sides_of
from orchestrator.analysis.gate_percentiles import within_percentiles
from orchestrator.analysis.reasons import commonest_reasons
from orchestrator.plan.spec import GateRules
from orchestrator.store.database import Database
from orchestrator.store.runs import Run, RunStatus, read_run
from orchestrator.store.tables import calls, route_health
from orchestrator.words import exact_percent
from scenarios.verdict import Outcome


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

    planned: Counter[str] = field(default_factory=Counter)
    """By scenario, as is `judged`."""
    judged: Counter[str] = field(default_factory=Counter)
    tried: int = 0
    """The judged calls of the version on trial, of which `failures` are counted by kind."""
    failures: Counter[str] = field(default_factory=Counter)


def judge_run(db: Database, run_id: str) -> Gate:
    with db.read() as connection:
        return judge(connection, read_run(connection, run_id))


def judge(connection: Connection, run: Run) -> Gate:
    if run.status in (RunStatus.QUEUED, RunStatus.RUNNING):
        return Gate(GateStatus.PENDING)
    sides = sides_of(connection, run)
    # A baseline that is dialled alongside is not on trial, or no build could pass by mending it.
    on_trial = sides[1] if sides else Side(run.id)
    tallies = _tallies(connection, run, on_trial)
    nouns = {kind: f"{kind} calls" if len(tallies) > 1 else "calls" for kind in tallies}
    percentiles = within_percentiles(connection, on_trial.calls(), run.gate.max_percentile)
    baseline = against_baseline(connection, run, sides)
    whose = "" if on_trial.version is None else f"Version {on_trial.version}: "
    over_rates = (each for kind in tallies for each in _broken_rules(run.gate, tallies[kind], nouns[kind]))
    over_limits = (*over_rates, *percentiles.broken)
    broken = (*(whose + reason for reason in over_limits), *baseline.broken)
    doubts = (
        *_interruptions(connection, run),
        *_too_little_judged(connection, run, tallies, nouns),
        *(whose + reason for reason in percentiles.doubts),
        *baseline.doubts,
    )
    status = GateStatus.FAILED if broken else GateStatus.UNDECIDED if doubts else GateStatus.PASSED
    return Gate(status, broken + doubts + baseline.remarks)


def _tallies(connection: Connection, run: Run, on_trial: Side) -> dict[str, _Tally]:
    tallies = defaultdict[str, _Tally](_Tally)
    groups = calls.c.kind, calls.c.scenario, calls.c.agent_version, calls.c.outcome, calls.c.failure_kind
    counts = select(*groups, func.count()).where(of_run(run.id)).group_by(*groups)
    for kind, scenario, version, outcome, failure_kind, count in connection.execute(counts):
        tally = tallies[kind]
        tally.planned[scenario] += count
        if outcome in (Outcome.PASS, Outcome.FAIL):
            tally.judged[scenario] += count
            if on_trial.version in (None, version):
                tally.tried += count
                tally.failures[failure_kind] += count if outcome == Outcome.FAIL else 0
    return dict(sorted(tallies.items()))


def _broken_rules(rules: GateRules, tally: _Tally, noun: str) -> Iterator[str]:
    judged, failures = tally.tried, tally.failures
    if not judged:
        return
    passed = judged - failures.total()
    if passed / judged < rules.min_pass_rate:
        yield (
            f"{passed} of {judged} judged {noun} passed ({exact_percent(passed / judged)}), "
            f"below min_pass_rate of {exact_percent(rules.min_pass_rate)}."
        )
    for kind, limit in rules.max_rate.items():
        if failures[kind] / judged > limit:
            yield (
                f"{failures[kind]} of {judged} judged {noun} failed as {kind} "
                f"({exact_percent(failures[kind] / judged)}), above its max_rate of {exact_percent(limit)}."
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
    short = [
        (kind, scenario, tally.judged[scenario], planned)
        for kind, tally in tallies.items()
        for scenario, planned in sorted(tally.planned.items())
        if tally.judged[scenario] / planned < minimum
    ]
    if not short and not any(tally.judged for tally in tallies.values()):
        yield "No call was judged."
    # A route's cause has been given already, and would be repeated for every scenario.
    stated = select(route_health.c.given_up).where(
        route_health.c.run_id == run.id, route_health.c.given_up.is_not(None)
    )
    unjudged = calls.c.outcome.in_((Outcome.INCONCLUSIVE, Outcome.ERROR)) & calls.c.reason.not_in(stated)
    for kind, scenario, judged, planned in short:
        these = of_run(run.id), calls.c.kind == kind, calls.c.scenario == scenario
        why = commonest_reasons(connection, *these, unjudged, limit=1)
        yield (
            f"{judged} of {planned} {nouns[kind]} of scenario {scenario} were judged, "
            f"below min_judged of {exact_percent(minimum)}."
        ) + "".join(f" Commonest reason: {each.reason.rstrip('.')}." for each in why)
