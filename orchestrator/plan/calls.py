"""Turns the cells of a checked matrix into calls, in dialling order."""

import hashlib
import random
from array import array
from collections.abc import Iterator
from itertools import islice

from orchestrator.plan.axes import AGENT_SETTINGS, CUSTOM, PRESET_FIELDS
from orchestrator.plan.grid import Cell, Grid, key_on
from orchestrator.plan.library import clean_preset
from orchestrator.plan.routing import Router
from orchestrator.plan.schema import MatrixFile
from orchestrator.plan.spec import AgentIdentity, AgentSettings, CallSpec, Purpose, Route, Shared
from orchestrator.plan.values import MAX_INTEGER
from personas.model import Persona
from presets.model import Conditions, Preset, Range
from scenarios.model import CONTROL, Scenario, Script

MIN_CONTROLS_PER_ROUTE = 2
MAX_CONTROLS_PER_ROUTE = 8


def call_seed(run_seed: int, scenario: str, persona: str, preset: str, repeat: int) -> int:
    """Agent settings and routes are left out, so that each of them meets the same audio."""
    identity = f"{run_seed}\0{scenario}\0{persona}\0{preset}\0{repeat}".encode()
    return int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest()) & MAX_INTEGER


class Calls:
    """Each part of a call is made when it is first needed, and shared by all the calls that have it."""

    def __init__(self, file: MatrixFile, grid: Grid, routers: dict[int, Router], seed: int) -> None:
        self._file, self._grid, self._routers, self._seed = file, grid, routers, seed
        self._values = {name: axis.values for name, axis in grid.axes.items()}
        self._setting_axes = [name for name, axis in grid.axes.items() if axis.is_agent_setting]
        self._custom_axes = [name for name in grid.axes if name.startswith(CUSTOM)]
        self._overlay_axes = [name for name in grid.axes if name in PRESET_FIELDS]
        self._settings_key = key_on(self._setting_axes)
        self._preset_key = key_on(["preset", *self._overlay_axes])
        self._routes = Shared[Route]()
        self._settings = Shared[AgentSettings]()
        self._presets = Shared[tuple[Preset, Conditions | None]]()
        self._scripts = Shared[Script]()
        agent = file.agent
        versions = {index: router.version or agent.version for index, router in routers.items()}
        agents = {
            v: AgentIdentity(name=agent.name, version=v, metadata=agent.metadata) for v in versions.values()
        }
        self._agents = {index: agents[version] for index, version in versions.items()}
        self.controls = list(self._controls())

    def __call__(self) -> Iterator[CallSpec]:
        yield from self.controls
        cells, repeats, values = array("I", self._grid.numbers()), self._file.repeats, self._values
        for number in _shuffled(len(cells) * repeats, self._seed):
            cell, repeat = self._grid.cell(cells[number // repeats]), number % repeats
            scenario, persona = values["scenario"][cell["scenario"]], values["persona"][cell["persona"]]
            yield self._spec("test", cell, scenario, persona, *self._preset(cell), repeat)

    def _controls(self) -> Iterator[CallSpec]:
        persona, clean = self._values["persona"][0], clean_preset()
        for router in self._routers.values():
            each_setting = self._grid.one_of_each(router.cells, self._custom_axes)
            cells = list(islice(each_setting, MAX_CONTROLS_PER_ROUTE))
            for number in range(max(len(cells), MIN_CONTROLS_PER_ROUTE)):
                repeat, index = divmod(number, len(cells))
                yield self._spec("control", cells[index], CONTROL, persona, clean, clean.draw(0), repeat)

    def _spec(
        self,
        purpose: Purpose,
        cell: Cell,
        scenario: Scenario,
        persona: Persona,
        preset: Preset,
        fixed: Conditions | None,
        repeat: int,
    ) -> CallSpec:
        settings = self._agent_settings(cell)
        key = (scenario.name, persona.name, settings.bargeintype == "hotword")
        if key not in self._scripts:
            self._scripts[key] = scenario.script(persona, self._file.agent.dialogue, settings.bargeintype)
        seed = call_seed(self._seed, scenario.name, persona.name, preset.name, repeat)
        # The parts are models already, so none is checked again or copied; model_construct is slower.
        return CallSpec(
            purpose=purpose,
            agent=self._agents[cell["route"]],
            route=self._route(cell),
            settings=settings,
            persona=persona,
            script=self._scripts[key],
            conditions=fixed or preset.draw(seed),
            limits=self._file.limits,
            seed=seed,
            repeat=repeat,
        )

    def _route(self, cell: Cell) -> Route:
        router = self._routers[cell["route"]]
        key = router.key(cell)
        if key not in self._routes:
            self._routes[key] = router.route(cell)
        return self._routes[key]

    def _agent_settings(self, cell: Cell) -> AgentSettings:
        key = self._settings_key(cell)
        if key not in self._settings:
            asked = {name: self._values[name][cell[name]] for name in self._setting_axes}
            self._settings[key] = AgentSettings(
                **{name: asked.get(name) for name in AGENT_SETTINGS},
                custom={name.removeprefix(CUSTOM): asked[name] for name in self._custom_axes},
            )
        return self._settings[key]

    def _preset(self, cell: Cell) -> tuple[Preset, Conditions | None]:
        """The cell's preset with its axes laid over it, and its conditions if nothing is left to draw."""
        key = self._preset_key(cell)
        if key not in self._presets:
            overlay = {name: self._values[name][cell[name]] for name in self._overlay_axes}
            preset = self._values["preset"][cell["preset"]].model_copy(update=overlay)
            ranged = any(isinstance(value, Range) for _, value in preset)
            self._presets[key] = (preset, None if ranged else preset.draw(0))
        return self._presets[key]


def _shuffled(count: int, seed: int) -> Iterator[int]:
    """Fisher-Yates a step at a time, on `random()`, the one method that Python keeps the same for a seed."""
    order, draw = array("I", range(count)), random.Random(seed).random
    for position in range(count):
        other = position + int(draw() * (count - position))
        yield order[other]
        order[other] = order[position]
