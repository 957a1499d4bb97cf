"""Posts one call's events to talkover, from a thread of its own."""

import ipaddress
import json
import logging
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx

Parameters = Mapping[str, Any] | str | None
"""What came with the call: a mapping, or a JSON object as text."""

log = logging.getLogger("talkover_client")

_HOSTS = "TALKOVER_TRACE_HOSTS"
_PATH = re.compile(rb"(/[\w.~-]+)*/v1/traces/[\w.~-]+")
# Both are under talkover's limits for one request.
_BATCH_BYTES, _BATCH_EVENTS = 200_000, 1000
_WAITS_S = (0, 0.1, 0.3, 1, 3)
_TIMEOUT = httpx.Timeout(3).as_dict()
_EPOCH_S = time.time() - time.monotonic()


def now_ms() -> float:
    """Unix time that cannot jump."""
    return (_EPOCH_S + time.monotonic()) * 1000


class Trace:
    """One call's trace. It is off unless `parameters` hold an allowed `trace_url`.

    Nothing here raises or waits. After any fault it stays off: talkover can see that a trace ends early, but
    would blame the agent for a hole in it.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._url: httpx.URL | None = None
        self._waiting: deque[bytes] = deque()
        # Its thread starts with the first event, ends with this object, and is waited for when Python exits.
        self._poster = ThreadPoolExecutor(1, thread_name_prefix="talkover-trace")
        with self.guard():
            self._url = _trace_url(parameters)

    @property
    def is_on(self) -> bool:
        return self._url is not None

    def send(self, type: str, **fields: object) -> None:
        """Adds an event, stamped now unless it has a `unix_ms`."""
        if self.is_on:
            with self.guard():
                self._waiting.append(
                    json.dumps({"type": type, "unix_ms": now_ms(), **fields}, default=str).encode()
                )
                self._poster.submit(self._post_waiting)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """An error inside ends the trace, and never reaches the agent."""
        try:
            yield
        except Exception as error:
            self._url = None
            log.warning("This call's trace is off: %s: %s", type(error).__name__, error)

    def guarded(self, handler: Callable[..., None]) -> Callable[..., None]:
        def run(*arguments: object) -> None:
            if self.is_on:
                with self.guard():
                    handler(*arguments)

        return run

    def _post_waiting(self) -> None:
        with self.guard():
            while self._waiting and (url := self._url):
                batch = [self._waiting.popleft()]
                size = len(batch[0])
                while self._waiting and len(batch) < _BATCH_EVENTS:
                    if (size := size + len(self._waiting[0])) > _BATCH_BYTES:
                        break
                    batch.append(self._waiting.popleft())
                _post(url, batch)


def _trace_url(parameters: Parameters) -> httpx.URL | None:
    """Whoever places a call chooses this URL, so it is not trusted."""
    try:
        found = json.loads(parameters) if isinstance(parameters, str) else parameters
    except ValueError:
        return None
    if not isinstance(found, Mapping) or not found.get("trace_url"):
        return None
    url = httpx.URL(found["trace_url"])
    if url.scheme not in ("http", "https") or url.userinfo or not _PATH.fullmatch(url.raw_path):
        raise ValueError('trace_url is not one that talkover gives. Fix: in the route, write "{trace_url}"')
    if not _is_allowed(url.host):
        raise PermissionError(f"{url.host!r} is not allowed. Fix: if it is your talkover, add it to {_HOSTS}")
    return url


def _is_allowed(host: str) -> bool:
    if (hosts := os.environ.get(_HOSTS)) is not None:
        return host in hosts.lower().replace(",", " ").split()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@cache
def _transport() -> httpx.HTTPTransport:
    """Unlike a client, it uses no proxy, follows no redirect and logs no URL, which is a credential."""
    return httpx.HTTPTransport()


def _post(url: httpx.URL, batch: list[bytes]) -> None:
    transport = _transport()
    for wait_s in _WAITS_S:
        time.sleep(wait_s)
        # The clock event lets talkover place the others, however long they have waited.
        body = b"[%b]" % b",".join([*batch, b'{"type": "clock", "unix_ms": %f}' % now_ms()])
        headers = {"Content-Type": "application/json"}
        request = httpx.Request("POST", url, content=body, headers=headers, extensions={"timeout": _TIMEOUT})
        try:
            response = transport.handle_request(request)
            response.read()
        except httpx.TransportError as error:
            cause = repr(error)
            continue
        if response.is_success:
            return
        cause = f"HTTP {response.status_code} {response.text[:300]!r}"
        if not response.is_server_error:
            break
    raise ConnectionError(f"{url.host} did not take the events: {cause}")
