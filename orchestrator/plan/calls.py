"""Turns the cells of a checked matrix into audio and text calls, in dialling order."""

import hashlib
import random
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from orchestrator.plan.document.values import MAX_INTEGER
from orchestrator.plan.estimate import limits_by_scenario
from orchestrator.plan.matrix.axes import AGENT_SETTINGS, CUSTOM, PRESET_FIELDS
from orchestrator.plan.matrix.grid import Grid
from orchestrator.plan.matrix.library import built_in, clean_preset
from orchestrator.plan.matrix.schema import MatrixFile
from orchestrator.plan.routes import Router
from orchestrator.problems import Problems, child, nearest, refusal, shown
from orchestrator.spec import AgentIdentity, AgentSettings, CallSpec, Purpose, Route, Spec, TextSpec
from personas.augment import Augment, Draws, draw
from presets.model import Conditions, Preset, Range
from scenarios.language.perturbations import Perturbation
from scenarios.script.cases import Case, TextScript
from scenarios.script.model import CONTROL, Dialogue, Misfit, Scenario, Script, control_script

# Calls as keys to their parts. A run is stored from these, as a model for each call would be too slow.

PARTS = ("agent", "route", "settings", "persona", "script", "conditions", "limits")
_PARTS_KEPT = 1_000

Draft = tuple[Purpose, int, int, tuple[Hashable, ...]]
"""A call's purpose, seed and repeat, and a key for each of PARTS."""


@dataclass(frozen=True)
class Drafts:
    each: Callable[[], Iterator[Draft]]
    makers: tuple[Callable[[Any], Any], ...]
    """For each of PARTS, what makes it from its key. It gives None for a part that the call lacks."""

    def __call__(self) -> Iterator[Spec]:
        makers = [lru_cache(_PARTS_KEPT)(make) for make in self.makers]
        for purpose, seed, repeat, keys in self.each():
            parts = {name: make(key) for name, make, key in zip(PARTS, makers, keys, strict=True)}
            parts = {name: part for name, part in parts.items() if part is not None}
            model = CallSpec if "persona" in parts else TextSpec
            yield model(purpose=purpose, seed=seed, repeat=repeat, **parts)


def joined(*sources: Drafts) -> Drafts:
    """The calls of each in turn."""
    if len(sources) == 1:
        return sources[0]

    def each() -> Iterator[Draft]:
        for source, drafts in enumerate(sources):
            for purpose, seed, repeat, keys in drafts.each():
                yield purpose, seed, repeat, tuple((source, key) for key in keys)

    def maker(part: int) -> Callable[[Any], Any]:
        return lambda key: sources[key[0]].makers[part](key[1])

    return Drafts(each, tuple(map(maker, range(len(PARTS)))))


def as_drafts(calls: Callable[[], Iterable[Spec]]) -> Drafts:
    """Takes a plan's `calls`, which are drafts already if they come from a matrix."""
    if isinstance(calls, Drafts):
        return calls
    held: dict[int, object] = {}

    def each() -> Iterator[Draft]:
        for spec in calls():
            parts = [getattr(spec, name, None) for name in PARTS]
            held.update((id(part), part) for part in parts)
            yield spec.purpose, spec.seed, spec.repeat, tuple(map(id, parts))

    return Drafts(each, (held.__getitem__,) * len(PARTS))


# Turns the cells of a checked matrix into calls, in dialling order.

MIN_CONTROLS_PER_ROUTE = 2
MAX_CONTROLS_PER_ROUTE = 8

_CELLS_KEPT = 10_000
_Shared = tuple[tuple[str, str, str], tuple[Hashable, ...], int, bool, int, Augment]


def call_seed(run_seed: int, scenario: str, persona: str, preset: str, repeat: int) -> int:
    """Agent settings and routes are left out, so that each of them meets the same audio."""
    identity = f"{run_seed}\0{scenario}\0{persona}\0{preset}\0{repeat}".encode()
    return int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest()) & MAX_INTEGER


