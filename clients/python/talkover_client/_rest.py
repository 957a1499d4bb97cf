"""A typed client for a talkover server's runs and calls."""

import json
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

import httpx

T = TypeVar("T")
Json = dict[str, Any]
Outcome = Literal["pass", "fail", "inconclusive", "error"]
Filters = Mapping[str, str | float | bool | Sequence[str | float | bool]]
Report = Literal["report.html", "report.json", "junit.xml", "summary.md", "summary.txt", "calls.csv"]

# Storing a large matrix takes seconds, and a report of one longer.
_TIMEOUT = httpx.Timeout(120, connect=5)
_POLL_S = 0.5
# A run outlives a restart of the server, so we wait for one. A server that never answered gets little time.
_OUTAGE_S, _FIRST_ANSWER_S = 120, 3


@dataclass(frozen=True)
class Problem:
    field: str
    cause: str
    fix: str
    line: int | None = None

    def __str__(self) -> str:
        where = f"line {self.line}: " if self.line else ""
        return f"{where}{self.field}: {self.cause}. Fix: {self.fix}"


class TalkoverError(Exception):
    """`status` is HTTP's, or None if there was no answer."""

    def __init__(self, message: str, status: int | None = None, problems: Sequence[Problem] = ()) -> None:
        super().__init__("\n".join([message, *map(str, problems)]))
        self.status, self.problems = status, tuple(problems)


@dataclass(frozen=True)
class Gate:
    status: Literal["pending", "passed", "failed", "undecided"]
    reasons: list[str]


@dataclass(frozen=True)
class Progress:
    total: int
    done: int
    live: int
    unfinished: int
    outcomes: dict[Outcome, int]
    waiting_for: str | None


@dataclass(frozen=True)
class Run:
    id: str
    name: str
    agent: str
    labels: dict[str, str]
    seed: int
    status: Literal["queued", "running", "finished", "cancelled"]
    gate: Gate
    progress: Progress
    baseline_id: str | None
    created_at: datetime
    finished_at: datetime | None

    @classmethod
    def of(cls, body: Json) -> Self:
        times = {n: body[n] and datetime.fromisoformat(body[n]) for n in ("created_at", "finished_at")}
        parts = {"gate": _made(Gate, body["gate"]), "progress": _made(Progress, body["progress"])}
        return _made(cls, body | times | parts)


@dataclass(frozen=True)
class Check:
    check_name: str
    outcome: Outcome
    failure_kind: str | None
    reason: str
    value: float | None
    start_ms: float
    end_ms: float


@dataclass(frozen=True)
class Call:
    call_id: str
    run_id: str
    scenario: str | None
    persona: str | None
    preset: str | None
    route: str | None
    outcome: Outcome | None
    failure_kind: str | None
    reason: str | None
    stop_ms: float | None
    reply_ms: float | None
    checks: list[Check] | None
    """None in a list of calls, which leaves them out."""
    columns: Json = field(repr=False)
    """All that the server gave, such as `echo_loss_db` and `metadata`."""

    @classmethod
    def of(cls, body: Json) -> Self:
        checks = [_made(Check, each) for each in body["checks"]] if "checks" in body else None
        return _made(cls, body | {"checks": checks, "columns": body})


@dataclass(frozen=True)
class Result:
    """A run that has ended, as its JSON report tells it."""

    run_id: str
    gate: Gate
    calls: list[Call] = field(repr=False)
    report: Path
    """The HTML report, with calls to listen to."""

    @classmethod
    def of(cls, body: Json, report: Path) -> Self:
        return cls(body["run_id"], _made(Gate, body["gate"]), [*map(Call.of, body["calls"])], report)


