"""The command line's way to a talkover server, or to this machine's storage."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import httpx

from api.cli.options import ServerError
from orchestrator.errors import InputError, Problem

# The command line's way to a talkover server.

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


# Puts the user's audio where calls will be rendered from.

if TYPE_CHECKING:
    from orchestrator.settings import Settings


def keep_here(settings: "Settings", audio: Mapping[str, bytes], needed: Mapping[str, str]) -> None:
    """`needed` are a plan's references. One that the matrix gave as such must have been kept before."""
    from orchestrator.store.audio import keep_audio, missing_audio
    from orchestrator.store.storage import open_storage

    storage = open_storage(settings)
    try:
        keep_audio(storage, audio)
        problems = missing_audio(storage, needed, "name the file itself, and not its reference")
    except OSError as error:
        field = "TALKOVER_STORAGE_URL" if settings.storage_url else "TALKOVER_HOME"
        problems = [Problem(field, f"cannot keep audio there: {error}", "name a place that you can write to")]
    if problems:
        raise InputError(*problems)


def upload(client: "Client", audio: Mapping[str, bytes]) -> None:
    """Sends the cases, and the audio that the server lacks."""
    from orchestrator.plan.inputs.cases import is_case_blob

    for digest, blob in audio.items():
        if is_case_blob(blob):
            client.request("POST", "/v1/cases", params={"name": "cases.jsonl"}, content=blob)
            continue
        try:
            client.request("HEAD", f"/v1/audio/{digest}")
        except InputError:
            # An answer to HEAD has no body. If it meant more than "not here", this one will say what.
            client.request("PUT", f"/v1/audio/{digest}", content=blob)
