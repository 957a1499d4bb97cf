"""Reads the `matrix` section: each axis and its values."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel, Field

from orchestrator.errors import InputError
from orchestrator.plan.document.validation import validate
from orchestrator.plan.document.values import as_number, as_text
from orchestrator.plan.inputs.audio import AUDIO_FIELDS, label_for, refuse_path, swap_value
from orchestrator.plan.matrix.library import Library, clean_preset
from orchestrator.plan.matrix.schema import MAX_AXIS_VALUES, Section, Single
from orchestrator.problems import Problems, child, nearest, refusal, shown
from orchestrator.spec import Scalar
from personas.model import Persona
from presets.model import Preset, Range, label_of
from scenarios.language.base import Language
from scenarios.language.perturbations import Perturbation
from scenarios.script.model import CONTROL, BargeInType, Scenario

CUSTOM = "settings."
MAX_AXES = 50
PRESET_FIELDS = tuple(name for name in Preset.model_fields if name not in ("name", "description"))

_CUSTOM_NAME = re.compile(r"settings\.[A-Za-z0-9_][A-Za-z0-9_.-]{0,79}")
_EVERY_PRESET_FIELD = Preset().model_dump()
_Reader = Callable[[object, str], Any]
Stored = Mapping[str, Mapping[str, object]]
"""Users' library entries, by kind and name."""


class _Settings(Section):
    bargeintype: BargeInType | None = None
    bargein: bool | None = None
    kill_on_barge_in: bool | None = None
    endpointing_ms: int | None = Field(None, ge=0, le=60_000)


class _Custom(Section):
    value: Single


class _Perturbed(Section):
    value: Perturbation


AGENT_SETTINGS = tuple(_Settings.model_fields)
AXES = ("scenario", "persona", "preset", "route", "perturbation", *AGENT_SETTINGS, *PRESET_FIELDS)


@dataclass(frozen=True)
class Axis:
    name: str
    values: tuple[Any, ...]
    fields: tuple[str, ...]
    """Where each value is written."""

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """Each value as it is shown, sent and matched. No two are the same."""
        labels = tuple(_label_on(self.name, value) for value in self.values)
        # A preset holds every number as a float, though the matrix said 20 and not 20.0.
        return tuple(text.removesuffix(".0") for text in labels) if self.name in PRESET_FIELDS else labels

    @property
    def is_agent_setting(self) -> bool:
        return self.name in AGENT_SETTINGS or self.name.startswith(CUSTOM)

    def index_of(self, written: object) -> int | None:
        """Where the value that an exclusion or a route's map mentions is, however it is spelled."""
        if self.name in AUDIO_FIELDS and (found := label_for(written, self._indexes)):
            return self._indexes[found]
        if self.name in PRESET_FIELDS and not isinstance(written, Scalar):
            with suppress(InputError):
                written = _preset_field(self.name, written, "")
        text = label(written)
        if text in self._indexes:
            return self._indexes[text]
        if text.lower() in ("true", "false") and text.lower() in self._indexes:
            return self._indexes[text.lower()]
        return self._numbers.get(as_number(text))

    @cached_property
    def _indexes(self) -> dict[str, int]:
        return {text: index for index, text in enumerate(self.labels)}

    @cached_property
    def _numbers(self) -> dict[object, int]:
        return {value: index for index, value in enumerate(self.values) if type(value) in (int, float)}


def label(value: object) -> str:
    match value:
        case Scenario() | Persona() | Preset():
            return value.name
        case Range():
            return f"{value.min:.15g} to {value.max:.15g}"
        case tuple():
            return "+".join(sorted(map(label_of, value))) or "none"
        case None:
            return "null"
    return as_text(value)


def _label_on(name: str, value: object) -> str:
    return label_of(value) if name in AUDIO_FIELDS and isinstance(value, str) else label(value)


def read_axes(
    section: dict[str, object],
    routes: Collection[str],
    stored: Stored,
    usual_routes: Collection[str],
    language: Language,
) -> dict[str, Axis]:
    """`usual_routes` are those dialled if the section names none."""
    problems, axes = Problems(), {}
    written = {name: values for name, values in section.items() if name != "exclude"}
    if len(written) > MAX_AXES:
        raise refusal("matrix", f"there are more than {MAX_AXES} axes", "move fixed facts to agent.metadata")
    if "scenario" not in written:
        problems.add("matrix.scenario", "this is required", "add one, such as scenario: interrupt")
    defaults = {"persona": "calm", "preset": "clean"} | ({"route": list(usual_routes)} if routes else {})
    for name, values in (written | {k: v for k, v in defaults.items() if k not in written}).items():
        with problems.gather():
            axes[name] = _axis(name, values, _reader(name, routes, stored, language))
    problems.raise_any()
    if axis := axes.get("perturbation"):
        fields = {"clean": "matrix.perturbation"} | dict(zip(axis.values, axis.fields, strict=True))
        axes["perturbation"] = Axis("perturbation", tuple(fields), tuple(fields.values()))
    return axes


