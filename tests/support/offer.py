"""What talkover offers to programs, as flat facts, so that two versions can be held against each other."""

import json
from dataclasses import fields, is_dataclass
from inspect import Parameter, isclass, isroutine, signature
from types import SimpleNamespace
from typing import get_args

import typer
from sqlalchemy import inspect

from api.cli.main import app
from orchestrator.plan.matrix.library import MODELS, built_in
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.settings import Settings
from orchestrator.store.schema.views import VIEW_NAMES
from scenarios.checks.registry import all_checks
from scenarios.record.trace import EVENT_TYPES, TraceEvent
from scenarios.verdict import FailureKind

DEMANDS = "demands"


def broken(released, today):
    """What was taken away, and what is now demanded of a program for something that was there."""
    released, today = set(released), set(today)
    demands = {fact for fact in released | today if f" {DEMANDS} " in fact}
    new_demands = {fact for fact in demands - released if fact.partition(f" {DEMANDS} ")[0] in released}
    return sorted(released - today - demands) + sorted(new_demands)


def everything(connection):
    """All but REST, whose OpenAPI document is kept whole."""
    for facts in commands(), names(), columns(connection), trace_format(), client():
        yield from facts


def commands(command=None, name="talkover"):
    command = command or typer.main.get_command(app)
    yield name
    for parameter in command.params:
        is_option = parameter.param_type_name == "option"
        place = [each for each in command.params if each.param_type_name != "option"]
        for spelling in parameter.opts + parameter.secondary_opts if is_option else [place.index(parameter)]:
            flag = is_option and parameter.is_flag
            yield f"{name} {spelling}" + ("" if flag else " VALUE")
            if parameter.required:
                yield f"{name} {DEMANDS} {spelling}"
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def names():
    yield from (f"setting TALKOVER_{name.upper()}" for name in Settings.model_fields)
    yield from (f"failure kind {kind}" for kind in FailureKind)
    yield from (f"check {name}" for name in all_checks())
    yield from (f"trace event {name}" for name in EVENT_TYPES)
    yield from (f"{kind} {name}" for kind in MODELS for name in built_in(kind))
    for name, protocol in PROTOCOLS.items():
        yield from (f"protocol {name} {option}".strip() for option in ("", *protocol.options.model_fields))


def columns(connection):
    """With their places, since a program may read `SELECT *` by position."""
    for view in VIEW_NAMES:
        for place, column in enumerate(inspect(connection).get_columns(view)):
            yield f"view {view} {place} {column['name']}"


def trace_format():
    """Each event's fields, with their types and which are demanded."""
    for model in get_args(get_args(TraceEvent)[0]):
        schema = model.model_json_schema()
        posted = {"requestBody": {"content": {"json": {"schema": schema}}}, "responses": {}}
        paths = {
            f"event {name}": {"post": posted} for name in get_args(model.model_fields["type"].annotation)
        }
        yield from routes({"paths": paths, "components": {"schemas": schema.get("$defs", {})}})


def client():
    """The public names of talkover-client, what each takes, and the options of its pytest plugin."""
    import talkover_client
    from talkover_client import pytest_plugin

    for name in talkover_client.__all__:
        yield from _public(f"client {name}", getattr(talkover_client, name))
    yield from _public("client fixture talkover.run", pytest_plugin.Talkover.run)
    flags = []
    group = SimpleNamespace(addoption=lambda flag, **_: flags.append(flag))
    pytest_plugin.pytest_addoption(SimpleNamespace(getgroup=lambda _: group))
    yield from (f"client pytest {flag}" for flag in flags)


def _public(name, thing):
    yield name
    if is_dataclass(thing):  # Users only read these, so they may gain fields.
        yield from (f"{name}.{each.name}" for each in fields(thing))
        return
    for member in (each for each in vars(thing) if not each.startswith("_")) if isclass(thing) else ():
        yield from _public(f"{name}.{member}", getattr(thing, member))
    if isroutine(thing) or isclass(thing):
        parameters = (each for each in signature(thing).parameters.values() if each.name != "self")
        for place, each in enumerate(parameters):
            yield f"{name} takes {each.name}" + (
                f" at {place}" if each.kind < Parameter.VAR_POSITIONAL else ""
            )
            if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                yield f"{name} {DEMANDS} {each.name}"


def routes(document):
    """Named schemas are followed, so that renaming one breaks nothing."""

    def shape(schema, place, seen, *, sent, is_choice=False, when=""):
        if name := schema.get("$ref", "").rpartition("/")[2]:
            if name not in seen:
                named = document["components"]["schemas"][name]
                yield from shape(named, place, {*seen, name}, sent=sent, is_choice=is_choice, when=when)
            return
        yield place
        kinds = schema.get("type", [])
        yield from (f"{place} is {kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds))
        yield from (f"{place} may be {json.dumps(value)}" for value in schema.get("enum", ()))
        # One of several shapes goes by its first key, so that a further shape demands nothing of the others.
        required = schema.get("required", ())
        # So does one that a constant picks, such as a protocol's options.
        fixed = {
            name: each["const"] for name, each in schema.get("properties", {}).items() if "const" in each
        }
        when += f" for {fixed}" if sent and is_choice and fixed else ""
        yield (own := (f"{place} with {required[0]}" if sent and is_choice and required else place) + when)
        for name in required:
            yield f"{own} {DEMANDS if sent else 'always has'} {name}"
        inner = {f".{name}": each for name, each in schema.get("properties", {}).items()}
        inner |= {"[]": schema.get("items"), ".*": schema.get("additionalProperties")}
        others = [("", each) for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())]
        choices = [
            each for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ())) if each != {"type": "null"}
        ]
        for step, each in [*inner.items(), *others]:
            if isinstance(each, dict):
                is_one = len(choices) > 1 and each in choices
                yield from shape(each, place + step, seen, sent=sent, is_choice=is_one, when=when)

    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            for parameter in operation.get("parameters", ()):
                yield from shape(parameter["schema"], f"{route} ?{parameter['name']}", set(), sent=True)
                if parameter.get("required"):
                    yield f"{route} {DEMANDS} {parameter['name']}"
            for part, body in {"body": operation.get("requestBody", {}), **operation["responses"]}.items():
                for media, content in body.get("content", {}).items():
                    place = f"{route} {part} {media}"
                    yield from shape(content.get("schema", {}), place, set(), sent=part == "body")
