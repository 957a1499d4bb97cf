"""Refuses a matrix whose calls do not fit the dialogue, cannot be rendered, or are too much to store."""

import math
from collections.abc import Collection, Iterator
from functools import cache

from orchestrator.errors import InputError
from orchestrator.plan.document.values import as_text, stored_bytes, text_bytes
from orchestrator.plan.inputs.audio import AUDIO_FIELDS, Blobs, Reader, check_room, require_within_limits
from orchestrator.plan.inputs.blobs import unpack
from orchestrator.plan.matrix.axes import CUSTOM, Axis
from orchestrator.plan.matrix.grid import Cell, Grid
from orchestrator.plan.matrix.library import built_in
from orchestrator.plan.matrix.schema import AgentSection, MatrixFile
from orchestrator.plan.routes import Router
from orchestrator.problems import Problems, child, from_validator, nearest, refusal, shown
from orchestrator.spec import Destination
from personas.model import Persona, missing_words, unspeakable
from presets.model import BadValue, Preset, is_reference
from scenarios.language.base import Language
from scenarios.language.english import ENGLISH
from scenarios.language.registry import bystander_for, language_of, plainly_other
from scenarios.script.coherence import Flaw
from scenarios.script.model import Dialogue, Misfit, Scenario
from scenarios.script.steps import CutIn

# Checks that the agent's dialogue fits the matrix's scenarios.


def check_fit(grid: Grid, dialogue: Dialogue) -> None:
    problems, scenarios, kinds = Problems(), grid.axes["scenario"].values, grid.axes.get("bargeintype")
    known = _line_names(scenarios) if dialogue.lines else {}
    for name in dialogue.lines:
        if name not in known:
            field = child("agent.dialogue.lines", name)
            problems.add(field, "no scenario has a line of this name", nearest(name, known))
    cells = {k: grid.kept & grid.where("bargeintype", i) for i, k in enumerate(kinds.values)} if kinds else {}
    found: dict[object, Flaw] = {}
    for kind, having in (cells or {None: grid.kept}).items():
        for index in grid.values_in(having, "scenario"):
            try:
                scenarios[index].script(grid.axes["persona"].values[0], dialogue, kind)
            except Misfit as misfit:
                found.setdefault(misfit.flaw.place, misfit.flaw)
    for place, cause, fix in found.values():
        problems.add(child("agent.dialogue", *place), cause, fix)
    problems.raise_any()


def _line_names(scenarios: tuple[Scenario, ...]) -> dict[str, None]:
    """Built-in ones count even if unused, so that one `agent` section can serve many matrices."""
    of_library = (body.get("lines", {}) for body in built_in("scenario").values())
    return dict.fromkeys(name for lines in (*(s.lines for s in scenarios), *of_library) for name in lines)


# Checks that each call's sound can be made: its lines, its path and the user's audio in them.

_CONFLICTING = ("echo_loss_db", "echo_delay_ms", "echo_control", "echo_source", "codec")
"""All that `Preset.conflict` reads."""


def check_sound(grid: Grid, agent: AgentSection, blobs: Blobs) -> dict[str, str]:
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
        _check_language(grid, agent)
        _check_lines(grid, agent, stems)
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


def _check_language(grid: Grid, agent: AgentSection) -> None:
    """A voice makes gibberish of another language, and a stop for gibberish shows nothing."""
    problems, language, personas = Problems(), language_of(agent.language), grid.axes["persona"]
    for index in _speakers(grid):
        persona = personas.values[index]
        if persona.locale and (own := language_of(persona.locale.partition("_")[0])) is not language:
            cause = f"the voice of {shown(persona.name)} speaks {own.name}, and the agent {language.name}"
            fix = f"give the persona a voice for {language.name}, or set agent.language to {own.code}"
            problems.add(child(personas.fields[index], "voice"), cause, fix)
    if not language.is_whole:
        for field, text in dict(_left_in_english(grid, agent.dialogue)).items():
            problems.add(field, f"the built-in line {shown(text)} is English", f"set it in {language.name}")
    problems.raise_any()


def _left_in_english(grid: Grid, dialogue: Dialogue) -> Iterator[tuple[str, str]]:
    """The field that would replace each such line, and its text."""
    if "ask_for_long_answer" not in dialogue.model_fields_set:
        yield "agent.dialogue.ask_for_long_answer", dialogue.ask_for_long_answer
    english = {line for body in built_in("scenario").values() for line in body.get("lines", {}).items()}
    for index in grid.values_in(grid.kept, "scenario"):
        scenario: Scenario = grid.axes["scenario"].values[index]
        if "longest_hotword" in scenario.named_lines and not dialogue.hotwords:
            yield "agent.dialogue.hotwords", ENGLISH.vocabulary.own_lines["hotword"]
        for name, text in scenario.lines.items():
            if (name, text) in english and name not in dialogue.lines and not text.isdigit():
                yield child("agent.dialogue.lines", name), text


