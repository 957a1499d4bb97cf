"""Carries a run through to its end on a server, with the same output as a local one."""

import time
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, BinaryIO, TypeVar

from rich.console import Console

from api.cli.client import Client
from api.cli.options import ServerError
from api.cli.uploads import upload
from api.cli.watching import Status, interruption, watch
from orchestrator.analysis.report.page_urls import run_page
from orchestrator.phrasing import printable

T = TypeVar("T")
POLL_S = 0.5
# A run outlives a restart of the server, so we wait for one. A server that never answered gets little time.
OUTAGE_S, FIRST_ANSWER_S = 120, 3


class RemoteRun:
    def __init__(
        self,
        client: Client,
        matrix: object,
        audio: Mapping[str, bytes],
        console: Console,
        *,
        path: str = "/v1/runs",
        query: Mapping[str, object] | None = None,
    ) -> None:
        """Submits the matrix and returns when the run has ended. Ctrl-C cancels it. A search has a `path`."""
        self._client = client
        _patiently(lambda: upload(client, audio), FIRST_ANSWER_S)
        # With the key, trying again after a lost answer cannot start a second run.
        submit = partial(
            client.request,
            "POST",
            path,
            params=query,
            json=matrix,
            headers={"Idempotency-Key": uuid.uuid4().hex},
        )
        with interruption() as interrupted:
            run = _patiently(lambda: _json(submit(), client), FIRST_ANSWER_S)
            self._path = f"/v1/runs/{run['id']}"
            self.page_url = run_page(client.url, run["id"])
            total = run["progress"]["total"]
            calls = "1 call" if total == 1 else f"{total} calls"
            if search := run.get("search"):
                calls = f"{run['name']}, in at most {search['most_calls']} calls"
            console.out(printable(f"Run {run['id']}: {calls} on {client.url}"), highlight=False)
            watch(self._status, self._cancel, interrupted, console, poll_s=POLL_S)

    @property
    def gate_status(self) -> str:
        return str(self._get()["gate"]["status"])

    def summary(self, width: int) -> str:
        request = partial(self._client.request, "GET", f"{self._path}/summary.txt", params={"width": width})
        return _patiently(request).text

    def search(self) -> dict[str, Any]:
        return dict(self._get("/search"))

    def download(self, name: str, file: BinaryIO) -> None:
        def once() -> None:
            file.seek(0)
            file.truncate()
            with self._client.stream("GET", f"{self._path}/{name}") as response:
                file.writelines(response.iter_bytes())

        _patiently(once)

    def _get(self, below: str = "") -> Any:
        return _patiently(lambda: _json(self._client.request("GET", self._path + below), self._client))

    def _status(self) -> Status:
        run = self._get()
        progress = run["progress"]
        if search := run.get("search"):
            progress |= {"total": search["most_calls"], "done": search["calls"] - progress["live"]}
        return Status(*(progress.get(name) for name in Status._fields))

    def _cancel(self) -> None:
        _patiently(lambda: self._client.request("POST", f"{self._path}/cancel"))


def _json(response: Any, client: Client) -> Any:
    if not response.headers.get("content-type", "").startswith("application/json"):
        raise ServerError(f"{client.url} did not answer as talkover does. Fix: check --server")
    return response.json()


def _patiently(request: Callable[[], T], patience_s: float = OUTAGE_S) -> T:
    give_up_s = None
    while True:
        try:
            return request()
        except ServerError:
            give_up_s = give_up_s or time.monotonic() + patience_s
            if time.monotonic() > give_up_s:
                raise
            time.sleep(1)
