"""Searches each kind of failure, and puts what was found into sentences, with calls to listen to."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import ColumnElement, Connection, and_, select

from orchestrator.analysis.causes.evidence import Split
from orchestrator.analysis.causes.factors import MEASURED, TIME, Mask, mask_of
from orchestrator.analysis.causes.loading import Calls, load
from orchestrator.analysis.causes.model import (
    Alternative,
    Cause,
    Explanation,
    Factors,
    Finding,
    KindFinding,
    Scope,
)
from orchestrator.analysis.causes.search import Found, Search
from orchestrator.analysis.causes.wording import as_sql, factors_of, in_words, listed
from orchestrator.analysis.estimates import Rate, rate_of, wilson_interval
from orchestrator.phrasing import percent
from orchestrator.store.schema import tables
from scenarios.verdict import Outcome

# Looks up particular calls: those to listen to, and those that show what a scenario checks.

_TO_LISTEN = 3
_LOOKED_AT = 20_000
_CHECKED_EACH = 40


def to_listen(
    connection: Connection, calls: Calls, failed: Mask, unaffected: Mask
) -> tuple[list[str], str | None]:
    """Failures with different audio, and the unaffected call that has most in common with the first."""
    rows = np.flatnonzero(failed)[:_LOOKED_AT]
    rows = rows[np.argsort(calls.positions[rows], kind="stable")]
    chosen = rows[np.sort(np.unique(calls.audio[rows], return_index=True)[1])[:_TO_LISTEN]].tolist()
    others = np.flatnonzero(unaffected)[:_LOOKED_AT]
    others = others[np.argsort(calls.positions[others], kind="stable")]
    alike = (calls.audio[others] == calls.audio[chosen[0]]).astype(np.intp)
    for factor in calls.factors:
        alike += (factor.codes[others] == factor.codes[chosen[0]]) * (factor.name != TIME)

    def id_of(row: int) -> str:
        return str(connection.scalar(select(tables.calls.c.id).where(*_finding(calls, [row]))))

    return [id_of(row) for row in chosen], id_of(int(others[np.argmax(alike)])) if len(others) else None


def scenarios_showing(connection: Connection, calls: Calls) -> dict[str, list[str]]:
    """For each kind that only some of the scenarios check for, those scenarios.

    Otherwise the cause of every `did-not-stop` would be the scenario in which the caller interrupts.
    """
    names, kinds = calls.scenarios.levels, calls.kinds.levels
    if len(names) == 1:
        return {}
    groups = calls.scenarios.codes.astype(np.intp) * len(kinds) + calls.kinds.codes
    seen: dict[str, set[str]] = defaultdict(set)
    rows: list[int] = []
    for group in np.flatnonzero(np.bincount(groups)).tolist():
        kind, members = kinds[group % len(kinds)], np.flatnonzero(groups == group)
        seen[kind].add(names[group // len(kinds)])
        rows += members[:: -(-len(members) // (3 if kind else _CHECKED_EACH))].tolist()
    checks: dict[str, set[str]] = defaultdict(set)
    judged_in: dict[str, set[str]] = defaultdict(set)
    verdicts = tables.verdicts
    stored = select(tables.calls.c.scenario, *verdicts.c["check_name", "failure_kind"]).where(
        verdicts.c.scoring_id == tables.calls.c.scoring_id,
        verdicts.c.outcome.in_((Outcome.PASS, Outcome.FAIL)),
    )
    for of_run in _finding(calls, rows):
        for scenario, check, kind in connection.execute(stored.where(of_run)):
            judged_in[check].add(scenario)
            checks[kind].add(check)
    showing = {
        kind: seen[kind].union(*(judged_in[check] for check in checks[kind]))
        for kind in kinds
        if kind and checks[kind]
    }
    return {kind: sorted(some) for kind, some in showing.items() if len(some) < len(names)}


def _finding(calls: Calls, rows: Sequence[int]) -> Iterable[ColumnElement[bool]]:
    positions: dict[str, list[int]] = defaultdict(list)
    for row in rows:
        positions[calls.runs.levels[calls.runs.codes[row]]].append(int(calls.positions[row]))
    columns = tables.calls.c
    for run_id, some in positions.items():
        yield and_(columns.run_id == run_id, columns.purpose == "test", columns.position.in_(some))


# Searches each kind of failure, and puts what was found into sentences.

ALPHA = 0.05
_LEAST_TO_SEARCH = 3
# With fewer failures than this, a search that finds nothing has shown nothing.
_LEAST_FOR_NO_CAUSE = 10
_FEW_CELLS = 2
_RIVALS_IN_NOTE = 5


@dataclass(frozen=True)
class _Kind:
    name: str
    count: int
    scenarios: list[str] | None
    """Those that check for it, unless all do."""
    call_kind: str | None
    """Only where the scope has other kinds of call too."""

    @property
    def noun(self) -> str:
        return f"{self.call_kind} calls" if self.call_kind else "calls"

    @property
    def among(self) -> Factors:
        """The calls that it is counted over."""
        limits = {"kind": self.call_kind and [self.call_kind], "scenario": self.scenarios}
        return {name: [*values] for name, values in limits.items() if values}


def explain(connection: Connection, scope: Scope) -> Explanation:
    groups = load(connection, scope)
    kinds = [
        (calls, kind) for calls in groups for kind in _kinds(connection, calls, is_mixed=len(groups) > 1)
    ]
    alpha = ALPHA / max(1, sum(kind.count >= _LEAST_TO_SEARCH for _, kind in kinds))
    ranked: list[tuple[float, Cause]] = []
    findings = []
    for calls, kind in sorted(kinds, key=lambda each: (-each[1].count, each[1].name)):
        can_show = [not kind.scenarios or each in kind.scenarios for each in calls.scenarios.levels]
        eligible = np.array(can_show)[calls.scenarios.codes]
        search = Search(calls, _failed(calls, kind), eligible, alpha)
        causes: list[Cause] = []
        weakest = -math.inf
        for found in search.run() if kind.count >= _LEAST_TO_SEARCH else ():
            causes.append(_cause(connection, scope, calls, kind, found, [each.factors for each in causes]))
            # A cause is counted without those before it, so it must not be shown above them.
            weakest = max(weakest, found.log_p)
            ranked.append((weakest, causes[-1]))
        failures = rate_of(kind.count, int(np.count_nonzero(eligible)))
        finding, words = _conclude(calls, failures, causes, search.rests_on_repeats)
        where = f" of {listed(kind.scenarios, 'and')}" if kind.scenarios else ""
        sentence = f"{kind.name}: {kind.count} of {failures.of} {kind.noun}{where}. {words}"
        findings.append(KindFinding(kind.name, calls.kind, finding, sentence, failures))
    strongest = [cause for _, cause in sorted(ranked, key=lambda each: each[0])]
    return Explanation(sum(map(len, groups)), strongest, findings)


def unexplained(explanation: Explanation) -> Iterator[str]:
    """A sentence for each kind that has no cause, and one for all those that were too rare to search."""
    kinds = [kind for kind in explanation.kinds if kind.finding != "explained"]
    yield from (kind.sentence for kind in kinds if not is_too_rare(kind))
    if rare := dict.fromkeys(kind.failure_kind for kind in kinds if is_too_rare(kind)):
        yield f"Too few failures to look for a cause of {listed([*rare], 'or')}. Add repeats."


def is_too_rare(kind: KindFinding) -> bool:
    return kind.failures.count < _LEAST_TO_SEARCH


def _kinds(connection: Connection, calls: Calls, *, is_mixed: bool) -> list[_Kind]:
    counts = dict(zip(calls.kinds.levels, np.bincount(calls.kinds.codes).tolist(), strict=True))
    counts.pop(None, None)
    showing = scenarios_showing(connection, calls) if counts else {}
    call_kind = calls.kind if is_mixed else None
    return [_Kind(name, count, showing.get(name), call_kind) for name, count in counts.items()]


def _failed(calls: Calls, kind: _Kind) -> Mask:
    failed: Mask = calls.kinds.codes == calls.kinds.levels.index(kind.name)
    return failed


def _conclude(calls: Calls, failures: Rate, causes: Sequence[Cause], on_repeats: bool) -> tuple[Finding, str]:
    if causes:
        covered = sum(cause.with_cause.count for cause in causes)
        return "explained", f"{covered:.0f} of them are under a named cause."
    if on_repeats:
        return "too-little-data", (
            "They gather in a few cells, or in calls that share audio, which may fail for reasons of their "
            "own. More combinations would show whether a factor is to blame; more repeats would not."
        )
    if wilson_interval(failures.count, failures.of)[0] > 0.5:
        return "fails-everywhere", "Most calls fail and no condition stands out, so look at the agent itself."
    if failures.count < _LEAST_FOR_NO_CAUSE:
        return (
            "too-little-data",
            "That is too few failures to name a cause or rule one out. Place more calls.",
        )
    if calls.cells.max() == 0:
        return (
            "too-little-data",
            "All the calls are repeats of one cell. Vary the conditions to find a cause.",
        )
    return "no-cause", "No stored factor, or pair of them, stands out beyond chance."


def _cause(
    connection: Connection, scope: Scope, calls: Calls, kind: _Kind, found: Found, earlier: Sequence[Factors]
) -> Cause:
    inside, factors = mask_of(found.terms) & found.among, factors_of(found.terms)
    failed = _failed(calls, kind)
    split, condition = Split.of(inside, failed, found.among), in_words(factors)
    within = _rate(split.failed, split.calls, found.design_effects[0])
    without = _rate(split.failed_outside, split.calls_outside, found.design_effects[1])
    passed = np.array([name is None for name in calls.kinds.levels])[calls.kinds.codes]
    listen, contrast = to_listen(connection, calls, inside & failed, found.among & ~inside & passed)
    alternatives = list(_alternatives(found))
    return Cause(
        failure_kind=kind.name,
        call_kind=calls.kind,
        sentence=f"{kind.name}: {percent(within.count / within.of)} of {kind.noun} with {condition} "
        f"({within.count} of {within.of}), {percent(without.count / without.of)} otherwise "
        f"({without.count} of {without.of}).",
        condition=condition,
        factors=factors,
        with_cause=within,
        without_cause=without,
        p_value=math.exp(found.log_p),
        alternatives=alternatives,
        notes=list(_notes(calls, kind, found, inside, earlier)),
        listen=listen,
        contrast=contrast,
        sql=as_sql(scope, kind.name, factors, kind.among, earlier),
    )


def _rate(failed: float, calls: float, effect: float) -> Rate:
    worth = math.ceil(calls / effect)
    interval = wilson_interval(failed * worth / calls, worth)
    return Rate(int(failed), int(calls), failed / calls, interval)


def _alternatives(found: Found) -> Iterator[Alternative]:
    for rival in found.rivals:
        own, other = (in_words(factors_of([term])) for term in (rival.replaces, rival.term))
        held = [term for term in found.terms if term is not rival.replaces]
        keeping = f", keeping {in_words(factors_of(held))}" if held else ""
        factors = factors_of(rival.within(found.terms))
        advice = f"Place calls that have {own} without {other}, or the reverse{keeping}."
        yield Alternative(factors, in_words(factors), rival.same_calls, advice)


def _notes(
    calls: Calls, kind: _Kind, found: Found, inside: Mask, earlier: Sequence[Factors]
) -> Iterator[str]:
    for term in found.terms:
        others = [in_words(factors_of([rival.term])) for rival in found.rivals if rival.replaces is term]
        if others:
            more = len(others) - _RIVALS_IN_NOTE
            shown = "; ".join(others[:_RIVALS_IN_NOTE]) + (f"; and {more} more" if more > 0 else "")
            name = term.factor.name
            yield (
                f"These calls cannot tell {in_words(factors_of([term]))} from: {shown}. "
                f"To separate them, place calls that differ in {name} alone."
            )
        if term.factor.name in MEASURED:
            yield f"{term.factor.name} is measured during the call, so it may be an effect of the failure."
    cells = np.count_nonzero(np.bincount(calls.cells[inside]))
    if cells <= _FEW_CELLS < calls.cells.max() + 1:
        yield f"This rests on {'one cell' if cells == 1 else f'{cells} cells'}, and may not hold beyond."
    if kind.scenarios:
        yield f"Counted over the scenarios in which it was judged: {listed(kind.scenarios, 'and')}."
    if earlier:
        yield f"Counted without the calls that have {'; or '.join(map(in_words, earlier))}."
