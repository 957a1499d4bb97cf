"""Routes that take a transcript in place of audio: talkover's JSON endpoint, or an OpenAI-compatible chat."""

from typing import Literal

from pydantic import Field, JsonValue, field_validator

from orchestrator.plan.protocols.base import AnyProtocol, Options, Protocol, Wire
from orchestrator.problems import child, refusal
from orchestrator.spec import Route
from presets.model import BadValue

TEXT = "text"


class TextOptions(Options):
    format: Literal["json", "openai-chat"] = "json"
    model: str | None = Field(None, min_length=1)
    system: str | None = None
    tools: tuple[dict[str, JsonValue], ...] = Field((), max_length=128)
    body: dict[str, JsonValue] = Field({}, description="Further fields of each request, such as temperature.")

    @field_validator("tools")
    @classmethod
    def _as_functions(cls, tools: tuple[dict[str, JsonValue], ...]) -> tuple[dict[str, JsonValue], ...]:
        """Takes a tool as the chat API writes it, or its function alone."""
        functions = [tool.get("function", {k: v for k, v in tool.items() if k != "type"}) for tool in tools]
        for number, function in enumerate(functions, 1):
            if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
                raise BadValue(f"tool {number} has no name", "give each a name and its parameters")
        return tuple({"type": "function", "function": function} for function in functions)

    @field_validator("body")
    @classmethod
    def _leaves_ours_alone(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in sorted(body.keys() & {"model", "messages", "tools", "stream"}):
            raise BadValue(f"talkover sets {name!r} itself", "remove it from 'body'")
        return body


class _Text(Protocol[TextOptions]):
    options = TextOptions
    schemes = ("http", "https")

    def wire(self, options: TextOptions) -> Wire:
        return Wire("none", 0)

    def check_route(self, route: Route, options: TextOptions, field: str) -> None:
        if any(
            "{trace_url}" in text for text in (route.url, *route.headers.values(), *route.parameters.values())
        ):
            raise refusal(
                field, "a text call takes no trace", "remove {trace_url}; tool calls come in the answer"
            )
        field = child(field, "options")
        if options.format == "openai-chat" and options.model is None:
            raise refusal(child(field, "model"), "a chat endpoint needs a model", "add model, with its name")
        for name in sorted(options.model_fields_set - {"format"}) if options.format == "json" else ():
            fix = "add format: openai-chat, or send it under parameters"
            raise refusal(child(field, name), "only a chat endpoint takes this", fix)


PROTOCOLS: dict[str, AnyProtocol] = {TEXT: _Text()}
