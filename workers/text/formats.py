"""The two ways to put a turn to an agent in text. Each yields requests and is sent answers, with no I/O."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Protocol, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from orchestrator.plan.protocols.text import TextOptions
from orchestrator.plan.spec import Route
from scenarios.cases import Case
from scenarios.tool_names import tool_key
from scenarios.turns import ToolUse

MAX_REPLY_CHARS = 10_000
MAX_TOOL_CALLS = 20
MAX_ROUNDS = 8
_MOST_SALVAGED = 200

Exchange = Generator[Mapping[str, object], bytes, str]
"""Yields each request's body, is sent the answer's, and returns the reply."""
_Reply = Annotated[str, Field(max_length=MAX_REPLY_CHARS)]
_Name = Annotated[str, Field(min_length=1, max_length=200)]
_Read = TypeVar("_Read")


class BadAnswer(Exception):
    """The agent answered with something that its format does not allow."""


class Format(Protocol):
    def turn(self, text: str, tool_calls: list[ToolUse]) -> Exchange:
        """Adds to `tool_calls` as they come, so that they are known even if the turn breaks."""


def format_for(route: Route, case: Case, call_id: str) -> Format:
    options = TextOptions.model_validate(route.options)
    if options.format == "json":
        return _Json(route.parameters, call_id)
    return _Chat(options, route.parameters, case)


class _Function(BaseModel):
    name: _Name
    arguments: JsonValue = None

    def use(self) -> ToolUse:
        if not isinstance(self.arguments, str):
            return ToolUse(self.name, self.arguments)
        return ToolUse(self.name, _read(_ARGUMENTS, self.arguments or "{}", f"the arguments of {self.name}"))


class _Answer(BaseModel):
    reply: _Reply | None
    tool_calls: Annotated[list[_Function], Field(max_length=MAX_TOOL_CALLS)] | None = Field(
        None, validation_alias=AliasChoices("tool_calls", "toolCalls", "ToolCalls")
    )


class _Json:
    def __init__(self, parameters: dict[str, str], call_id: str) -> None:
        self._fixed = {"call_id": call_id, "parameters": parameters}
        self._messages: list[dict[str, str]] = []

    def turn(self, text: str, tool_calls: list[ToolUse]) -> Exchange:
        request = {**self._fixed, "turn": len(self._messages) // 2, "text": text, "messages": self._messages}
        with _salvaging(body := (yield request), tool_calls):
            answer = _read(_ANSWER, body, "the answer")
            tool_calls += [call.use() for call in answer.tool_calls or ()]
        self._messages += [{"role": "caller", "text": text}, {"role": "agent", "text": answer.reply or ""}]
        return answer.reply or ""


class _ToolCall(BaseModel):
    # Some servers need their own fields back, such as a signature of the model's reasoning.
    model_config = ConfigDict(extra="allow")
    id: str
    function: _Function


class _Part(BaseModel):
    text: _Reply = ""


class _Message(BaseModel):
    content: _Reply | Annotated[list[_Part], Field(max_length=20)] | None = None
    refusal: _Reply | None = None
    tool_calls: Annotated[list[_ToolCall], Field(max_length=MAX_TOOL_CALLS)] | None = None
    reasoning_content: JsonValue = None
    reasoning_details: JsonValue = None

    @property
    def reasoning(self) -> dict[str, JsonValue]:
        """A model that reasons, such as DeepSeek's, refuses a history that has lost it."""
        return self.model_dump(include={"reasoning_content", "reasoning_details"}, exclude_none=True)

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content)
        return self.content or self.refusal or ""


class _Choice(BaseModel):
    message: _Message


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class _Chat:
    """Tools are never run: each is answered with the case's result for it."""

    def __init__(self, options: TextOptions, parameters: dict[str, str], case: Case) -> None:
        self._case = case
        self._messages: list[object] = [{"role": "system", "content": options.system}] * bool(options.system)
        optional = {"tools": options.tools, "metadata": parameters}
        self._request: dict[str, object] = {
            "model": options.model,
            "messages": self._messages,
            **{name: value for name, value in optional.items() if value},
            **options.body,
        }

    def turn(self, text: str, tool_calls: list[ToolUse]) -> Exchange:
        self._messages.append({"role": "user", "content": text})
        spoken = []
        for _ in range(MAX_ROUNDS):
            with _salvaging(body := (yield self._request), tool_calls):
                message = _read(_COMPLETION, body, "the answer").choices[0].message
                tool_calls += [call.function.use() for call in message.tool_calls or ()]
            spoken.append(message.text)
            own = {"role": "assistant", **message.reasoning}
            if not message.tool_calls:
                self._messages.append(own | {"content": message.text})
                return " ".join(filter(None, spoken))
            calls = [{"type": "function", **call.model_dump()} for call in message.tool_calls]
            self._messages.append(own | {"content": message.text or None, "tool_calls": calls})
            for call in message.tool_calls:
                result = self._case.result_of(call.function.name)
                content = result if isinstance(result, str) else to_json(result).decode()
                self._messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
        raise BadAnswer(f"it called tools {MAX_ROUNDS} times in a row and never answered the caller")


_ARGUMENTS = TypeAdapter[JsonValue](JsonValue)
_ANSWER, _COMPLETION = TypeAdapter(_Answer), TypeAdapter(_Completion)


def _read(shape: TypeAdapter[_Read], content: bytes | str, what: str) -> _Read:
    try:
        return shape.validate_json(content)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        place = ".".join(map(str, first["loc"]))[:100]
        raise BadAnswer(f"in {what}, {place + ': ' if place else ''}{first['msg']}") from None


@contextmanager
def _salvaging(body: bytes, tool_calls: list[ToolUse]) -> Iterator[None]:
    """A tool that a malformed answer names may have been run all the same."""
    try:
        yield
    except BadAnswer:
        with suppress(ValueError):
            uses = list(_uses_in(from_json(body, allow_partial=True)))
            # Past the limit one call of each tool is kept, so that a loop hides no other tool.
            further = {use.name: use for use in uses[MAX_TOOL_CALLS:]}
            tool_calls += [*uses[:MAX_TOOL_CALLS], *further.values()][:_MOST_SALVAGED]
        raise


def _uses_in(value: object, *, is_call: bool = False) -> Iterator[ToolUse]:
    if isinstance(value, list):
        for each in value:
            yield from _uses_in(each, is_call=is_call)
    elif is_call and isinstance(value, str):
        yield from _uses_in({"name": value}, is_call=True)
    elif is_call and isinstance(value, dict) and "name" in value:
        with suppress(ValidationError):
            function = _Function.model_validate(value)
            try:
                yield function.use()
            except BadAnswer:
                yield ToolUse(function.name, None)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if tool_key(key) in ("choices", "message", "toolcalls", "function"):
                yield from _uses_in(inner, is_call=is_call or tool_key(key) == "toolcalls")
