"""Opens a call by a hosted platform's API, and connects to where the answer says."""

import asyncio
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode, urlsplit

import orjson

from orchestrator.errors import InputError
from orchestrator.plan.addresses import check_url
from orchestrator.plan.placeholders import SECRET_PREFIX
from orchestrator.plan.protocols.hosted import ElevenLabsOptions, RetellOptions, found
from orchestrator.plan.protocols.sip import CallerOptions
from orchestrator.service.hosts import require_allowed
from workers.protocols.base import USUAL_WAIT_S, Dialect, Refused
from workers.protocols.hosted import elevenlabs, retell, vapi
from workers.protocols.hosted.base import FULL, Request, read_json
from workers.realtime.connections.base import (
    Connect,
    Declined,
    Receiver,
    Surroundings,
    Unreachable,
)
from workers.realtime.connections.http import Answer, NoWholeAnswer, request
from workers.realtime.connections.sip import SipConnection, place_call
from workers.realtime.connections.websocket import WebSocket, speaking, with_user_agent
from workers.realtime.messages import Dial

MAX_ANSWER_BYTES = 2**20
"""Vapi's answer repeats the overrides, which may hold a whole prompt."""
_CALL_ID = re.compile(r"[\w-]{1,200}", re.ASCII)


async def connect_elevenlabs(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
    if dial.route.url.lower().startswith("ws"):
        return await speaking(elevenlabs.ElevenLabs)(dial, receiver, surroundings)
    asked = elevenlabs.opening_request(dial.setup)
    if asked.headers or dial.route.headers:
        url = await _ask("ElevenLabs", asked, ("signed_url",), dial, surroundings)
    else:  # Only a key gets a signed URL, and a public agent needs none.
        url = _as_socket(_endpoint(dial.route.url, replace(asked, path="/v1/convai/conversation")))
    dialect = elevenlabs.ElevenLabs(dial.setup)
    # Unlike the others', this socket is sent the route's settings.
    options = ElevenLabsOptions.model_validate(dial.route.options)
    sent = _secrets_in([dial.route.parameters, options.overrides, options.tool_results], dial.secret_names)
    return await _stream(url, dialect, sent, dial, receiver, surroundings)


async def connect_vapi(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
    asked = vapi.opening_request(dial.setup)
    url = await _ask("Vapi", asked, ("transport", "websocketCallUrl"), dial, surroundings)
    await _stream(url, vapi.Vapi(dial.setup), (), dial, receiver, surroundings)


async def connect_retell(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
    options = RetellOptions.model_validate(dial.route.options)
    call_id = await _ask("Retell", retell.opening_request(dial.setup), ("call_id",), dial, surroundings)
    if not _CALL_ID.fullmatch(call_id):
        raise Unreachable("its call_id cannot be dialled. Fix: check that the url is Retell's API")
    url, by_sip = options.sip_url.replace(":", f":{call_id}@", 1), CallerOptions(codec=options.codec)
    # The key, and the headers that may hold it, are for the API alone.
    fields = {"protocol": "sip", "url": url, "headers": {}, "parameters": {}, "options": by_sip.model_dump()}
    sip_dial = replace(dial, route=dial.route.model_copy(update=fields), secret_names=frozenset())
    dialect = retell.Retell(dial.setup, srtp=by_sip.encrypts(url))
    try:
        sip = await place_call(sip_dial, receiver, surroundings, dialect)
    except Unreachable as error:
        raise Unreachable(f"its SIP server, {options.sip_url}: {error}") from None
    call = _MonitoredCall(sip, dialect, receiver)
    try:
        receiver.speak(dialect, call)
    except BaseException:
        await sip.close()
        raise
    sip.start()
    if options.monitor:
        url = _as_socket(_endpoint(dial.route.url, Request(f"/v2/monitor-call/{call_id}", {})))
        key = {"Sec-WebSocket-Protocol": f"bearer, {options.api_key}"} if options.api_key else {}
        call.monitor(url, dial.route.headers | key, surroundings)


async def _ask(title: str, asked: Request, path: tuple[str, ...], dial: Dial, around: Surroundings) -> str:
    """The text at `path` in the answer. Raises Unreachable or Declined."""
    headers, data = with_user_agent(dial.route.headers | asked.headers), None
    if asked.body is not None:
        headers, data = {**headers, "Content-Type": "application/json"}, orjson.dumps(asked.body)
    url, timeout_s = _endpoint(dial.route.url, asked), dial.rules.limits.connect_s
    fix = f"check that the url is the API of {title}"
    try:
        answer = await request(
            url, headers, data, around.tls, timeout_s=timeout_s, max_bytes=MAX_ANSWER_BYTES
        )
    except NoWholeAnswer as error:
        raise Unreachable(f"it gave no whole answer ({error}). Fix: {fix}") from None
    body = None
    with suppress(ValueError):
        body = orjson.loads(answer.body or b"")
    if not answer.is_ok:
        raise _refusal(title, answer, body)
    if found(body, "subscriptionLimits", "concurrencyBlocked") is True:
        raise _full(title)
    if not isinstance(text := found(body, *path), str):
        raise Unreachable(f"its answer has no {'.'.join(path)}. Fix: {fix}")
    return text


def _refusal(title: str, answer: Answer, body: Any) -> Unreachable | Declined:
    places = (("message",), ("detail", "message"), ("detail",), ("error_message",), ("error",))
    told = next(filter(None, (found(body, *place) for place in places)), None)
    cause = f"HTTP {answer.status}" + (f", {str(told)[:300]!r}" if told else "")
    match answer.status:
        case _ if told and FULL.search(str(told)):
            return _full(title)
        case 401 | 403:
            return Unreachable(
                f"{title} refused the key ({cause}). Fix: give its private key as options.api_key"
            )
        case 402:
            return Unreachable(f"the account at {title} cannot pay for the call ({cause}). Fix: add to it")
        case 400 | 422:
            return Declined(f"{title} refused the call ({cause}). Fix: check the route's ids and options")
        case status if status >= 500:
            return Declined(f"{title} failed ({cause}). Fix: run again later")
    return Unreachable(f"{title} did not open the call ({cause}). Fix: check the url, and the agent's id")


def _full(title: str) -> Declined:
    fix = "lower agent.max_concurrent_calls, or raise the limit"
    return Declined(f"the account at {title} has too many calls at once. Fix: {fix}", USUAL_WAIT_S)


def _endpoint(base: str, asked: Request) -> str:
    """The route's URL may be the API's root, or the endpoint that opens a call."""
    parts = urlsplit(base)
    root = re.sub(r"(/call|/v2/register-phone-call|/v1/convai/conversation.*)?/?$", "", parts.path, count=1)
    query = "&".join(filter(None, (parts.query, urlencode(asked.query))))
    return parts._replace(path=root + asked.path, query=query).geturl()


def _as_socket(url: str) -> str:
    return "ws" + url[len("http") :]


def _secrets_in(sent: object, names: Iterable[str]) -> list[str]:
    text = orjson.dumps(sent)
    return [name for name in names if orjson.dumps(os.environ.get(SECRET_PREFIX + name, ""))[1:-1] in text]


async def _stream(
    url: str, dialect: Dialect, secrets: Iterable[str], dial: Dial, receiver: Receiver, around: Surroundings
) -> None:
    """The URL is the platform's word, and a credential. It gets none of the route's headers."""
    try:
        check_url(url, ("wss",) if dial.route.url.lower().startswith("https:") else ("ws", "wss"), "url")
    except InputError as error:
        cause = error.problems[0].cause
        raise Unreachable(f"for its stream, {cause}. Fix: check that the url is the platform's API") from None
    try:
        if dial.guarded:
            require_allowed(url, secrets, around.settings, field="url")
    except InputError as error:
        problem = error.problems[0]
        raise Unreachable(f"for its stream, {problem.cause}. Fix: {problem.fix}") from None
    connection = WebSocket(receiver, dial.rules.limits.connect_s)
    receiver.speak(dialect, connection)
    try:
        await connection.connect(url, {}, around.tls)
    except Unreachable as error:
        raise Unreachable(f"its stream at {urlsplit(url).netloc.rpartition('@')[2]}: {error}") from None


_NOT_LIVE, _MONITOR_TRIES, _MONITOR_WAIT_S, _MONITOR_CONNECT_S = "close code 4004", 8, 0.25, 5
_LAST_WORD_WAIT_S = 1


class _MonitoredCall:
    """A SIP call, and the listener of Retell's monitor socket, whose loss never ends that call."""

    def __init__(self, sip: SipConnection, dialect: retell.Retell, receiver: Receiver) -> None:
        self._sip, self._dialect, self._receiver = sip, dialect, receiver
        self._task: asyncio.Task[None] | None = None
        self._closed: asyncio.Future[str]
        self._void: Refused | None = None

    def send(self, messages: Iterable[bytes]) -> None:
        self._sip.send(messages)

    def monitor(self, url: str, headers: Mapping[str, str], surroundings: Surroundings) -> None:
        self._task = asyncio.create_task(self._listen(url, headers, surroundings))

    async def close(self) -> None:
        """Retell hangs up alike whatever the cause, and its monitor may name that only afterwards."""
        tasks, has_left = [*filter(None, [self._task])], self._sip.agent_has_left
        try:
            await self._sip.close()
            if tasks and has_left:
                await asyncio.wait(tasks, timeout=_LAST_WORD_WAIT_S)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if self._void and has_left:
            raise Declined(self._void.reason, self._void.retry_after_s)

    async def _listen(self, url: str, headers: Mapping[str, str], surroundings: Surroundings) -> None:
        for _ in range(_MONITOR_TRIES):
            socket = WebSocket(self, _MONITOR_CONNECT_S)
            self._closed = asyncio.get_running_loop().create_future()
            try:
                await socket.connect(url, headers, surroundings.tls)
            except (Unreachable, Declined) as error:
                why = str(error)
                break
            try:
                why = await self._closed
            finally:
                await socket.close()
            if not why.startswith(_NOT_LIVE):  # Retell may answer the call before it counts it as live.
                break
            await asyncio.sleep(_MONITOR_WAIT_S)
        for event in self._dialect.lose_monitor(why, self._receiver.now_ms()):
            self._receiver.on_event(event)

    def on_message(self, message: bytes, *, is_text: bool) -> None:
        if self._sip.agent_has_left:
            self._void = self._void or retell.why_void(read_json(message))
        self._receiver.on_message(message, is_text=True)

    def on_broken(self, violation: str) -> None:
        self.on_closed(violation)

    def on_closed(self, detail: str) -> None:
        if not self._closed.done():
            self._closed.set_result(detail)


HOSTED: dict[str, Connect] = {
    "elevenlabs": connect_elevenlabs,
    "vapi": connect_vapi,
    "retell": connect_retell,
}
