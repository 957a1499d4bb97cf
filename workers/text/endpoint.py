"""Puts a turn to an agent's text endpoint, as talkover's JSON or as a chat request, within limits."""

import asyncio
import os
import random
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from math import inf
from time import monotonic
from typing import Annotated, Protocol, Self, TypeVar

import aiohttp
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from orchestrator.plan.protocols.text import TextOptions
from orchestrator.spec import Route
from scenarios.language.words import tool_key
from scenarios.record.turns import ToolUse
from scenarios.script.cases import Case
from scenarios.script.model import COLD_START_MS, NO_REPLY_MS
from workers.realtime.connections.base import asked_wait_s

# The two ways to put a turn to an agent in text. Each yields requests and is sent answers, with no I/O.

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


# Posts to an agent's text endpoint, within limits of time and size, and waits out its rate limit.

CONNECT_TIMEOUT_S = 4
MAX_ANSWER_BYTES = 2**20
RATE_LIMIT_PATIENCE_S = 600
# An agent that has had no request for this long may have scaled to zero.
_COOLS_IN_S = 60
_FIRST_WAIT_S, _LONGEST_WAIT_S, _LEAST_WAIT_S = 0.5, 30, 0.05
_QUOTED_CHARS = 200
# OpenAI takes metadata only to label a completion that it keeps, and we do not ask it to keep any.
_ONLY_IF_STORED = re.compile(rb"metadata.{1,80}\bstore\b")
# Frameworks answer so when a handler raises an error on what it was sent.
_MAY_BE_CRASH = (400, 409, 422)
_WRONG_ROUTE = {
    **dict.fromkeys((401, 403), "check the credentials in the route's headers"),
    **dict.fromkeys((404, 405), "check the url's path, and the model's name"),
    **dict.fromkeys((301, 302, 303, 307, 308), "write the url that it redirects to"),
}


class NoReply(Exception):
    """The agent took the request and did not answer in time."""


class NotPlaced(Exception):
    """The call says nothing about the agent. `quoted` is from the agent, and may hold a secret."""

    def __init__(self, cause: str, fix: str, *, unreachable: bool = False, quoted: bytes = b"") -> None:
        super().__init__(cause)
        self.cause, self.fix, self.unreachable = cause, fix, unreachable
        self.quoted = quoted.decode(errors="replace")

    def reason(self, quoted: str) -> str:
        """Takes `quoted` cleared of secrets, since cutting it first could leave half of one."""
        said = " ".join(quoted.split())[:_QUOTED_CHARS]
        return f"{self.cause}{f' ({said})' if said else ''}. Fix: {self.fix}"


class Crashed(NotPlaced):
    """An error or a dropped connection. Only other requests can show whether the case is the cause."""


