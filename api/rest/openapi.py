"""The parts of the OpenAPI document that FastAPI cannot work out."""

from collections.abc import Mapping
from typing import Any

from api.rest.errors import MEANINGS, Problems
from orchestrator.plan.json_schema import Schema, definitions

# The suffix keeps what users write apart from the resolved models of the same names in a call's spec.
_WRITTEN = "#/components/schemas/{model}Written"


def gives(media_type: str) -> dict[int | str, Schema]:
    """The `responses` of a route that answers with a file."""
    schema = {"type": "object"} if media_type == "application/json" else {}
    return {200: {"description": "The content.", "content": {media_type: {"schema": schema}}}}


def takes_file(too_large: str) -> Schema:
    """The arguments of a route whose body is a file. `too_large` describes its 413."""
    content = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": {413: {"model": Problems, "description": too_large}},
    }


def any_of(name: str, schema: Mapping[str, Any]) -> Schema:
    """A query parameter that may be repeated."""
    return {"name": name, "in": "query", "schema": {"type": "array", "items": schema}}


def written(kind: str) -> Schema:
    return {"$ref": _WRITTEN.format(model=kind.title())}


def complete(document: Schema) -> Schema:
    matrix, parts = definitions(_WRITTEN)
    document["components"]["schemas"] |= {"Matrix": matrix} | {
        f"{name}Written": parts[name] for name in parts
    }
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
