"""Posts to an agent's text endpoint, within limits of time and size, and waits out its rate limit."""

import asyncio
import os
import random
import re
from collections import defaultdict
from collections.abc import Mapping
from math import inf
from time import monotonic
from typing import Self

import aiohttp
from pydantic_core import to_json

from orchestrator.plan.spec import Route
from scenarios.model import COLD_START_MS, NO_REPLY_MS
from workers.realtime.refusals import asked_wait_s
from workers.text.formats import BadAnswer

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