class Client:
    """The token is `TALKOVER_TOKEN` unless given. A `run` is an id, `latest` or `latest:LABEL=VALUE`."""

    def __init__(self, url: str, token: str | None = None) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or base.query:
            raise TalkoverError("the server's URL is not a plain one. Fix: write it as http://HOST:PORT")
        token = (os.environ.get("TALKOVER_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise TalkoverError("the token holds characters that no token has. Fix: copy it again")
        self.url = str(base).rstrip("/")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(base_url=base, headers=headers, timeout=_TIMEOUT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def submit(self, matrix: Path | Mapping[str, Any]) -> Run:
        """Starts a run. A file is sent as it is, so it can refer to no other file and no variable."""
        body = matrix.read_bytes() if isinstance(matrix, Path) else json.dumps(matrix)
        # With the key, trying again after a lost answer cannot start a second run.
        key = {"Idempotency-Key": uuid.uuid4().hex}
        return Run.of(
            _patiently(lambda: self._json("POST", "/v1/runs", content=body, headers=key), _FIRST_ANSWER_S)
        )

    def run(self, run: str) -> Run:
        return Run.of(self._json("GET", _path(run)))

    def runs(self, filters: Filters | None = None) -> Iterator[Run]:
        """Newest first."""
        return map(Run.of, self._items("/v1/runs", filters))

    def wait(self, run: str, timeout_s: float = float("inf")) -> Run:
        """Returns once the result is final. On a TimeoutError the run goes on."""
        deadline_s, found = time.monotonic() + timeout_s, self.run(run)
        run_id = found.id
        while found.gate.status == "pending" or found.progress.unfinished:
            if (left_s := deadline_s - time.monotonic()) <= 0:
                raise TimeoutError(f"run {run_id} has not ended after {timeout_s:g} s")
            time.sleep(min(_POLL_S, left_s))
            found = _patiently(lambda: self.run(run_id), min(_OUTAGE_S, left_s))
        return found

    def cancel(self, run: str) -> Run:
        return Run.of(self._json("POST", f"{_path(run)}/cancel"))

    def delete(self, run: str) -> None:
        """Removes a run for good, with its audio and words."""
        self.request("DELETE", _path(run))

    def calls(self, run: str | None = None, filters: Filters | None = None) -> Iterator[Call]:
        """Of one run, or of all. Any column is a filter, as in `{"outcome": "fail", "min.stop_ms": 500}`."""
        return map(Call.of, self._items("/v1/calls" if run is None else f"{_path(run)}/calls", filters))

    def call(self, call_id: str) -> Call:
        return Call.of(self._json("GET", f"/v1/calls/{quote(call_id, safe='')}"))

    def report(self, run: str, name: Report = "report.html") -> bytes:
        return self.request("GET", f"{_path(run)}/{name}").content

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """For any other route. `options` are those of httpx."""
        try:
            response = self._http.request(method, path, **options)
        except httpx.RequestError as error:
            fix = "check the URL, and that `talkover serve` is running"
            raise TalkoverError(f"cannot reach {self.url}: {str(error) or repr(error)}. Fix: {fix}") from None
        if response.is_success:
            return response
        try:
            problems = [_made(Problem, {"line": None} | each) for each in response.json()["problems"]]
        except (ValueError, KeyError, TypeError):
            problems = []
        raise TalkoverError(
            f"{self.url} answered HTTP {response.status_code}", response.status_code, problems
        )

    def _json(self, method: str, path: str, **options: Any) -> Json:
        response = self.request(method, path, **options)
        if not response.headers.get("content-type", "").startswith("application/json"):
            raise TalkoverError(
                f"{self.url} did not answer as talkover does. Fix: check the URL", response.status_code
            )
        body: Json = response.json()
        return body

    def _items(self, path: str, filters: Filters | None) -> Iterator[Json]:
        after: dict[str, str] = {}
        while True:
            page = self._json("GET", path, params={**(filters or {}), **after})
            yield from page["items"]
            if page["next"] is None:
                return
            after = {"after": page["next"]}


def _path(run: str) -> str:
    return f"/v1/runs/{quote(run, safe='')}"


def _made(kind: type[T], body: Json) -> T:
    """A newer server may give more fields."""
    return kind(**{each.name: body[each.name] for each in fields(kind)})  # type: ignore[arg-type]


def _patiently(request: Callable[[], T], patience_s: float) -> T:
    give_up_s = time.monotonic() + patience_s
    while True:
        try:
            return request()
        except TalkoverError as error:
            may_pass = error.status is None or error.status == 429 or error.status >= 500
            if not may_pass or time.monotonic() > give_up_s:
                raise
            time.sleep(1)
