"""Turns the cells of a checked matrix into calls, in dialling order."""

import hashlib
import random
from array import array
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from itertools import islice

from orchestrator.plan.axes import AGENT_SETTINGS, CUSTOM, PRESET_FIELDS
from orchestrator.plan.drafts import Draft, Drafts
from orchestrator.plan.estimate import limits_by_scenario
from orchestrator.plan.grid import Grid
from orchestrator.plan.library import clean_preset
from orchestrator.plan.routing import Router
from orchestrator.plan.schema import MatrixFile
from orchestrator.plan.spec import AgentIdentity, AgentSettings, CallSpec, Route
from orchestrator.plan.values import MAX_INTEGER
from presets.model import Conditions, Preset, Range
from scenarios.model import CONTROL, Scenario, Script, control_script

MIN_CONTROLS_PER_ROUTE = 2
MAX_CONTROLS_PER_ROUTE = 8

_CELLS_KEPT = 10_000
_Shared = tuple[tuple[str, str, str], tuple[Hashable, ...], int, bool, int]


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
        return names, keys, self._preset_key(number), self._is_drawn[cell["preset"]], cell["scenario"]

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
            values["persona"][cell["persona"]], agent.dialogue, bargeintype, agent.policy
        )
        return control_script(script, -1 - number) if number < 0 else script

    def _conditions(self, key: tuple[int, int] | None) -> Conditions:
        """Takes a preset's key and a seed. None is a control call's."""
        return clean_preset().draw(0) if key is None else self._overlaid(key[0]).draw(key[1])

    def _overlay(self, number: int) -> Preset:
        cell = self._grid.cell(number)
        preset: Preset = self._values["preset"][cell["preset"]]
        if self._has_scenario_noise:
            preset = self._values["scenario"][cell["scenario"]].with_noise(preset)
        return preset.overlaid({name: self._values[name][cell[name]] for name in self._overlay_axes})


def _draft(shared: _Shared, run_seed: int, repeat: int) -> Draft:
    names, keys, preset_key, is_drawn, scenario = shared
    seed = call_seed(run_seed, *names, repeat)
    return "test", seed, repeat, (*keys, (preset_key, seed if is_drawn else 0), scenario)


def shuffled(count: int, seed: int) -> Iterator[int]:
    """Fisher-Yates a step at a time, on `random()`, the one method that Python keeps the same for a seed."""
    order, draw = array("I", range(count)), random.Random(seed).random
    for position in range(count):
        other = position + int(draw() * (count - position))
        yield order[other]
        order[other] = order[position]
