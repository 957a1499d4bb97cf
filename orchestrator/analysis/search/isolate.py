"""`isolate`: the calls between a failing and a passing one, and what they prove."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any, Self

from orchestrator.analysis.causes import Cause
from orchestrator.analysis.causes.model import Factors
from orchestrator.analysis.causes.wording import in_words, listed
from orchestrator.analysis.estimates import Rate, rate_of
from orchestrator.analysis.search.elimination import Elimination, Result, Trial, brings_on, members
from orchestrator.analysis.search.rounds import Chosen, Strategy, commonest_reason
from orchestrator.analysis.search.suspects import Lineup
from orchestrator.phrasing import counted, percent
from orchestrator.plan.matrix.library import clean_preset
from orchestrator.plan.mixes import matrix_at
from orchestrator.plan.probes import Planner, controls_only
from orchestrator.spec import Scalar
from orchestrator.store.calls.searches import Probe, StoredSearch
from orchestrator.store.schema.tables import CallKind
from scenarios.verdict import Outcome

_TO_LISTEN, _LEAST_REPEATS, _MISSES = 3, 3, 0.05
_CANNOT_SET = "No call can be given an hour, a worker, a load or a draw of augment"


@dataclass
class Isolate(Strategy):
    kind = "isolate"
    lineup: Lineup
    planner: Planner

    @classmethod
    def of(cls, lineup: Lineup, matrix: dict[str, Any], planner: Planner, most_calls: int) -> Self:
        """Raises InputError."""
        failing, passing = (planner(matrix_at(matrix, lineup.point_of(mix))).plan for mix in (-1, 0))
        by_route = {plan.axes["route"]: plan for plan in (passing, failing)}
        plan = replace(
            controls_only(f"cause of {lineup.failure_kind} in {failing.name}", failing, *by_route.values()),
            matrix=matrix,
            secret_names=failing.secret_names | passing.secret_names,
        )
        return cls(plan, most_calls, lineup, planner)

    @property
    def question(self) -> dict[str, Any]:
        return self.lineup.model_dump(mode="json")

    def next_calls(self, probes: Sequence[Probe], left: int) -> Chosen:
        search, chosen = Elimination(len(self.lineup.suspects)), Chosen()
        mixes = search.next_mixes(_trials(self.lineup, probes), min(left, self.plan.max_concurrent_calls))
        # Each has a seed of its own, so that the cause is not that of one lucky sound.
        for repeat, mix in enumerate(mixes, len(probes)):
            call = self.planner(matrix_at(self.plan.matrix, self.lineup.point_of(mix))).calls.of_cell(
                0, repeat
            )
            path = call.conditions
            if path.name == "clean" and path != clean_preset().draw(0):
                path = path.model_copy(update={"name": "mixed"})
            chosen.append((mix, call.model_copy(update={"purpose": self.kind, "conditions": path})))
        return chosen


def _trials(lineup: Lineup, probes: Sequence[Probe]) -> list[Trial]:
    """A failure of another kind says nothing, since it may have hidden this one."""
    return [
        (p.choice, False if p.outcome == Outcome.PASS else p.failure_kind == lineup.failure_kind or None)
        for p in probes
    ]


def describe_isolation(search: StoredSearch) -> dict[str, Any]:
    lineup = Lineup.model_validate(search.question)
    trials = _trials(lineup, search.probes)
    result = Elimination(len(lineup.suspects)).result(trials)
    # What passed in the run now always fails, and under that any cause would be hidden.
    if (
        result.finding == "fails-regardless"
        and lineup.passing_call
        and all(t[1] is not False for t in trials)
    ):
        result = Result("changed")
    proven = result.account if result.finding == "isolated" else ()
    causes = [_cause(lineup, search.probes, result, needed) for needed in proven]
    reproduces = result.finding in ("isolated", "fails-regardless") and search.matrix
    return {
        "finding": result.finding,
        "is_decided": result.finding not in ("changed", "undecided", "unjudged"),
        "summary": list(_sentences(lineup, search.probes, result, causes)),
        "source": lineup.model_dump(include={"run_id", "failure_kind", "failing_call", "passing_call"}),
        "causes": [asdict(cause) for cause in causes],
        "confidence": result.confidence,
        "cleared": [name for n in members(result.cleared) for name in lineup.suspects[n].failing],
        "not_set": lineup.not_set,
        "matrix": _reproduction(lineup, search, trials, result.account[0]) if reproduces else None,
        "probes": [{"set": _set_in(lineup, mix), "counts": failed is not None} for mix, failed in trials],
    }


def _set_in(lineup: Lineup, mix: int) -> dict[str, Scalar | None]:
    sides = (each.failing if mix >> n & 1 else each.passing for n, each in enumerate(lineup.suspects))
    return {name: value for side in sides for name, value in side.items()}


def _factors(lineup: Lineup, mix: int) -> Factors:
    return _listed(lineup.suspects[n].failing for n in members(mix))


def _listed(values: Iterable[Mapping[str, Scalar | None]]) -> Factors:
    return {name: [value] for each in values for name, value in each.items()}


def _share(trials: Iterable[Trial]) -> Rate:
    judged = [failed for _, failed in trials if failed is not None]
    return rate_of(sum(judged), len(judged))


def _fraction(rate: Rate) -> str:
    return f"{rate.count} of {counted(rate.of, 'call')}"


def _cause(lineup: Lineup, probes: Sequence[Probe], result: Result, needed: int) -> Cause:
    kind, factors, trials = lineup.failure_kind, _factors(lineup, needed), _trials(lineup, probes)
    rivals = tuple(each for each in result.account if each != needed)
    own = {
        p.call_id: t
        for p, t in zip(probes, trials, strict=True)
        if t[1] is not None and not brings_on(rivals, t[0])
    }
    inside = {call_id: trial for call_id, trial in own.items() if brings_on((needed,), trial[0])}
    within, without = _share(inside.values()), _share(t for i, t in own.items() if i not in inside)
    failures, total = int(within.count + without.count), len(own)
    # Fisher's exact test, once for each set of this size that might have been named.
    ways = sum(
        math.comb(within.of, n) * math.comb(without.of, failures - n)
        for n in range(int(within.count), failures + 1)
    )
    p_value = ways / math.comb(total, failures) * math.comb(len(lineup.suspects), needed.bit_count())
    notes = []
    for suspect in (lineup.suspects[n] for n in members(needed)):
        words, instead = in_words(_listed([suspect.failing])), in_words(_listed([suspect.passing]))
        apart = _share(t for t in trials if t[0] == needed ^ 1 << lineup.suspects.index(suspect))
        alone = _share(t for t in trials if t[0] == needed)
        notes.append(
            f"Changing only {instead} to {words} took failures from {_fraction(apart)} to {_fraction(alone)}."
        )
        if suspect.along:
            notes.append(f"With {words} came {in_words(_listed([suspect.along]))}, which was not set apart.")
        if len(suspect.failing) > 1:
            notes.append(f"No call can have just some of {words}, so one of them may be enough.")
    if rivals:
        notes.append("Counted without the calls that have the other cause.")
    simplest_first = sorted(own, key=lambda call_id: (own[call_id][0] ^ needed).bit_count())

    def among(call_ids: Iterable[str]) -> str:
        return "call_id IN (" + ", ".join(f"'{call_id}'" for call_id in call_ids) + ")"

    return Cause(
        failure_kind=kind,
        call_kind=CallKind.AUDIO.value,
        sentence=f"{kind}: {percent(within.count / within.of)} of calls with {in_words(factors)} "
        f"({within.count} of {within.of}), {percent(without.count / without.of)} otherwise "
        f"({without.count} of {without.of}).",
        condition=in_words(factors),
        factors=factors,
        with_cause=within,
        without_cause=without,
        p_value=min(float(p_value), 1.0),
        alternatives=[],
        notes=notes,
        listen=[i for i in simplest_first if i in inside and own[i][1]][:_TO_LISTEN],
        contrast=next(i for i in simplest_first if i not in inside and not own[i][1]),
        sql=f"SELECT CASE WHEN {among(inside)} THEN 'with' ELSE 'without' END AS cause,\n"
        "  count(CASE WHEN outcome = 'fail' THEN 1 END) AS failures, count(*) AS calls\n"
        f"FROM all_calls WHERE {among(own)}\nGROUP BY 1 ORDER BY 1",
    )


def _sentences(
    lineup: Lineup, probes: Sequence[Probe], result: Result, causes: Sequence[Cause]
) -> Iterator[str]:
    kind, trials = lineup.failure_kind, _trials(lineup, probes)
    blank = [probe.reason for probe, (_, failed) in zip(probes, trials, strict=True) if failed is None]
    sure = f"{percent(min(result.confidence, 0.999))} sure"
    came, why = f"{kind} came in {_fraction(_share(trials))}", commonest_reason(blank)
    match result.finding:
        case "isolated":
            yield f"The cause of {kind} is {', or else '.join(cause.condition for cause in causes)} ({sure})."
            for cause in causes:
                listen = f"Listen to {cause.listen[0]}. Without the cause, {cause.contrast} passed."
                yield from (f"  {each}" for each in chain([cause.sentence], cause.notes, [listen]))
        case "not-reproduced":
            yield f"The failure will not reproduce: {came}."
            yield (
                f"  It may be mended or rare, or need the very same audio: `talkover replay "
                f"{lineup.failing_call}` places that. {_CANNOT_SET}."
            )
        case "fails-regardless":
            yield f"No difference between the two calls is the cause: {came}."
            yield "  Look at what all of them share, such as the scenario, or at the agent itself."
        case "changed":
            yield f"Nothing can be said: {came}, even in those like {lineup.passing_call}, which passed."
            yield "  The agent may be down, or have changed. Check it, and run the matrix again."
        case "undecided":
            guess = ", or else ".join(in_words(_factors(lineup, needed)) for needed in result.account)
            guess = guess or ("none of the suspects" if result.account else "that it will not reproduce")
            yield f"Nothing is proven: {came}."
            yield f"  The best guess is {guess} ({sure})."
        case "unjudged":
            yield f"Nothing can be said: {len(trials) - len(blank)} of {len(trials)} calls counted.{why}"
    if blank and result.finding != "unjudged":
        yield f"{counted(len(blank), 'call')} did not count.{why}"
    left = (1 << len(lineup.suspects)) - 1 & ~result.cleared & ~sum(result.account) if causes else 0
    for verdict, mix in (("Cleared", result.cleared), ("Not cleared", left)):
        if mix:
            yield f"{verdict}: {'; '.join(in_words(_factors(lineup, 1 << n)) for n in members(mix))}."
    if lineup.not_set:
        yield f"{_CANNOT_SET}, so {listed(lineup.not_set, 'and')} could not be tested."
    if lineup.other_causes:
        yield f"The run has {counted(lineup.other_causes, 'other cause')} to isolate: see --cause."
    if lineup.not_tried:
        yield f"Too much differs, so these stayed as in the failing call: {', '.join(lineup.not_tried)}."


def _reproduction(
    lineup: Lineup, search: StoredSearch, trials: Sequence[Trial], needed: int
) -> dict[str, Any]:
    """The passing call with the cause alone, placed often enough that a gate is unlikely to miss it."""
    assert search.matrix
    rate = _share(trial for trial in trials if brings_on((needed,), trial[0]))
    likely = (rate.count + 0.5) / (rate.of + 2)
    return matrix_at(search.matrix, lineup.point_of(needed)) | {
        "name": f"reproduce {lineup.failure_kind}",
        "repeats": max(math.ceil(math.log(_MISSES) / math.log(1 - likely)), _LEAST_REPEATS),
        "gate": {"max_rate": {lineup.failure_kind: 0}},
    }
