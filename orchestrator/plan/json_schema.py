"""The matrix as JSON Schema, for editors and OpenAPI. It holds shapes only: planning has the last word."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import models_json_schema

from orchestrator.plan.matrix.axes import AGENT_SETTINGS, PRESET_FIELDS
from orchestrator.plan.matrix.library import MODELS, built_in
from orchestrator.plan.matrix.schema import MAX_AXIS_VALUES, MAX_EXCLUDES, MatrixFile
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.spec import AgentSettings
from presets.catalog import CODECS, DEVICES, NOISES, ROOMS
from scenarios.language.perturbations import Perturbation

Schema = dict[str, Any]

_TEXT = {"type": "string"}
_SINGLE = {"type": ["string", "number", "boolean"]}
_UPLOADED = {"type": "string", "pattern": "^.{1,200}#[0-9a-f]{64}$", "description": "From POST /v1/audio."}
_PATH = {"type": "string", "pattern": r"[./\\]", "description": "Your own audio."}
_PLACEHOLDER = {"type": "string", "pattern": r"\{.+\}"}
_ONE_OR_A_LIST = (
    *(("TakeTurn", "say"), ("CutIn", "sound"), ("Resume", "sound")),
    *(("Expect", "reply_has"), ("Expect", "reply_lacks")),
)


def for_editors() -> Schema:
    matrix, parts = definitions("#/$defs/{model}", own_audio=_PATH)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **matrix, "$defs": parts}


def definitions(ref_template: str, *, own_audio: Schema = _UPLOADED) -> tuple[Schema, dict[str, Schema]]:
    """The matrix, and its parts by name, from the models that check them."""

    def ref(name: str) -> Schema:
        return {"$ref": ref_template.format(model=name)}

    options = {name: protocol.options for name, protocol in PROTOCOLS.items()}
    models: tuple[type[BaseModel], ...] = (MatrixFile, AgentSettings, *MODELS.values(), *options.values())
    parts = models_json_schema([(each, "validation") for each in models], ref_template=ref_template)[1][
        "$defs"
    ]
    matrix, settings = parts.pop("MatrixFile"), parts.pop("AgentSettings")["properties"]
    _loosen_library(parts, own_audio)
    axes = {
        **{
            kind: {"anyOf": [_TEXT | {"examples": sorted(built_in(kind))}, ref(kind.title())]}
            for kind in MODELS
        },
        "route": _TEXT,
        "perturbation": TypeAdapter(Perturbation).json_schema(),
        **{name: settings[name]["anyOf"][0] for name in AGENT_SETTINGS},
        **{name: parts["Preset"]["properties"][name] for name in PRESET_FIELDS},
    }
    exclude = {"type": "array", "maxItems": MAX_EXCLUDES, "items": {"type": "object", "minProperties": 1}}
    grid = _closed(
        {name: _one_or_many(each) for name, each in axes.items()} | {"exclude": exclude}, "scenario"
    )
    matrix["title"] = "Matrix"
    matrix["properties"] |= {
        "name": _SINGLE,
        "labels": _mapping(_SINGLE),
        "matrix": grid | {"patternProperties": {r"^settings\.": _one_or_many(_SINGLE)}},
        "exclude": exclude,
        "cases": {"type": ["string", "object", "array"], "items": {"type": ["string", "object"]}},
    }
    parts["ByAxis"] = _closed({"axis": _TEXT, "values": _mapping(_SINGLE)}, "axis", "values")
    for name in {model.__name__ for model in options.values()}:
        fields = parts[name]["properties"]
        fields |= {key: {"anyOf": [field, _PLACEHOLDER, ref("ByAxis")]} for key, field in fields.items()}
    agent = parts["AgentSection"]["properties"]
    agent |= {"name": _SINGLE, "version": _SINGLE}
    agent["routes"]["additionalProperties"] = _route(
        ref("ByAxis"), {name: ref(model.__name__) for name, model in options.items()}
    )
    return matrix, parts


def _loosen_library(parts: dict[str, Schema], own_audio: Schema) -> None:
    """Users may write more than the models hold once they are read."""
    for kind in MODELS:
        # Anything may come from what it extends, and a name from the URL. `extends` is left loose,
        # since generators of clients and tests stumble on a schema that contains itself.
        parts[kind.title()].pop("required", None)
        parts[kind.title()]["properties"]["extends"] = {"type": ["string", "object"]}
    for model, name in _ONE_OR_A_LIST:
        listed = parts[model]["properties"][name]
        parts[model]["properties"][name] = {"anyOf": [listed["items"], listed]}
    codec = f"({'|'.join(CODECS)})"
    parts["Preset"]["properties"] |= {
        "codec": {"anyOf": [_named(CODECS), {"type": "string", "pattern": rf"^{codec}( *\+ *{codec})+$"}]},
        "device": _named(DEVICES),
        "room": {"anyOf": [_named(ROOMS), own_audio]},
        "noise": {
            "anyOf": [*_one_or_many({"anyOf": [_named(NOISES), own_audio]})["anyOf"], {"type": "null"}]
        },
    }


def _route(by_axis: Schema, options: dict[str, Schema]) -> Schema:
    properties = {
        "protocol": {"type": "string", "enum": list(options)},
        "url": {"anyOf": [_TEXT, by_axis]},
        "version": _SINGLE,
        "headers": _mapping({"anyOf": [_SINGLE, by_axis]}),
        "parameters": _mapping({"anyOf": [_SINGLE, by_axis]}),
        "options": {"type": "object", "description": "The protocol's own fields."},
    }
    each = [{"properties": {"protocol": {"const": name}, "options": own}} for name, own in options.items()]
    return _closed(properties, "protocol", "url") | {"anyOf": each}


def _named(known: Iterable[str]) -> Schema:
    return {"type": "string", "enum": ["none", *known]}


def _one_or_many(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "array", "items": schema, "minItems": 1, "maxItems": MAX_AXIS_VALUES}]}


def _mapping(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _closed(properties: Schema, *required: str) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }
