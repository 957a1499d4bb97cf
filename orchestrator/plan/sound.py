"""Checks that each call's sound can be made: its lines, its path and the user's audio in them."""

from collections.abc import Iterator
from functools import cache

from orchestrator.blobs import unpack
from orchestrator.errors import InputError
from orchestrator.plan.audio import AUDIO_FIELDS, Blobs, Reader, check_room, require_within_limits
from orchestrator.plan.axes import Axis
from orchestrator.plan.grid import Cell, Grid
from orchestrator.plan.problems import Problems, child, from_validator, refusal, shown
from orchestrator.plan.spec import Destination
from personas.model import Persona, missing_words, unspeakable
from presets.model import Preset
from presets.references import is_reference
from presets.values import BadValue
from scenarios.model import Dialogue
from scenarios.steps import CutIn

_CONFLICTING = ("echo_loss_db", "echo_delay_ms", "echo_control", "echo_source", "codec")
"""All that `Preset.conflict` reads."""
_BYSTANDER = Persona(name="bystander")
"""Whoever calls, a bystander has one of the built-in English voices."""


def check_sound(grid: Grid, dialogue: Dialogue, blobs: Blobs) -> dict[str, str]:
    """Gives each reference to the user's audio, with a field that holds it. Raises InputError."""
    problems, read, named = Problems(), Reader(blobs), list(_references(grid))
    references = {reference: field for _, reference, field in reversed(named)}
    require_within_limits(dict.fromkeys(references, 0), "matrix")
    stems = {}
    for (key, reference), field in {(key, ref): field for key, ref, field in reversed(named)}.items():
        if key != "noise" and (blob := read(reference, field)):
            stems[reference] = frozenset(unpack(blob))
            if key == "room":
                with problems.gather():
                    check_room(reference, blob, field)
    with problems.gather():
        _check_lines(grid, dialogue, stems)
    with problems.gather():
        _check_paths(grid)
    problems.raise_any()
    return references


def speech_destinations(grid: Grid) -> list[Destination]:
    found = []
    for index in _speakers(grid):
        if endpoint := grid.axes["persona"].values[index].endpoint:
            field = child(grid.axes["persona"].fields[index], "voice", "endpoint")
            found.append(Destination(endpoint[0], frozenset(filter(None, endpoint[1:])), field))
    return found


def recordings_of(persona: Persona) -> str | None:
    return getattr(persona.voice, "recordings", None)


def _speakers(grid: Grid) -> list[int]:
    """The first persona makes the control calls, even if all of its cells are excluded."""
    return sorted({0, *grid.values_in(grid.kept, "persona")})


def _references(grid: Grid) -> Iterator[tuple[str, str, str]]:
    """Each with its key before it and its field after it."""
    personas, presets = grid.axes["persona"], grid.axes["preset"]
    for index in _speakers(grid):
        if reference := recordings_of(personas.values[index]):
            yield "recordings", reference, child(personas.fields[index], "voice", "recordings")
    for key in AUDIO_FIELDS:
        # An axis replaces what every preset says.
        axis = grid.axes.get(key, presets)
        for index in grid.values_in(grid.kept, axis.name):
            value, field = axis.values[index], axis.fields[index]
            if axis is presets:
                value, field = getattr(value, key), child(field, key)
            for name in filter(is_reference, [value] if isinstance(value, str) else value or ()):
                yield key, name, field
    scenarios = grid.axes["scenario"]
    for index in grid.values_in(grid.kept, "scenario"):
        for number, step in enumerate(scenarios.values[index].steps):
            if reference := getattr(step, "recording", None):
                yield "recording", reference, child(scenarios.fields[index], "steps", number, "recording")


def _check_lines(grid: Grid, dialogue: Dialogue, stems: dict[str, frozenset[str]]) -> None:
    personas, scenarios, kinds = grid.axes["persona"], grid.axes["scenario"], grid.axes.get("bargeintype")
    by_kind = {kind: grid.where("bargeintype", i) for i, kind in enumerate(kinds.values)} if kinds else {}

    def source(text: str, scenario: int) -> str:
        for name in scenarios.values[scenario].lines:
            if dialogue.lines.get(name) == text:
                return child("agent.dialogue.lines", name)
        return "agent.dialogue.hotwords" if text in dialogue.hotwords else scenarios.fields[scenario]

    @cache
    def lines(scenario: int, kind: str | None) -> dict[str, str]:
        """Each with the field that it comes from."""
        script = scenarios.values[scenario].script(personas.values[0], dialogue, kind)
        return {text: source(text, scenario) for text in script.lines if text != dialogue.ask_for_long_answer}

    # Personas that share a voice can say the same things.
    problems, tried = Problems(), dict[object, set[str]]()
    for index in _speakers(grid):
        persona, cells = personas.values[index], grid.kept & grid.where("persona", index)
        said = {dialogue.ask_for_long_answer: "agent.dialogue.ask_for_long_answer"}
        for kind, having in (by_kind or {None: cells}).items():
            for scenario in grid.values_in(cells & having, "scenario"):
                said |= lines(scenario, kind)
        known, done = stems.get(recordings_of(persona) or ""), tried.setdefault(persona.voice, set())
        for text in [text for text in said if text not in done]:
            done.add(text)
            if why := unspeakable(persona, text) or (known and _unrecorded(persona, known, text)):
                problem = from_validator(said[text], why)
                cause = f"the persona {shown(persona.name)} cannot say {shown(text)}: {problem.cause}"
                problems.add(problem.field, cause, problem.fix)
    for scenario in grid.values_in(grid.kept, "scenario"):
        for step in scenarios.values[scenario].steps_for(dialogue):
            if (
                isinstance(step, CutIn)
                and step.bystander
                and (why := unspeakable(_BYSTANDER, step.bystander))
            ):
                problem = from_validator(source(step.bystander, scenario), why)
                cause = f"a bystander cannot say {shown(step.bystander)}: {problem.cause}"
                problems.add(problem.field, cause, problem.fix)
    problems.raise_any()


def _unrecorded(persona: Persona, stems: frozenset[str], text: str) -> BadValue | None:
    if not (missing := missing_words(persona, stems, text)):
        return None
    return BadValue(
        f"its recordings lack {', '.join(map(shown, missing[:10]))}",
        "add files named for the line or its words, or change the line",
    )


def _check_paths(grid: Grid) -> None:
    presets = grid.axes["preset"]
    overlays = sorted(
        (grid.axes[n] for n in _CONFLICTING if n in grid.axes), key=lambda axis: len(axis.values)
    )
    own = [name for name in _CONFLICTING if name not in grid.axes]
    alike: dict[object, int] = {}
    for index in grid.values_in(grid.kept, "preset"):
        key = tuple(getattr(presets.values[index], name) for name in own)
        alike[key] = alike.get(key, 0) | grid.kept & grid.where("preset", index)
    problems = Problems()
    for cells in alike.values():
        preset: Preset = presets.values[grid.first(cells)["preset"]]
        for chosen in _combinations(grid, cells, overlays):
            values = {name: grid.axes[name].values[index] for name, index in chosen.items()}
            if why := preset.model_copy(update=values).conflict():
                problems.extend(_conflict(grid, cells, chosen, why).problems)
                break
    problems.raise_any()


def _combinations(grid: Grid, cells: int, axes: list[Axis]) -> Iterator[Cell]:
    """Those on these axes that some cell has. The longest axis comes last, where a value costs least."""
    if not axes:
        yield {}
        return
    name, rest = axes[0].name, axes[1:]
    for index in grid.values_in(cells, name):
        for others in _combinations(grid, cells & grid.where(name, index) if rest else cells, rest):
            yield {name: index} | others


def _conflict(grid: Grid, cells: int, chosen: Cell, why: BadValue) -> InputError:
    for name, index in chosen.items():
        cells &= grid.where(name, index)
    chosen = {"preset": grid.first(cells)["preset"]} | chosen
    where = " and ".join(f"{name} {shown(grid.axes[name].labels[index])}" for name, index in chosen.items())
    last = list(chosen)[-1]
    problem = from_validator(grid.axes[last].fields[chosen[last]], why)
    fix = problem.fix + (", or exclude these cells" if len(chosen) > 1 else "")
    return refusal(problem.field, f"with {where}, {problem.cause}", fix)
