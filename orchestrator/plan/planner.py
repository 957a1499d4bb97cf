"""Checks a matrix given as a plain mapping, and plans its calls. It opens no file."""

import math
import secrets
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from operator import or_
from typing import Any

from orchestrator.errors import InputError
from orchestrator.plan.addresses import check_webhook_url
from orchestrator.plan.calls import CALL_S, Calls, TextCalls, joined
from orchestrator.plan.document.validation import validate
from orchestrator.plan.document.values import plain
from orchestrator.plan.estimate import estimate_s
from orchestrator.plan.feasibility import check_fit, check_size, check_sound, speech_destinations
from orchestrator.plan.inputs.audio import Blobs
from orchestrator.plan.inputs.cases import read_matrix_cases
from orchestrator.plan.matrix.axes import MAX_AXES, PRESET_FIELDS, Axis, Stored, read_axes
from orchestrator.plan.matrix.grid import Grid, ListedGrid, WholeGrid, read_rules
from orchestrator.plan.matrix.sampling import Coverage, draw_sample
from orchestrator.plan.matrix.schema import MAX_CALLS, MAX_DESTINATIONS, MAX_ROUTES, MAX_SECRETS, MatrixFile
from orchestrator.plan.protocols.text import TEXT
from orchestrator.plan.routes import Fillings, Router, WrittenRoute, read_route
from orchestrator.problems import Problems, child, refusal, shown
from orchestrator.spec import Destination, Plan, Webhook
from presets.model import WITHOUT_ECHO, Preset
from scenarios.language.registry import is_known, language_of

# Parts a matrix's cells into audio and text, and drops those that mean nothing on their route.

SOUND_AXES = ("persona", "preset", *PRESET_FIELDS)
_TEXT_SCENARIOS = "misheard-request, speakable-reply or spoken-injection"


def split_kinds(file: MatrixFile, grid: Grid, routes: Mapping[str, WrittenRoute]) -> tuple[Grid, Grid]:
    """The audio cells and the text cells, either of which may be none. Raises InputError."""
    axes, audio, text = grid.axes, copy(grid), copy(grid)
    on_text = _where(grid, "route", [routes[name].protocol == TEXT for name in axes["route"].values])
    in_words = _where(grid, "scenario", [s.suits_text for s in axes["scenario"].values])
    audio.kept, text.kept = grid.kept & ~on_text, grid.kept & on_text & in_words
    if file.sample is not None and on_text:
        raise refusal(
            "sample", "a text route runs every case", "remove it, or give text routes a matrix apart"
        )
    if not text.kept:
        has_route = any(route.protocol == TEXT for route in routes.values())
        _refuse_what_needs_text(file, has_route=has_route, has_audio=bool(audio.kept))
        return audio, text
    if "perturbation" in axes:
        audio.kept &= grid.where("perturbation", 0)
    if not audio.kept:
        _refuse_what_needs_audio(file, grid, in_words)
    # Cells that differ only in their sound are one cell in text.
    cells = grid.one_of_each(text.kept, [name for name in axes if name not in SOUND_AXES])
    text.kept = sum(1 << grid.number(cell) for cell in cells)
    return audio, text


def _where(grid: Grid, name: str, wanted: list[bool]) -> int:
    return reduce(or_, (grid.where(name, index) for index, is_so in enumerate(wanted) if is_so), 0)


def _refuse_what_needs_text(file: MatrixFile, *, has_route: bool, has_audio: bool) -> None:
    """An agent may have a text route that this matrix has no use for."""
    if not has_audio:
        raise refusal("matrix.scenario", "a text route has no sound to interrupt", f"use {_TEXT_SCENARIOS}")
    fix = (
        f"give cases, and the scenario {_TEXT_SCENARIOS}" if has_route else "add a route with protocol: text"
    )
    for field, value in {"matrix.perturbation": file.matrix.get("perturbation"), "cases": file.cases}.items():
        if value is not None:
            raise refusal(field, "this is for text calls, and the matrix makes none", f"{fix}, or remove it")


def _refuse_what_needs_audio(file: MatrixFile, grid: Grid, in_words: int) -> None:
    fix = "add a route that carries audio, or remove it"
    for name in SOUND_AXES:
        if name in grid.axes and len(grid.axes[name].values) > 1:
            raise refusal(child("matrix", name), "a text route has no sound to vary", fix)
    for index in grid.values_in(grid.kept & ~in_words, "scenario"):
        axis = grid.axes["scenario"]
        raise refusal(axis.fields[index], f"{shown(axis.labels[index])} needs audio", fix)


# Checks a matrix given as a plain mapping, and plans its calls. It opens no user's file and no variable.


@dataclass(frozen=True)
class Service:
    """What differs when a matrix is planned by the shared service."""

    stored: Stored
    max_calls: int
    accepted_before: bool = False
    """For a schedule's matrix. It is stored already, so refusing a credential in it would protect nothing."""


@dataclass(frozen=True)
class Planned:
    """A plan, with the cells that it was made from."""

    plan: Plan
    grid: Grid
    """Of its audio calls."""
    calls: Calls
    coverage: Coverage | None


