"""Checks a matrix given as a plain mapping, and plans its calls. It opens no user's file and no variable."""

import secrets
from collections.abc import Mapping
from itertools import islice
from typing import Any

from orchestrator.errors import InputError
from orchestrator.plan.axes import PRESET_FIELDS, Axis, read_axes
from orchestrator.plan.calls import Calls
from orchestrator.plan.estimate import estimate_s
from orchestrator.plan.grid import Grid
from orchestrator.plan.problems import Problems, from_validator, refusal, shown
from orchestrator.plan.routes import WrittenRoute, read_route
from orchestrator.plan.routing import Router
from orchestrator.plan.schema import MAX_CALLS, MAX_ROUTES, MatrixFile
from orchestrator.plan.spec import CallSpec, Plan
from orchestrator.plan.validation import validate
from orchestrator.plan.values import plain
from presets.model import Preset
from scenarios.model import TakeTurn

_CHECK_STEP = TakeTurn(do="take-turn", say=("Hello, can you tell me your opening hours?",))


def plan_matrix(mapping: object, *, seed: int | None = None) -> Plan:
    """Raises InputError with everything that is wrong. `seed` replaces the matrix's own."""
    matrix = plain(mapping)
    if not isinstance(matrix, dict):
        cause = f"a matrix is a mapping, and this is {'text' if isinstance(matrix, str) else shown(matrix)}"
        raise refusal("", cause, "give it the keys agent and matrix; `talkover init` writes an example")
    file, axes, routes = _read(matrix if seed is None else matrix | {"seed": seed})
    excludes = {"matrix.exclude": file.matrix.get("exclude"), "exclude": file.exclude}
    grid = Grid(axes, {field: rules for field, rules in excludes.items() if rules is not None})
    call_count = grid.kept.bit_count() * file.repeats
    if call_count > MAX_CALLS:
        cause = f"the matrix makes {call_count:,} calls, and a run may have {MAX_CALLS:,}"
        raise refusal("repeats", cause, "use fewer repeats or values, or split the matrix")

    problems, routers = Problems(), {}
    for index in grid.values_in(grid.kept, "route"):
        with problems.gather():
            cells = grid.kept & grid.where("route", index)
            routers[index] = Router(routes[axes["route"].values[index]], grid, cells)
    with problems.gather():
        _check_scripts(file, grid)
    with problems.gather():
        _check_overlays(grid)
    problems.raise_any()

    seed = secrets.randbits(32) if file.seed is None else file.seed
    calls = Calls(file, grid, routers, seed)
    call_s, wall_s = estimate_s(file, grid, len(calls.controls))
    return Plan(
        name=file.name or file.agent.name,
        labels=file.labels,
        agent_name=file.agent.name,
        max_concurrent_calls=file.agent.max_concurrent_calls,
        seed=seed,
        gate=file.gate,
        matrix=matrix,
        call_count=call_count,
        control_count=len(calls.controls),
        calls=calls,
        secret_names=frozenset(name for router in routers.values() for name in router.secret_names),
        axes={name: axis.labels for name, axis in axes.items()},
        estimated_call_s=call_s,
        estimated_wall_s=wall_s,
    )


def plan_check(plan: Plan) -> list[CallSpec]:
    """One short call on each route, set up as its first control call is."""
    checks: dict[str, CallSpec] = {}
    for control in islice(plan.calls(), plan.control_count):
        if control.route.name not in checks:
            script = control.script.model_copy(
                update={"name": "check", "check": "replies", "steps": (_CHECK_STEP,)}
            )
            checks[control.route.name] = control.model_copy(update={"purpose": "check", "script": script})
    return list(checks.values())


def _read(matrix: dict[str, Any]) -> tuple[MatrixFile, dict[str, Axis], dict[str, WrittenRoute]]:
    """Reads each section whatever is wrong with the others."""
    problems, routes = Problems(), {}
    with problems.gather():
        file = validate(MatrixFile, matrix, "")
    section = matrix.get("matrix")
    written = dict(list(_mapping(_mapping(matrix.get("agent")).get("routes")).items())[:MAX_ROUTES])
    if isinstance(section, dict):
        names = [
            name
            for name in dict.fromkeys([*section, "scenario", "persona", "preset", "route"])
            if name != "exclude"
        ]
        for name, route in written.items():
            with problems.gather():
                routes[name] = read_route(name, route, names)
        with problems.gather():
            axes = read_axes(section, written)
    problems.raise_any()
    return file, axes, routes


def _mapping(value: object) -> Mapping[str, object]:
    return value if isinstance(value, dict) else {}


def _check_scripts(file: MatrixFile, grid: Grid) -> None:
    kinds = grid.axes.get("bargeintype")
    cells = {k: grid.kept & grid.where("bargeintype", i) for i, k in enumerate(kinds.values)} if kinds else {}
    for kind, having in (cells or {None: grid.kept}).items():
        for index in grid.values_in(having, "scenario"):
            try:
                grid.axes["scenario"].values[index].script(
                    grid.axes["persona"].values[0], file.agent.dialogue, kind
                )
            except ValueError as error:
                raise InputError(from_validator("agent.dialogue", error)) from None


def _check_overlays(grid: Grid) -> None:
    """Each value has been checked alone. What is left is whether a preset has what these axes rely on."""
    names = [name for name in grid.axes if name in PRESET_FIELDS]
    for index in grid.values_in(grid.kept, "preset") if names else ():
        cell, preset = grid.first(grid.kept & grid.where("preset", index)), grid.axes["preset"].values[index]
        overlaid = preset.model_copy(update={name: grid.axes[name].values[cell[name]] for name in names})
        try:
            validate(Preset, overlaid.model_dump(mode="json", exclude_unset=True), "matrix")
        except InputError as error:
            problem = error.problems[0]
            raise refusal(
                problem.field, f"with the preset {preset.name!r}, {problem.cause}", problem.fix
            ) from None
