"""`tune`: the calls that compare a matrix's agent settings, and which to use."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel
from sqlalchemy import Connection

from orchestrator.analysis.axes import value_text
from orchestrator.analysis.causes.wording import listed
from orchestrator.analysis.choice import TOLERANCE
from orchestrator.analysis.measures.configuration import report_configuration, settings_not_tested
from orchestrator.analysis.search.contest import MAX_CELLS, Contest, Result, Trial
from orchestrator.analysis.search.rounds import Chosen, Strategy, commonest_reason
from orchestrator.phrasing import counted, percent
from orchestrator.plan.planner import Planned
from orchestrator.plan.probes import controls_only
from orchestrator.problems import refusal
from orchestrator.spec import Scalar
from orchestrator.store.calls.searches import Probe, StoredSearch
from scenarios.verdict import Outcome

# Calls placed together cannot learn from each other, so a budget is spent in several rounds.
_LEAST_ROUNDS, _ALWAYS_AT_ONCE = 4, 6
_STILL_POOR = 0.2


class Entrants(BaseModel):
    values: dict[str, list[Scalar]]
    """Of each setting that is varied, with numbers in order."""
    candidates: list[tuple[int, ...]]
    situations: list[dict[str, str]]
    """The cells of the other axes."""
    allowed: list[int]

    def contest(self) -> Contest:
        scenarios = [situation["scenario"] for situation in self.situations]
        ordered = [_are_numbers(values) for values in self.values.values()]
        return Contest(self.candidates, ordered, list(map(scenarios.index, scenarios)), self.allowed)

    def settings_of(self, candidate: int) -> dict[str, Scalar]:
        ranks = zip(self.values.items(), self.candidates[candidate], strict=True)
        return {name: values[rank] for (name, values), rank in ranks}


@dataclass
class Tune(Strategy):
    kind = "tune"
    entrants: Entrants
    planned: Planned

    @classmethod
    def of(cls, planned: Planned, most_calls: int) -> Self:
        """Raises InputError."""
        plan, grid = planned.plan, planned.grid
        if plan.text_count:
            raise refusal("cases", "only audio calls are tuned on", "leave out the cases and the text routes")
        live = {name: grid.values_in(grid.kept, name) for name in grid.axes}
        varied = {
            name: axis for name, axis in grid.axes.items() if axis.is_agent_setting and len(live[name]) > 1
        }
        if not varied:
            fix = "give one several values, as in endpointing_ms: [400, 800] or settings.NAME: [1, 2]"
            raise refusal("matrix", "no setting of the agent is varied", fix)
        for name, axis in varied.items():
            if _are_numbers(axis.values):
                live[name].sort(key=axis.values.__getitem__)
        others = [
            name for name in grid.axes if name == "scenario" or (name not in varied and len(live[name]) > 1)
        ]
        cells = [
            (tuple(live[name].index(cell[name]) for name in varied), tuple(cell[name] for name in others))
            for cell in map(grid.cell, grid.numbers()[: MAX_CELLS + 1])
        ]
        candidates, situations = (sorted(set(side)) for side in zip(*cells, strict=True))
        if len(candidates) * len(situations) > MAX_CELLS:
            cause = f"the settings and the other axes make more than {MAX_CELLS} combinations"
            raise refusal("matrix", cause, "use fewer values")
        entrants = Entrants(
            values={name: [axis.values[index] for index in live[name]] for name, axis in varied.items()},
            candidates=candidates,
            situations=[
                {n: plan.axes[n][i] for n, i in zip(others, each, strict=True)} for each in situations
            ],
            allowed=[
                candidates.index(ranks) * len(situations) + situations.index(rest) for ranks, rest in cells
            ],
        )
        return cls(controls_only(f"tuning of {plan.name}", plan), most_calls, entrants, planned)

    @property
    def question(self) -> dict[str, Any]:
        return self.entrants.model_dump(mode="json")

    def next_calls(self, probes: Sequence[Probe], left: int) -> Chosen:
        at_once = min(self.plan.max_concurrent_calls, max(self.most_calls // _LEAST_ROUNDS, _ALWAYS_AT_ONCE))
        numbers = dict(zip(self.entrants.allowed, self.planned.grid.numbers(), strict=True))
        repeats, chosen = Counter(probe.choice for probe in probes), Chosen()
        for cell in self.entrants.contest().next_cells(_trials(probes), at_once, left):
            call = self.planned.calls.of_cell(numbers[cell], repeats[cell])
            chosen.append((cell, call.model_copy(update={"purpose": self.kind})))
            repeats[cell] += 1
        return chosen


def _are_numbers(values: Sequence[object]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _trials(probes: Sequence[Probe]) -> list[Trial]:
    failed: dict[str | None, bool] = {Outcome.PASS: False, Outcome.FAIL: True}
    return [Trial(p.choice, failed.get(p.outcome), (p.stop_ms, p.reply_ms)) for p in probes]


def describe_tuning(connection: Connection, search: StoredSearch) -> dict[str, Any]:
    entrants, trials = Entrants.model_validate(search.question), _trials(search.probes)
    result, size = entrants.contest().result(trials), len(entrants.situations)
    flags = settings_not_tested(report_configuration(connection, search.run_id, "tune"))
    refusals = [
        f"Nothing can be recommended: route {flag.route} was not tested as asked. {flag.reason} "
        f"Fix: have the agent apply {flag.setting}, or leave it out of the matrix."
        for flag in flags
        if flag.setting in entrants.values
    ]
    if result and all(trial.failed is not False for trial in trials):
        why = commonest_reason([probe.reason for probe in search.probes])
        refusals.append(f"Nothing can be recommended: no call passed, with any setting.{why}")
    result = None if refusals else result
    ranking = [
        {
            "settings": entrants.settings_of(each.candidate),
            "error_rate": each.error_rate,
            "interval": [each.low, each.high],
            "judged": sum(t.failed is not None for t in trials if t.cell // size == each.candidate),
            "failed": sum(t.failed is True for t in trials if t.cell // size == each.candidate),
        }
        for each in (result.ranking if result else ())
    ]
    return {
        "is_decided": result is not None,
        "summary": refusals or list(_sentences(entrants, search.probes, result, ranking)),
        "recommended": ranking[0]["settings"] if result else None,
        "confidence": result and result.confidence,
        "runner_up": ranking[1]["settings"] if result else None,
        "more_calls": result and result.more_calls,
        "ranking": ranking,
        "probes": [
            {
                "set": entrants.settings_of(trial.cell // size) | entrants.situations[trial.cell % size],
                "counts": trial.failed is not None,
            }
            for trial in trials
        ],
    }


def _sentences(
    entrants: Entrants, probes: Sequence[Probe], result: Result | None, ranking: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    blank = [
        probe.reason for probe, trial in zip(probes, _trials(probes), strict=True) if trial.failed is None
    ]
    why = commonest_reason(blank)
    if result is None:
        yield f"Nothing can be said: none of {counted(len(probes), 'call')} was judged.{why}"
        return

    def named(standing: Mapping[str, Any]) -> str:
        return listed([f"{name} {value_text(value)}" for name, value in standing["settings"].items()], "and")

    def showing(standing: Mapping[str, Any]) -> str:
        low, high = map(percent, standing["interval"])
        own = (
            f"failed {standing['failed']} of {counted(standing['judged'], 'call')}"
            if standing["judged"]
            else "had no judged call"
        )
        rate = percent(standing["error_rate"])
        return f"It {own}, and all the calls together put its error rate at {rate} ({low} to {high})."

    best, second = ranking[:2]
    yield f"{'Use' if result.more_calls == 0 and not result.unjudged else 'Best guess:'} {named(best)}."
    yield f"  {showing(best)}"
    sure = percent(min(result.confidence, 0.999))
    yield f"  It is {sure} sure to be within {TOLERANCE * 100:g} points of the best."
    if result.unjudged:
        names = listed([entrants.situations[n]["scenario"] for n in result.unjudged], "or")
        yield f"  None of its calls was judged in {names}, so that part is inferred."
    if best["interval"][0] > _STILL_POOR:
        yield "  Even so it fails often. Try other values, or look for another cause."
    yield f"The runner-up is {named(second)}."
    yield f"  {showing(second)}"
    if result.more_calls is None:
        yield "They are too close for any likely number of calls to settle."
    elif result.more_calls:
        yield f"About {counted(result.more_calls, 'more call')} would settle it."
    if passed_over := [n for n in result.passed_over if n != result.ranking[0].candidate]:
        names = "; ".join(named({"settings": entrants.settings_of(n)}) for n in passed_over)
        yield f"Ranked last, as in some scenario none of their calls was judged: {names}."
    if blank:
        yield f"{counted(len(blank), 'call')} did not count.{why}"