class Endpoints:
    """Keeps connections open between calls. One call's rate limit holds back all that share its URL."""

    async def __aenter__(self) -> Self:
        self._not_before_s: dict[str, float] = defaultdict(float)
        self._without_metadata: set[str] = set()
        self._asked_s: dict[str, float] = {}
        self._started_by_s: dict[str, float] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=NO_REPLY_MS / 1000, connect=CONNECT_TIMEOUT_S),
            headers={"Content-Type": "application/json", "User-Agent": "talkover"},
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def post(self, route: Route, request: Mapping[str, object]) -> bytes:
        """Raises BadAnswer, NoReply or NotPlaced."""
        key = route.url.partition("?")[0]
        if key in self._without_metadata:
            request = {name: value for name, value in request.items() if name != "metadata"}
        body = to_json(request)
        give_up_s, back_off_s = monotonic() + RATE_LIMIT_PATIENCE_S, _FIRST_WAIT_S
        while True:
            while (left_s := self._not_before_s.get(key, 0) - monotonic()) > 0:
                await asyncio.sleep(left_s * random.uniform(1, 1.2))
            status, wait_s, content = await self._once_started(route, body, key)
            if status == 400 and "metadata" in request and _ONLY_IF_STORED.search(content):
                self._without_metadata.add(key)
                return await self.post(route, request)
            if not (status == 429 or (status == 503 and wait_s is not None)):
                return _accepted(status, content)
            again_s = monotonic() + max(back_off_s if wait_s is None else wait_s, _LEAST_WAIT_S)
            # OpenAI answers an empty account with 429 too, and no wait mends that.
            if again_s > give_up_s or b"insufficient_quota" in content:
                cause = f"its rate limit does not lift within {RATE_LIMIT_PATIENCE_S // 60} minutes"
                raise NotPlaced(cause, "raise its quota", unreachable=True, quoted=content)
            self._not_before_s[key] = max(self._not_before_s[key], again_s)
            back_off_s = min(2 * back_off_s, _LONGEST_WAIT_S)

    async def _once_started(self, route: Route, body: bytes, key: str) -> tuple[int, float | None, bytes]:
        """A request that times out while the agent may still be starting is sent again."""
        if monotonic() - self._asked_s.get(key, -inf) > _COOLS_IN_S:
            self._started_by_s[key] = monotonic() + COLD_START_MS / 1000
        while True:
            self._asked_s[key] = asked_s = monotonic()
            try:
                answer = await self._once(route, body)
            except NoReply:
                if asked_s >= self._started_by_s[key]:
                    raise
            else:
                self._started_by_s[key] = min(self._started_by_s[key], monotonic())
                return answer

    async def _once(self, route: Route, body: bytes) -> tuple[int, float | None, bytes]:
        try:
            # A redirect would take the headers, and their secrets, elsewhere.
            posting = self._session.post(route.url, data=body, headers=route.headers, allow_redirects=False)
            async with posting as response:
                content = bytearray()
                while len(content) <= MAX_ANSWER_BYTES and (chunk := await response.content.read(2**16)):
                    content += chunk
                return response.status, asked_wait_s(response.headers), bytes(content)
        except aiohttp.ConnectionTimeoutError:
            cause, fix = (
                f"no answer within {CONNECT_TIMEOUT_S} s",
                "check the host and port, and any firewall",
            )
            raise NotPlaced(cause, fix, unreachable=True) from None
        except TimeoutError:
            raise NoReply from None
        except aiohttp.ClientConnectorError as error:
            raise NotPlaced(*_why_unreachable(error), unreachable=True) from None
        except (aiohttp.ClientError, ValueError) as error:
            cause = f"the request to the agent broke off ({type(error).__name__})"
            raise Crashed(cause, "see the agent's log, and check that the url is its text endpoint") from None


def _accepted(status: int, content: bytes) -> bytes:
    if status in _WRONG_ROUTE:
        raise NotPlaced(f"it answered HTTP {status}", _WRONG_ROUTE[status], unreachable=True, quoted=content)
    if status >= 500:
        raise Crashed(f"the agent answered HTTP {status}", "see the agent's log", quoted=content)
    if not 200 <= status < 300:
        fix = "see the agent's log, and check the route's options and parameters"
        refusal = Crashed if status in _MAY_BE_CRASH else NotPlaced
        raise refusal(f"the agent answered HTTP {status}", fix, quoted=content)
    if len(content) > MAX_ANSWER_BYTES:
        raise BadAnswer(f"its answer is larger than {MAX_ANSWER_BYTES >> 20} MiB")
    return content


def _why_unreachable(error: aiohttp.ClientConnectorError) -> tuple[str, str]:
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return "its certificate is not trusted", "set SSL_CERT_FILE to its CA"
        case aiohttp.ClientSSLError():
            return "TLS failed", "use http:// if the agent does not speak TLS"
        case aiohttp.ClientConnectorDNSError():
            return "its host name is unknown", "check the URL's spelling"
    cause = os.strerror(error.errno).lower() if error.errno else "it takes no connection"
    return cause, "start the agent, or correct the route's url"
