"""Turns text cells into calls: one for each case that the cell's perturbation changes, and each repeat."""

from collections.abc import Iterator
from functools import cache

from orchestrator.plan.calls import Calls, call_seed, shuffled
from orchestrator.plan.drafts import Draft, Drafts
from orchestrator.plan.grid import Grid
from orchestrator.plan.library import built_in
from orchestrator.plan.problems import Problems, child, nearest, refusal, shown
from orchestrator.plan.schema import MatrixFile
from scenarios.cases import Case, TextScript
from scenarios.model import Dialogue, Misfit, Scenario
from scenarios.perturbations import Perturbation

# Two turns of an LLM.
CALL_S = 3.0

_ScriptKey = tuple[int, int, Perturbation, int]
"""The scenario's index, the case's, the perturbation and the call's seed."""


class TextCalls:
    def __init__(
        self, file: MatrixFile, grid: Grid, cases: list[tuple[str, Case]], seed: int, max_calls: int
    ) -> None:
        """`cases` come with their fields. Raises InputError."""
        self._file, self._grid, self._seed = file, grid, seed
        self._scenarios: tuple[Scenario, ...] = grid.axes["scenario"].values
        self._cases = _by_scenario(grid, cases, file.agent.dialogue)
        most = sum(
            len(cases) * (grid.kept & grid.where("scenario", index)).bit_count()
            for index, cases in self._cases.items()
        )
        if most > max_calls:
            cause = f"the cases and axes make up to {most:,} calls, and a run may have {max_calls:,}"
            raise refusal("cases", cause, "use fewer cases or values, or split the matrix")
        self._changed_by = cache(self._changed)
        self._cells = [(number, *self._describe(number)) for number in grid.numbers()]
        self.count = file.repeats * sum(len(self._changed_by(*cell[1:])) for cell in self._cells)

    def stored_bytes(self) -> int:
        """At most, for the scripts. Each holds its case, and the transcript again."""
        sizes = {
            i: 2 * sum(len(case.model_dump_json()) for case in cases) for i, cases in self._cases.items()
        }
        return self._file.repeats * sum(sizes[scenario] for scenario, _ in {cell[1:] for cell in self._cells})

    def drafts(self, calls: Calls) -> Drafts:
        """`calls` makes what a text call has in common with any other."""

        def each() -> Iterator[Draft]:
            repeats = self._file.repeats
            keys = {n: calls.agent_keys(n, self._grid.cell(n)["route"]) for n, _, _ in self._cells}
            pairs = [(cell, case) for cell in self._cells for case in self._changed_by(*cell[1:])]
            for place in shuffled(len(pairs) * repeats, self._seed):
                ((number, scenario, perturbation), case), repeat = pairs[place // repeats], place % repeats
                names = self._scenarios[scenario].name, self._cases[scenario][case].label, perturbation
                seed = call_seed(self._seed, *names, repeat)
                script = scenario, case, perturbation, 0 if perturbation == "clean" else seed
                yield "test", seed, repeat, (*keys[number], None, script, None, None)

        makers = lambda _: None, self._script, lambda _: None, lambda _: self._file.limits
        return Drafts(each, (*calls.agent_makers, *makers))

    def _describe(self, number: int) -> tuple[int, Perturbation]:
        cell, axis = self._grid.cell(number), self._grid.axes.get("perturbation")
        return cell["scenario"], axis.values[cell["perturbation"]] if axis else "clean"

    def _changed(self, scenario: int, perturbation: Perturbation) -> list[int]:
        """A case with nothing to perturb would only repeat its control, and water the rates down."""
        return [
            index
            for index in range(len(self._cases[scenario]))
            if perturbation == "clean" or self._script((scenario, index, perturbation, 0)).is_changed
        ]

    def _script(self, key: _ScriptKey) -> TextScript:
        index, number, perturbation, seed = key
        scenario, case = self._scenarios[index], self._cases[index][number]
        return scenario.text_script(case, self._file.agent.dialogue, perturbation, seed)


def _by_scenario(grid: Grid, cases: list[tuple[str, Case]], dialogue: Dialogue) -> dict[int, list[Case]]:
    axis, problems, found = grid.axes["scenario"], Problems(), {}
    known = dict.fromkeys([*axis.labels, *built_in("scenario")])
    strays = {case.scenario: (field, case) for field, case in reversed(cases)}
    for name, (field, case) in strays.items():
        if name is None or name in axis.labels:
            continue
        cause = f"the case {shown(case.label)} is for {shown(name)}, which"
        if name in known:
            fix = "add it to matrix.scenario, or move its cases to a file of their own"
            problems.add(child(field, "scenario"), f"{cause} the matrix does not run", fix)
        else:
            problems.add(child(field, "scenario"), f"{cause} is no scenario", nearest(name, known))
    problems.raise_any()
    for index in grid.values_in(grid.kept, "scenario"):
        found[index] = [case for _, case in cases if case.scenario in (None, axis.labels[index])]
        try:
            found[index] = found[index] or list(axis.values[index].own_cases(dialogue))
        except Misfit as misfit:
            raise refusal(child("agent.dialogue", *misfit.flaw.place), *misfit.flaw[1:]) from None
        if not found[index]:
            cause = f"on a text route {shown(axis.labels[index])} needs cases, and has none"
            problems.add(
                axis.fields[index], cause, "name a file of them at the top level, as cases: cases.csv"
            )
    problems.raise_any()
    return found