def _axis(name: str, written: object, read: _Reader) -> Axis:
    field = child("matrix", name)
    if written is None or written == []:
        raise refusal(field, "the axis has no values", "give it one or more, or remove it")
    items = (
        {child(field, i): v for i, v in enumerate(written)} if isinstance(written, list) else {field: written}
    )
    if len(items) > MAX_AXIS_VALUES:
        raise refusal(field, f"the axis has more than {MAX_AXIS_VALUES:,} values", "split the matrix")
    problems = Problems()
    seen: dict[str, tuple[str, object]] = {}
    for place, item in items.items():
        with problems.gather():
            value = read(item, place)
            first_place, first = seen.setdefault(text := _label_on(name, value), (place, value))
            is_named = name in AUDIO_FIELDS or isinstance(value, Scenario | Persona | Preset)
            if first_place != place and is_named and first != value:
                raise refusal(place, f"{first_place} is also named {shown(text)}", "rename one of them")
            if first_place != place:
                fix = "remove one; to place each call more than once, set repeats"
                raise refusal(place, f"{shown(text)} is already at {first_place}", fix)
    problems.raise_any()
    return Axis(name, tuple(value for _, value in seen.values()), tuple(place for place, _ in seen.values()))


def _reader(name: str, routes: Collection[str], stored: Stored, language: Language) -> _Reader:
    if name == "scenario":
        return partial(_scenario, Library(name, Scenario, stored.get(name), language))
    if name == "persona":
        return Library(name, Persona, stored.get(name), language).resolve
    if name == "preset":
        return partial(_preset, Library(name, Preset, stored.get(name)))
    if name == "route":
        return partial(_route, routes)
    if name == "perturbation":
        return partial(_one_field, _Perturbed, "value")
    if name in AGENT_SETTINGS:
        return partial(_setting, name)
    if name in PRESET_FIELDS:
        return partial(_preset_field, name)
    field = child("matrix", name)
    if name.removeprefix(CUSTOM) in AGENT_SETTINGS:
        raise refusal(field, "this setting has an axis of its own", f"write {name.removeprefix(CUSTOM)}")
    if _CUSTOM_NAME.fullmatch(name):
        return partial(_one_field, _Custom, "value")
    if name == "settings" or name.startswith(CUSTOM):
        fix = "write one key for each, with letters, digits and _, such as settings.commit_ms: [100, 300]"
        raise refusal(field, "this does not name a setting", fix)
    if name in ("cases", "sample", "repeats", "seed", "limits", "gate"):
        raise refusal(field, "this is not an axis", "move it out of matrix, to the top level")
    fix = f"{nearest(name, [*AXES, 'exclude'])}; a setting of your own agent is settings.NAME"
    raise refusal(field, "there is no such axis", fix)


def _scenario(library: Library[Scenario], value: object, field: str) -> Scenario:
    scenario = library.resolve(value, field)
    if scenario.name == CONTROL.name:
        raise refusal(field, f"control calls use the name {CONTROL.name!r}", "rename this scenario")
    return scenario


def _preset(library: Library[Preset], value: object, field: str) -> Preset:
    preset = library.resolve(value, field)
    if preset.name == "clean" and preset.draw(0) != clean_preset().draw(0):
        raise refusal(field, "control calls use the name 'clean' for an untouched path", "rename this preset")
    return preset


def _route(routes: Collection[str], value: object, field: str) -> str:
    if routes and as_text(value) not in routes:
        raise refusal(field, f"agent.routes has no route {shown(value)}", nearest(value, routes))
    return as_text(value)


def _setting(name: str, value: object, field: str) -> object:
    if name == "bargeintype" and as_text(value).lower() in ("off", "false", "no", "disabled"):
        raise refusal(field, f"{shown(value)} is not a kind of barge-in", "write bargein: false")
    if value is None:
        raise refusal(field, "an agent setting cannot be empty", "give a value, or remove the axis")
    return _one_field(_Settings, name, value, field)


def _preset_field(name: str, value: object, field: str) -> object:
    if name in AUDIO_FIELDS:
        swap_value(value, field, name, refuse_path)
    # Every other field is given too, so that no rule on a pair of them speaks before a preset is known.
    return _one_field(Preset, name, value, field, _EVERY_PRESET_FIELD)


def _one_field(
    model: type[BaseModel], name: str, value: object, field: str, rest: dict[str, Any] | None = None
) -> object:
    try:
        return getattr(validate(model, (rest or {}) | {name: value}, field), name)
    except InputError as error:
        inner = child(field, name)
        raise InputError(
            *(replace(p, field=p.field.replace(inner, field, 1)) for p in error.problems)
        ) from None
