"""Checks plain values against a model, and words what pydantic finds as problems."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from orchestrator.errors import InputError, Problem
from orchestrator.plan.document.values import as_number, as_text
from orchestrator.problems import MAX_PROBLEMS, Problems, child, from_validator, nearest, shown

Model = TypeVar("Model", bound=BaseModel)
Steps = tuple[str | int, ...]

_TYPES = {
    "int": ("a whole number", "write digits alone, with no unit"),
    "float": ("a number", "write digits with a decimal point and no unit"),
    "finite": ("a finite number", "write a number"),
    "bool": ("true or false", "write true or false"),
    "string": ("text", "write text, in quotes if it starts with a brace or holds ': '"),
    "dict": ("a mapping", "write keys and values, such as {key: value}"),
    "model": ("a mapping", "write keys and values, such as {key: value}"),
    "list": ("a list", "write it in square brackets, such as [a, b]"),
    "tuple": ("a list", "write it in square brackets, such as [a, b]"),
}


def validate(model: type[Model], value: object, field: str) -> Model:
    """A model reads `7` as text and `"1.10"` as a number where it needs to, and `true` never as 1."""
    try:
        result = model.model_validate(value)
    except ValidationError as error:
        details = error.errors(include_url=False)[: 4 * MAX_PROBLEMS]
        for detail in details:
            value = _respelled(value, _steps(value, detail), detail["type"])
        try:
            result = model.model_validate(value)
        except ValidationError as error:
            details = error.errors(include_url=False)[: 4 * MAX_PROBLEMS]
            raise InputError(*_problems(model, value, field, details)) from None
    problems = Problems()
    for place in _booleans_read_as_numbers(value, result, field):
        problems.add(place, "true or false is not a number", "write a number")
    problems.raise_any()
    return result


def _steps(value: Any, detail: ErrorDetails) -> Steps:
    """An error's location without the names that pydantic gives to the members of a union."""
    steps: list[str | int] = []
    missing = detail["loc"][-1:] if detail["type"] == "missing" else ()
    for step in detail["loc"][:-1] if missing else detail["loc"]:
        is_there = step in value if isinstance(value, dict) else type(value) is list and isinstance(step, int)
        if is_there:
            steps.append(step)
            value = value[step]
    return (*steps, *missing)


def _respelled(value: Any, steps: Steps, error_type: str) -> object:
    if error_type not in ("string_type", "value_error", "int_parsing", "tuple_type") or not steps:
        return value
    copy, leaf = value.copy(), value[steps[0]]
    if len(steps) > 1:
        copy[steps[0]] = _respelled(leaf, steps[1:], error_type)
    elif error_type == "string_type":
        copy[steps[0]] = as_text(leaf) if isinstance(leaf, int | float) else leaf
    elif error_type == "tuple_type":
        copy[steps[0]] = [as_text(leaf)] if isinstance(leaf, str | int | float) else leaf
    elif isinstance(leaf, dict) and leaf.keys() == {"min", "max"}:
        copy[steps[0]] = {key: _number(item) for key, item in leaf.items()}
    else:
        copy[steps[0]] = _number(leaf)
    return copy


def _number(value: object) -> object:
    number = as_number(value) if isinstance(value, str) else None
    return value if number is None else number


def _booleans_read_as_numbers(written: object, read: Any, field: str) -> Iterator[str]:
    if isinstance(written, bool) and type(read) in (int, float):
        yield field
    elif isinstance(written, dict) and isinstance(read, dict | BaseModel):
        fields = dict(read)
        for key, item in written.items():
            yield from _booleans_read_as_numbers(item, fields.get(key), child(field, key))
    elif isinstance(written, list) and isinstance(read, list | tuple):
        for index, (item, result) in enumerate(zip(written, read, strict=False)):
            yield from _booleans_read_as_numbers(item, result, child(field, index))


def _problems(
    model: type[BaseModel], value: object, field: str, details: list[ErrorDetails]
) -> list[Problem]:
    # Each member of a union complains of the same value, and a list complains of losing its bad items.
    first: dict[Steps, ErrorDetails] = {}
    for detail in details:
        first.setdefault(_steps(value, detail), detail)
    around = {steps[:length] for steps in first for length in range(len(steps))}
    return [
        _problem(model, steps, detail, child(field, *steps))
        for steps, detail in first.items()
        if steps not in around
    ]


def _problem(model: type[BaseModel], steps: Steps, detail: ErrorDetails, field: str) -> Problem:
    kind, context, given = detail["type"], detail.get("ctx", {}), detail["input"]
    match kind:
        case "value_error":
            return from_validator(field, context["error"])
        case "missing":
            return Problem(field, "this is required", f"add {steps[-1]}")
        case "extra_forbidden":
            keys = [key for key in _keys(model, steps[:-1], detail["loc"]) if key != steps[-1]]
            return Problem(field, "there is no such key", nearest(steps[-1], keys))
        case "literal_error" | "enum":
            valid = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return Problem(field, f"{shown(given)} is not known", nearest(given, valid))
        case "union_tag_invalid":
            valid, tag = context["expected_tags"].replace("'", "").split(", "), context["tag"]
            field = child(field, context["discriminator"].strip("'"))
            return Problem(field, f"{shown(tag)} is not known", nearest(tag, valid))
        case "union_tag_not_found":
            return Problem(field, f"the key {context['discriminator']} is required", "add it")
        case "less_than_equal" if context["le"] == 1 and 1 < float(given) <= 100:
            fix = f"for {float(given):g}%, write {float(given) / 100:g}"
            return Problem(field, f"{shown(given)} is not between 0 and 1", fix)
        case "too_short" | "string_too_short":
            return Problem(field, "this is empty", "give it a value")
        case "string_pattern_mismatch":
            return Problem(field, f"{shown(given)} has the wrong form", f"make it match {context['pattern']}")
    if kind.endswith(("_type", "_parsing", "_from_float", "_number")) and kind.split("_")[0] in _TYPES:
        expected, fix = _TYPES[kind.split("_")[0]]
        # Text where a mapping belongs may be a whole header, credential and all.
        found = "text" if isinstance(given, str) and expected == "a mapping" else shown(given)
        return Problem(field, f"expected {expected}, found {found}", fix)
    needed = detail["msg"].partition(" should ")[2]
    return Problem(
        field, f"{shown(given)} is out of bounds", f"it must {needed}" if needed else detail["msg"]
    )


def _keys(model: type[BaseModel], steps: Sequence[str | int], location: Steps) -> list[str]:
    """The keys that the mapping at `steps` may have. `location` names the member of a tagged union."""
    models = [model]
    for step in steps:
        fields = [m.model_fields[step] for m in models if isinstance(step, str) and step in m.model_fields]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    tagged = [m for m in models if len(location) > 1 and _tag(m) == location[-2]]
    return list(dict.fromkeys(key for m in tagged or models for key in m.model_fields))


def _tag(model: type[BaseModel]) -> object:
    required = (field.annotation for field in model.model_fields.values() if field.is_required())
    return next((get_args(each)[0] for each in required if get_origin(each) is Literal), None)


def _models_in(annotation: object) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]
