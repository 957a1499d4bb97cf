"""Bounds on how much heavy work goes on at once. What waits its turn holds no thread and little memory."""

from asyncio import Semaphore
from collections.abc import Callable
from typing import Annotated, ParamSpec, TypeVar

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from orchestrator.analysis.overview import LARGE_RUN_CALLS

P = ParamSpec("P")
T = TypeVar("T")
LARGE_BODY_BYTES = 16 * 1024


class Lane(Semaphore):
    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        async with self:
            return await run_in_threadpool(work, *args, **kwargs)


class AllLanes:
    """Large work has lanes of its own, so that a CI run does not wait behind a sweep."""

    def __init__(self) -> None:
        self.bodies_held = Semaphore(16)
        self.small = Lane(4)
        self.large_bodies = Lane(1)
        self.large_runs = Lane(1)
        self.large_reports = Lane(1)
        self.traces = Lane(4)
        self.exports_held = Semaphore(16)
        self.exports = Lane(1)
        self.audio = Lane(1)

    def to_parse(self, size_bytes: int) -> Lane:
        return self.large_bodies if size_bytes > LARGE_BODY_BYTES else self.small

    def to_store(self, call_count: int) -> Lane:
        return self.large_runs if call_count > LARGE_RUN_CALLS else self.small

    def to_report(self, call_count: int) -> Lane:
        return self.large_reports if call_count > LARGE_RUN_CALLS else self.small


async def _lanes(request: Request) -> AllLanes:
    lanes: AllLanes = request.app.state.lanes
    return lanes


Lanes = Annotated[AllLanes, Depends(_lanes)]
