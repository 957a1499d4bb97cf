"""Reaches an agent as each carrier does: Twilio by its voice webhook, if the route gives one."""

import os
import ssl
from collections.abc import Mapping
from dataclasses import replace
from http import HTTPStatus
from time import time
from urllib.parse import urlsplit

from orchestrator.errors import InputError
from orchestrator.plan.placeholders import SECRET_PREFIX
from orchestrator.plan.protocols.carriers import TwilioOptions, is_webhook
from orchestrator.service.hosts import require_allowed
from workers.protocols import twiml
from workers.protocols.carriers import Exotel, Plivo, Telnyx, Twilio
from workers.realtime.connections.base import (
    Connect,
    Declined,
    Receiver,
    Surroundings,
    Unreachable,
)
from workers.realtime.connections.http import NoWholeAnswer, request
from workers.realtime.connections.websocket import WebSocket, speaking, with_user_agent
from workers.realtime.messages import Dial

# Reaches an agent as Twilio does: by its voice webhook if the route gives one, and with signed requests.

MAX_TWIML_BYTES = 64 * 1024
_NAME_THE_STREAM = "set options.stream_url to where the stream is served"


async def connect_twilio(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
    route, connect_s = dial.route, dial.rules.limits.connect_s
    connection = WebSocket(receiver, connect_s)
    options = TwilioOptions.model_validate(route.options)
    signed_url = options.public_url or route.url
    if not is_webhook(route.url):
        receiver.speak(Twilio(dial.setup), connection)
        await connection.connect(route.url, _signed(route.headers, options, signed_url, {}), surroundings.tls)
        return
    form = twiml.form(Twilio(dial.setup).call_sid, options)
    headers = _signed(route.headers, options, signed_url, form)
    stream = _read(await _post(route.url, with_user_agent(headers), form, surroundings.tls, connect_s))
    url, headers = _way_to(stream, dial, options, surroundings)
    route = route.model_copy(update={"parameters": stream.parameters | route.parameters})
    receiver.speak(Twilio(replace(dial.setup, route=route)), connection)
    try:
        # The agent checks the signature against the address that it gave, wherever it is really reached.
        await connection.connect(url, _signed(headers, options, stream.url, {}), surroundings.tls)
    except Unreachable as error:
        hint = "" if options.stream_url else f"; or {_NAME_THE_STREAM}"
        raise Unreachable(f"its stream at {_place(url)}: {error}{hint}") from None


def _signed(
    headers: Mapping[str, str], options: TwilioOptions, url: str, form: Mapping[str, str]
) -> dict[str, str]:
    if options.auth_token is None:
        return dict(headers)
    signature = twiml.signature(options.auth_token, url, form)
    return _without(headers, "x-twilio-signature") | {"X-Twilio-Signature": signature}


def _without(headers: Mapping[str, str], unwanted: str) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() != unwanted}


def _read(answer: bytes) -> twiml.Stream:
    try:
        return twiml.read_stream(answer)
    except twiml.Rejected as error:
        raise Declined(str(error)) from None
    except twiml.NoStream as error:
        raise Unreachable(str(error)) from None


def _way_to(
    stream: twiml.Stream, dial: Dial, options: TwilioOptions, surroundings: Surroundings
) -> tuple[str, dict[str, str]]:
    """The URL to dial, and the headers that it may be given. The agent cannot send a secret elsewhere."""
    route, url = dial.route, options.stream_url or stream.url
    if options.stream_url and not (named := urlsplit(url)).path:
        url = named._replace(path=urlsplit(stream.url).path).geturl()
    at_home = _origin(url) == _origin(route.url)
    if options.stream_url:
        return url, route.headers if at_home else _without(route.headers, "host")
    if dial.guarded:
        try:
            require_allowed(url, (), surroundings.settings, field="url")
        except InputError as error:
            problem = error.problems[0]
            raise Unreachable(f"for its stream, {problem.cause}. Fix: {problem.fix}") from None
    if at_home:
        return url, route.headers
    for secret in (os.environ.get(SECRET_PREFIX + name, "") for name in dial.secret_names):
        if any(secret in value for value in route.parameters.values()):
            cause = f"its stream is elsewhere, at {_place(url)}, and the route's parameters hold a secret"
            raise Unreachable(f"{cause}. Fix: if you trust that host, {_NAME_THE_STREAM}")
    return url, {}


def _origin(url: str) -> tuple[bool, str | None, int]:
    parts = urlsplit(url)
    secure = parts.scheme in ("https", "wss")
    return secure, parts.hostname, parts.port or (443 if secure else 80)


def _place(url: str) -> str:
    """The rest of the URL may hold a credential."""
    return urlsplit(url).netloc.rpartition("@")[2]


async def _post(
    url: str, headers: Mapping[str, str], form: Mapping[str, str], tls: ssl.SSLContext, timeout_s: float
) -> bytes:
    try:
        answer = await request(url, headers, form, tls, timeout_s=timeout_s, max_bytes=MAX_TWIML_BYTES)
    except NoWholeAnswer as error:
        fix = "check that the url is the agent's voice webhook, and the agent's log"
        raise Unreachable(f"the webhook gave no whole answer ({error}). Fix: {fix}") from None
    if not answer.is_ok:
        fix = "check the path, that it takes POST, and the agent's log"
        if answer.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            fix = (
                "check options.auth_token, and that options.public_url is the address that the agent expects"
            )
        raise Unreachable(f"the webhook answered HTTP {answer.status}. Fix: {fix}")
    if answer.body is None:
        raise Unreachable(f"its answer is over {MAX_TWIML_BYTES >> 10} KiB. Fix: answer with short TwiML")
    return answer.body


# How each carrier's call is connected.

CARRIERS: dict[str, Connect] = {
    "twilio": connect_twilio,
    "telnyx": speaking(Telnyx),
    "plivo": speaking(lambda setup: Plivo(setup, start_unix_ms=round(time() * 1000))),
    "exotel": speaking(Exotel),
}