def _in_other_language(persona: Persona, text: str, language: Language) -> BadValue | None:
    if not (persona.locale and language.is_whole and (other := plainly_other(text, language))):
        return None
    fix = f"write it in {language.name}, or set agent.language to {other.code}"
    return BadValue(f"it is {other.name}, and the voice speaks {language.name}", fix)


def _check_lines(grid: Grid, agent: AgentSection, stems: dict[str, frozenset[str]]) -> None:
    dialogue, language = agent.dialogue, language_of(agent.language)
    personas, scenarios, kinds = grid.axes["persona"], grid.axes["scenario"], grid.axes.get("bargeintype")
    by_kind = {kind: grid.where("bargeintype", i) for i, kind in enumerate(kinds.values)} if kinds else {}

    def source(text: str, scenario: int) -> str:
        for name in scenarios.values[scenario].lines:
            if dialogue.lines.get(name) == text:
                return child("agent.dialogue.lines", name)
        for number, answer in enumerate(dialogue.answers):
            if answer.say == text:
                return child("agent.dialogue.answers", number, "say")
        return "agent.dialogue.hotwords" if text in dialogue.hotwords else scenarios.fields[scenario]

    @cache
    def lines(scenario: int, kind: str | None) -> dict[str, str]:
        """Each with the field that it comes from."""
        script = scenarios.values[scenario].script(
            personas.values[0], dialogue, kind, language=agent.language
        )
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
            if (
                why := _in_other_language(persona, text, language)
                or unspeakable(persona, text)
                or (known and _unrecorded(persona, known, text))
            ):
                problem = from_validator(said[text], why)
                cause = f"the persona {shown(persona.name)} cannot say {shown(text)}: {problem.cause}"
                problems.add(problem.field, cause, problem.fix)
    other = bystander_for(personas.values[0], language)
    for scenario in grid.values_in(grid.kept, "scenario"):
        for step in scenarios.values[scenario].steps_for(dialogue):
            if (
                isinstance(step, CutIn)
                and step.bystander
                and (
                    why := _in_other_language(other, step.bystander, language)
                    or unspeakable(other, step.bystander)
                )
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


# Refuses a matrix whose calls, though few enough, would be too much to store. It makes none of them.

MAX_RUN_BYTES = 200_000_000


def check_size(
    file: MatrixFile, grid: Grid, routers: Collection[Router], call_count: int, case_bytes: int
) -> None:
    """Each kind of part counts as its largest, times the number of its variants."""
    agent, axes, cell_count = file.agent, grid.axes, grid.kept.bit_count()
    versions = {router.version or agent.version or "" for router in routers}

    def variants(names: Collection[str]) -> int:
        return min(cell_count, math.prod(len(axes[name].values) for name in names))

    def longest(name: str) -> str:
        return max(axes[name].labels, key=text_bytes)

    settings = [name for name, axis in axes.items() if axis.is_agent_setting]
    hotword_bytes = text_bytes(agent.dialogue.hotwords[0]) if agent.dialogue.hotwords else 0
    # Each script holds the hotwords, and any of its steps may say the first.
    script_bytes = stored_bytes(agent.dialogue.ask_for_long_answer + "".join(agent.dialogue.hotwords)) + max(
        sum(len(step.model_dump_json().encode()) + hotword_bytes for step in each.steps_for(agent.dialogue))
        + text_bytes(each.name)
        for each in (axes["scenario"].values[index] for index in grid.values_in(grid.kept, "scenario"))
    )
    script_bytes += len(door.model_dump_json().encode()) if (door := agent.dialogue.door) else 0
    metadata_bytes = sum(stored_bytes(name + as_text(value)) for name, value in agent.metadata.items())
    settings_bytes = sum(stored_bytes(name + longest(name)) for name in settings if name.startswith(CUSTOM))
    # Every call's row has these names, and a path drawn for one call has the preset's again.
    names = map(longest, ("route", "persona", "scenario", "preset", "preset"))
    name_bytes = sum(map(text_bytes, (agent.name, max(versions, key=text_bytes), *names)))
    sizes = {
        ("agent.metadata", "the metadata of each version"): len(versions) * metadata_bytes,
        ("agent.routes", "the routes, as filled in for each cell"): sum(
            router.most_variants * router.largest_bytes for router in routers
        ),
        ("matrix", "the combinations of settings"): variants(settings) * settings_bytes,
        ("matrix.scenario", "the scenarios, as each persona plays them"): script_bytes
        * variants(axes.keys() & {"scenario", "persona", "bargeintype"}),
        ("cases", "the cases, under each perturbation"): case_bytes,
        ("matrix", "the names on each call"): call_count * name_bytes,
    }
    if (total := sum(sizes.values())) > MAX_RUN_BYTES:
        field, largest = max(sizes, key=sizes.__getitem__)
        cause = (
            f"the calls would take up to {math.ceil(total / 10**6):,} MB to describe, and a run may take "
            f"{MAX_RUN_BYTES // 10**6} MB; the largest share is {largest}"
        )
        raise refusal(field, cause, "shorten the texts, vary fewer axes, or split the matrix")
