"""The parts of the OpenAPI document that FastAPI cannot work out."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from api.rest.errors import MEANINGS
from orchestrator.plan.axes import AGENT_SETTINGS, PRESET_FIELDS
from orchestrator.plan.library import MODELS
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.plan.schema import MAX_AXIS_VALUES, MAX_EXCLUDES, MatrixFile
from orchestrator.plan.spec import AgentSettings
from presets.acoustics.catalog import DEVICES, ROOMS
from presets.noises.catalog import NOISES
from presets.transport.catalog import CODECS

Schema = dict[str, Any]

# The suffix keeps what users write apart from the resolved models of the same names in a call's spec.
_WRITTEN = "#/components/schemas/{model}Written"
_TEXT = {"type": "string"}
_REFERENCE = {"type": "string", "pattern": "^.{1,200}#[0-9a-f]{64}$", "description": "From POST /v1/audio."}
_SINGLE = {"type": ["string", "number", "boolean"]}
_ONE_OR_A_LIST = (
    *(("TakeTurn", "say"), ("CutIn", "sound"), ("Resume", "sound")),
    *(("Expect", "reply_has"), ("Expect", "reply_lacks")),
)


def gives(media_type: str) -> dict[int | str, Schema]:
    """The `responses` of a route that answers with a file."""
    schema = {"type": "object"} if media_type == "application/json" else {}
    return {200: {"description": "The content.", "content": {media_type: {"schema": schema}}}}


def any_of(name: str, schema: Mapping[str, Any]) -> Schema:
    """A query parameter that may be repeated."""
    return {"name": name, "in": "query", "schema": {"type": "array", "items": schema}}


def written(kind: str) -> Schema:
    return {"$ref": _WRITTEN.format(model=kind.title())}


def complete(document: Schema) -> Schema:
    document["components"]["schemas"] |= _written_schemas()
    problems = {"application/json": {"schema": {"$ref": "#/components/schemas/Problems"}}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            for status, applies in ((404, "{" in path), (413, "requestBody" in operation)):
                if applies and str(status) not in operation["responses"]:
                    operation["responses"][str(status)] = {
                        "description": MEANINGS[status],
                        "content": problems,
                    }
    return document


def _written_schemas() -> dict[str, Schema]:
    """The matrix and its parts, from the models that check them."""
    models: tuple[type[BaseModel], ...] = (MatrixFile, AgentSettings, *MODELS.values())
    found = models_json_schema([(model, "validation") for model in models], ref_template=_WRITTEN)[1]["$defs"]
    matrix, settings = found.pop("MatrixFile"), found.pop("AgentSettings")["properties"]
    for kind in MODELS:
        # Anything may come from what it extends, and a name from the URL. `extends` is left loose,
        # since generators of clients and tests stumble on a schema that contains itself.
        found[kind.title()].pop("required", None)
        found[kind.title()]["properties"]["extends"] = {"type": ["string", "object"]}
    for model, name in _ONE_OR_A_LIST:
        listed = found[model]["properties"][name]
        found[model]["properties"][name] = {"anyOf": [listed["items"], listed]}
    path = found["Preset"]["properties"]
    codec = f"({'|'.join(CODECS)})"
    path["codec"] = {"anyOf": [_named(CODECS), {"type": "string", "pattern": rf"^{codec}( *\+ *{codec})+$"}]}
    path |= {"device": _named(DEVICES), "room": {"anyOf": [_named(ROOMS), _REFERENCE]}}
    path["noise"] = {
        "anyOf": [*_one_or_many({"anyOf": [_named(NOISES), _REFERENCE]})["anyOf"], {"type": "null"}]
    }
    axes = {
        **{kind: {"anyOf": [_TEXT, written(kind)]} for kind in MODELS},
        "route": _TEXT,
        **{name: settings[name]["anyOf"][0] for name in AGENT_SETTINGS},
        **{name: path[name] for name in PRESET_FIELDS},
    }
    exclude = {"type": "array", "maxItems": MAX_EXCLUDES, "items": {"type": "object", "minProperties": 1}}
    matrix["title"] = "Matrix"
    matrix["properties"]["exclude"] = exclude
    matrix["properties"]["matrix"] = _closed(
        {name: _one_or_many(schema) for name, schema in axes.items()} | {"exclude": exclude}, "scenario"
    ) | {"patternProperties": {r"^settings\.": _one_or_many(_SINGLE)}}
    found["AgentSection"]["properties"]["routes"]["additionalProperties"] = _route()
    return {"Matrix": matrix} | {f"{name}Written": schema for name, schema in found.items()}


def _route() -> Schema:
    by_axis = _closed({"axis": _TEXT, "values": _mapping(_SINGLE)}, "axis", "values")
    template = {"anyOf": [_SINGLE, by_axis]}
    properties = {
        "protocol": {"type": "string", "enum": list(PROTOCOLS)},
        "url": {"anyOf": [_TEXT, by_axis]},
        "version": _SINGLE,
        "headers": _mapping(template),
        "parameters": _mapping(template),
        "options": {"type": "object", "description": "The protocol's own fields."},
    }
    return _closed(properties, "protocol", "url")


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