def plain_matrix(mapping: object) -> dict[str, Any]:
    """A copy that JSON can hold. Raises InputError."""
    matrix = plain(mapping)
    if not isinstance(matrix, dict):
        cause = f"a matrix is a mapping, and this is {'text' if isinstance(matrix, str) else shown(matrix)}"
        raise refusal("", cause, "give it the keys agent and matrix; `talkover init` writes an example")
    return matrix


def plan_matrix(
    mapping: object, *, seed: int | None = None, service: Service | None = None, blobs: Blobs = lambda _: None
) -> Plan:
    """Raises InputError with everything that is wrong. `seed` replaces the matrix's own."""
    return plan_cells(mapping, seed=seed, service=service, blobs=blobs).plan


def plan_cells(
    mapping: object, *, seed: int | None = None, service: Service | None = None, blobs: Blobs = lambda _: None
) -> Planned:
    matrix = plain_matrix(mapping)
    if service and _mapping(matrix.get("agent")).get("command") is not None:
        fix = "remove it and keep the agent running, or use `talkover run` without --server"
        raise refusal("agent.command", "the service runs no commands", fix)
    stored, max_calls = (service.stored, service.max_calls) if service else ({}, MAX_CALLS)
    file, axes, routes = _read(
        matrix if seed is None else matrix | {"seed": seed}, stored, bool(service and service.accepted_before)
    )
    seed = secrets.randbits(32) if file.seed is None else file.seed
    written = {"matrix.exclude": file.matrix.get("exclude"), "exclude": file.exclude}
    excludes = {field: rules for field, rules in written.items() if rules is not None}
    grid: Grid
    if file.sample is None:
        grid, coverage = WholeGrid(axes, excludes, max_calls), None
    else:
        versions = {routes[name].version or file.agent.version for name in axes["route"].values}
        sample = draw_sample(
            axes, read_rules(axes, excludes), file.sample, seed, every_route=len(versions) > 1
        )
        grid, coverage = ListedGrid(axes, sample.rows), sample.coverage
        if len(sample.cover) > len(sample.rows):  # A mistake should not wait for the seed that draws it.
            _check(file, *split_kinds(file, ListedGrid(axes, sample.cover), routes), routes, blobs)
    grid, in_text = split_kinds(file, grid, routes)
    cases = read_matrix_cases(file.cases, blobs) if file.cases is not None else []
    texts = TextCalls(file, in_text, cases, seed, max_calls) if in_text.kept else None
    text_count = texts.count if texts else 0
    call_count = grid.kept.bit_count() * file.repeats + text_count
    if call_count > max_calls:
        cause = f"the matrix makes {call_count:,} calls, and a run may have {max_calls:,}"
        if file.sample and file.repeats == 1:
            raise refusal("sample", cause, "use a smaller sample")
        raise refusal("repeats", cause, "use fewer repeats or values, or split the matrix")

    routers, destinations, audio_fields = _check(file, grid, in_text, routes, blobs)
    if service:
        text_bytes = texts.stored_bytes() if texts else 0
        check_size(file, _both(grid, in_text), routers.values(), call_count, text_bytes)
    destinations += (speech := speech_destinations(grid) if grid.kept else [])
    if model := file.agent.dialogue.model:
        speech.append(Destination(model.url, model.secret_names, "agent.dialogue.model.url"))
        destinations.append(speech[-1])
    webhook = Webhook(file.webhook.url, file.webhook.secret) if file.webhook else None
    if webhook:
        destinations.append(Destination(webhook.url, frozenset([webhook.secret_name]), "webhook.url"))

    calls = Calls(file, grid, routers, seed)
    call_s, wall_s = estimate_s(file, grid, len(calls.controls)) if grid.kept else (0, 0)
    paced_s = (call_count + len(calls.controls)) / (file.agent.max_calls_per_s or math.inf)
    drafts = ([calls.drafts()] if grid.kept else []) + ([texts.drafts(calls)] if texts else [])
    secret_users = [*(r.secret_names for r in routers.values()), *(each.secret_names for each in speech)]
    plan = Plan(
        name=file.name or file.agent.name,
        labels=file.labels,
        agent_name=file.agent.name,
        max_concurrent_calls=file.agent.max_concurrent_calls,
        max_calls_per_s=file.agent.max_calls_per_s,
        seed=seed,
        gate=file.gate,
        matrix=matrix | {"agent": {key: value for key, value in matrix["agent"].items() if key != "command"}},
        call_count=call_count,
        control_count=len(calls.controls),
        calls=joined(*drafts),
        secret_names=frozenset(name for user in secret_users for name in user),
        axes={name: axis.labels for name, axis in axes.items() if grid.kept or name not in SOUND_AXES},
        estimated_call_s=call_s + text_count * CALL_S,
        estimated_wall_s=max(wall_s + text_count * CALL_S / file.agent.max_concurrent_calls, paced_s),
        webhook=webhook,
        destinations=tuple(destinations),
        audio_fields=audio_fields,
        versions=frozenset(router.version or file.agent.version for router in routers.values()),
        text_count=text_count,
    )
    return Planned(plan, grid, calls, coverage)


def _read(
    matrix: dict[str, Any], stored: Stored, accepted_before: bool
) -> tuple[MatrixFile, dict[str, Axis], dict[str, WrittenRoute]]:
    """Reads each section whatever is wrong with the others."""
    problems, routes = Problems(), {}
    with problems.gather():
        file = validate(MatrixFile, matrix, "")
    section = matrix.get("matrix")
    written = dict(list(_mapping(_mapping(matrix.get("agent")).get("routes")).items())[:MAX_ROUTES])
    if isinstance(section, dict):
        names = dict.fromkeys([*section, "scenario", "persona", "preset", "route"])
        names.pop("exclude", None)
        # With too many axes, that is the problem to report, and not each placeholder that names one.
        for name, route in written.items() if len(section) <= MAX_AXES + 1 else ():
            with problems.gather():
                routes[name] = read_route(name, route, names, accepted_before=accepted_before)
        with problems.gather():
            aloud = [name for name, route in written.items() if _mapping(route).get("protocol") != TEXT]
            usual = aloud if aloud and matrix.get("cases") is None else written
            tag = _mapping(matrix.get("agent")).get("language")
            axes = read_axes(section, written, stored, usual, language_of(tag if is_known(tag) else "en"))
    if isinstance(url := _mapping(matrix.get("webhook")).get("url"), str):
        with problems.gather():
            check_webhook_url(url, "webhook.url", accepted_before=accepted_before)
    problems.raise_any()
    return file, axes, routes


def _check(
    file: MatrixFile, audio: Grid, text: Grid, routes: dict[str, WrittenRoute], blobs: Blobs
) -> tuple[dict[int, Router], list[Destination], dict[str, str]]:
    """Raises InputError unless every kept cell can be dialled."""
    grid, axes, audio_fields = _both(audio, text), audio.axes, {}
    problems, routers, fillings = Problems(), {}, Fillings(axes)
    door, language = file.agent.dialogue.door, language_of(file.agent.language)
    if door and not (door.ready_when or language.is_whole):
        cause = f"nothing else tells a welcome from a refusal in {language.name}"
        problems.add("agent.dialogue.ready_when", cause, "give the words that let a caller in")
    for index in grid.values_in(grid.kept, "route"):
        with problems.gather():
            cells = grid.kept & grid.where("route", index)
            routers[index] = Router(routes[axes["route"].values[index]], grid, cells, fillings)
            routers[index].check_keys(file.agent.dialogue.answers)
    with problems.gather():
        destinations = _destinations(routers.values())
    if audio.kept:
        with problems.gather():
            check_fit(audio, file.agent.dialogue)
            audio_fields = check_sound(audio, file.agent, blobs)
        with problems.gather():
            _check_overlays(audio)
    problems.raise_any()
    return routers, destinations, audio_fields


def _both(audio: Grid, text: Grid) -> Grid:
    both = copy(audio)
    both.kept |= text.kept
    return both


def _destinations(routers: Collection[Router]) -> list[Destination]:
    if len({name for router in routers for name in router.secret_names}) > MAX_SECRETS:
        raise refusal("agent.routes", f"the routes name more than {MAX_SECRETS} secrets", "use fewer")
    problems = Problems()
    combinations: list[list[Destination]] = []
    for router in routers:
        with problems.gather():
            combinations += islice(router.destinations(), MAX_DESTINATIONS + 1 - len(combinations))
    if len(combinations) > MAX_DESTINATIONS:
        cause = f"the axes that choose a host or a secret make more than {MAX_DESTINATIONS:,} combinations"
        problems.add("agent.routes", cause, "use fewer values, or split the matrix")
    problems.raise_any()
    return list(dict.fromkeys(each for combination in combinations for each in combination))


def _mapping(value: object) -> Mapping[str, object]:
    return value if isinstance(value, dict) else {}


def _check_overlays(grid: Grid) -> None:
    """Each value has been checked alone. What is left is whether a preset has what these axes rely on."""
    names = [name for name in grid.axes if name in PRESET_FIELDS]
    needing_echo = 0
    for name in WITHOUT_ECHO.keys() & names:
        values = grid.axes[name].values
        idle = grid.where(name, values.index(WITHOUT_ECHO[name])) if WITHOUT_ECHO[name] in values else 0
        needing_echo |= grid.kept & ~idle
    for index in grid.values_in(needing_echo, "preset"):
        cell = grid.first(needing_echo & grid.where("preset", index))
        preset = grid.axes["preset"].values[index]
        overlaid = preset.model_copy(update={name: grid.axes[name].values[cell[name]] for name in names})
        try:
            validate(Preset, overlaid.model_dump(mode="json", exclude_unset=True), "matrix")
        except InputError as error:
            problem = error.problems[0]
            raise refusal(
                problem.field, f"with the preset {preset.name!r}, {problem.cause}", problem.fix
            ) from None
