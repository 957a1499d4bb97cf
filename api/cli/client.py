"""The command line's way to a talkover server."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from api.cli.options import ServerError
from orchestrator.errors import InputError, Problem

# Storing a large matrix takes seconds, and a report of one longer.
_TIMEOUT = httpx.Timeout(120, connect=5)


class Client:
    def __init__(self, url: str) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or base.query:
            fix = "write it as http://HOST:PORT, and put the token in TALKOVER_TOKEN"
            raise InputError(Problem("--server", "this is not a plain http or https URL", fix))
        token = os.environ.get("TALKOVER_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError(
                Problem("TALKOVER_TOKEN", "it holds characters that no token has", "copy it again")
            )
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.url = str(base).rstrip("/")
        self._http = httpx.Client(base_url=base, headers=headers, timeout=_TIMEOUT)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self.stream(method, path, **options) as response:
            response.read()
        return response

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        if "json" in options:
            # As ASCII: the server reads JSON as YAML, which would take U+2028 for a line break.
            options["content"] = json.dumps(options.pop("json"))
            options["headers"] = {**options.get("headers", {}), "Content-Type": "application/json"}
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            fix = "check --server, and that `talkover serve` is running"
            raise ServerError(f"cannot reach the server at {self.url}: {cause}. Fix: {fix}") from None

    def _refusal(self, response: httpx.Response) -> Exception:
        status = f"{self.url} answered HTTP {response.status_code}"
        if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            return ServerError(f"{status}. Fix: try again, or see the server's log")
        try:
            problems = [Problem(p["field"], p["cause"], p["fix"]) for p in response.json()["problems"]]
        except (ValueError, KeyError, TypeError):
            problems = [
                Problem("--server", f"{status}, not as talkover does", "check the URL's scheme and path")
            ]
        return InputError(*problems)