class Calls:
    """A part's key is the number of the first cell that has it, so no part is made until it is needed."""

    def __init__(self, file: MatrixFile, grid: Grid, routers: dict[int, Router], seed: int) -> None:
        self._file, self._grid, self._routers, self._seed = file, grid, routers, seed
        self._values = {name: axis.values for name, axis in grid.axes.items()}
        self._setting_axes = [name for name in grid.axes if name in AGENT_SETTINGS]
        self._custom_axes = [name for name in grid.axes if name.startswith(CUSTOM)]
        self._overlay_axes = [name for name in grid.axes if name in PRESET_FIELDS]
        self._settings_key = grid.projection({*self._setting_axes, *self._custom_axes})
        self._script_key = grid.projection({"scenario", "persona", "bargeintype"})
        # A noise axis has the last word, so no scenario's noise is looked at.
        self._has_scenario_noise = "noise" not in grid.axes and any(s.noise for s in self._values["scenario"])
        noisy = ["scenario"] if self._has_scenario_noise else []
        self._preset_key = grid.projection({"preset", *self._overlay_axes, *noisy})
        ranged_axis = any(isinstance(v, Range) for name in self._overlay_axes for v in self._values[name])
        self._is_drawn = [
            ranged_axis or any(isinstance(value, Range) for _, value in preset)
            for preset in self._values["preset"]
        ]
        self._overlaid = lru_cache(_CELLS_KEPT)(self._overlay)
        self.controls = list(self._controls())
        self.agent_makers = self._agent, self._route, self._settings

    def drafts(self) -> Drafts:
        return self._drafts(self._each)

    def of_cell(self, number: int, repeat: int) -> CallSpec:
        """Any repeat of a cell, whatever the matrix's `repeats`."""
        (call,) = self._drafts(lambda: iter([_draft(self._describe(number), self._seed, repeat)]))()
        assert isinstance(call, CallSpec)
        return call

    def _drafts(self, each: Callable[[], Iterator[Draft]]) -> Drafts:
        persona, limits = self._values["persona"].__getitem__, limits_by_scenario(self._file, self._grid)
        makers = *self.agent_makers, persona, self._script, self._conditions, limits
        return Drafts(each, makers)

    def _each(self) -> Iterator[Draft]:
        yield from self.controls
        cells, repeats = self._grid.numbers(), self._file.repeats
        describe = lru_cache(_CELLS_KEPT)(self._describe)
        for number in shuffled(len(cells) * repeats, self._seed):
            yield _draft(describe(cells[number // repeats]), self._seed, number % repeats)

    def _describe(self, number: int) -> _Shared:
        """What the calls of one cell share."""
        cell, axes = self._grid.cell(number), self._grid.axes
        names = (
            axes["scenario"].labels[cell["scenario"]],
            axes["persona"].labels[cell["persona"]],
            axes["preset"].labels[cell["preset"]],
        )
        keys = (*self.agent_keys(number, cell["route"]), cell["persona"], self._script_key(number))
        augment = self._values["persona"][cell["persona"]].augment
        return (
            names,
            keys,
            self._preset_key(number),
            self._is_drawn[cell["preset"]],
            cell["scenario"],
            augment,
        )

    def agent_keys(self, number: int, route: int) -> tuple[Hashable, ...]:
        """Of the agent, the route to it and its settings."""
        router = self._routers[route]
        return router.version or self._file.agent.version, router.key(number), self._settings_key(number)

    def _controls(self) -> Iterator[Draft]:
        names = CONTROL.name, self._values["persona"][0].name, clean_preset().name
        for route, router in self._routers.items():
            each_setting = self._grid.one_of_each(router.cells & self._grid.kept, self._custom_axes)
            cells = list(islice(each_setting, MAX_CONTROLS_PER_ROUTE))
            for number in range(max(len(cells), MIN_CONTROLS_PER_ROUTE) if cells else 0):
                repeat, index = divmod(number, len(cells))
                keys = (
                    *self.agent_keys(self._grid.number(cells[index]), route),
                    0,
                    -1 - number % 2,
                    None,
                    None,
                )
                yield "control", call_seed(self._seed, *names, repeat), repeat, keys

    def _agent(self, version: str | None) -> AgentIdentity:
        return AgentIdentity(name=self._file.agent.name, version=version, metadata=self._file.agent.metadata)

    def _route(self, number: int) -> Route:
        cell = self._grid.cell(number)
        return self._routers[cell["route"]].route(cell)

    def _settings(self, number: int) -> AgentSettings:
        cell, values = self._grid.cell(number), self._values
        return AgentSettings(
            **{name: values[name][cell[name]] for name in self._setting_axes},
            custom={name.removeprefix(CUSTOM): values[name][cell[name]] for name in self._custom_axes},
        )

    def _script(self, number: int) -> Script:
        """Those of control calls count down from -1."""
        cell, values = self._grid.cell(max(number, 0)), self._values
        scenario: Scenario = CONTROL if number < 0 else values["scenario"][cell["scenario"]]
        bargeintype = values["bargeintype"][cell["bargeintype"]] if "bargeintype" in cell else None
        agent = self._file.agent
        script = scenario.script(
            values["persona"][cell["persona"]], agent.dialogue, bargeintype, agent.policy, agent.language
        )
        return control_script(script, -1 - number) if number < 0 else script

    def _conditions(self, key: tuple[int, int, Draws] | None) -> Conditions:
        """Takes a preset's key, a seed and the persona's draws. None is a control call's."""
        if key is None:
            return clean_preset().draw(0)
        path = self._overlaid(key[0]).draw(key[1])
        return path.model_copy(update={"augment": key[2]}) if key[2] else path

    def _overlay(self, number: int) -> Preset:
        cell = self._grid.cell(number)
        preset: Preset = self._values["preset"][cell["preset"]]
        if self._has_scenario_noise:
            preset = self._values["scenario"][cell["scenario"]].with_noise(preset)
        return preset.overlaid({name: self._values[name][cell[name]] for name in self._overlay_axes})


def _draft(shared: _Shared, run_seed: int, repeat: int) -> Draft:
    names, keys, preset_key, is_drawn, scenario, augment = shared
    seed = call_seed(run_seed, *names, repeat)
    conditions = preset_key, seed if is_drawn else 0, draw(augment, seed) if augment else ()
    return "test", seed, repeat, (*keys, conditions, scenario)


def shuffled(count: int, seed: int) -> Iterator[int]:
    """Fisher-Yates a step at a time, on `random()`, the one method that Python keeps the same for a seed."""
    order, share = array("I", range(count)), random.Random(seed).random
    for position in range(count):
        other = position + int(share() * (count - position))
        yield order[other]
        order[other] = order[position]


# Turns text cells into calls: one for each case that the cell's perturbation changes, and each repeat.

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
        agent = self._file.agent
        return scenario.text_script(case, agent.dialogue, perturbation, seed, agent.language)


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
