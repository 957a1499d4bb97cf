"""Starting a search, and what it has found. A search is a run, and is watched and cancelled as one."""

import json
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from api.rest.errors import refusals
from api.rest.requests import MATRIX_SCHEMA, Body, Context, Lanes, NotFound, Refused, takes
from api.rest.shapes import RUN_PATH, Run, RunId, describe_run
from orchestrator.analysis.search.kinds import describe_search
from orchestrator.budgets import BUDGETS
from orchestrator.errors import Problem
from orchestrator.plan.inputs.blobs import sha256_of
from orchestrator.problems import child, nearest, refusal
from orchestrator.service.searches import Searches
from orchestrator.store.calls.runs import KeyReused

router = APIRouter(tags=["searches"])

_Key = Header(
    alias="Idempotency-Key",
    min_length=1,
    max_length=255,
    description="The same key and request give the same search, however often they are sent.",
)
_STARTS: dict[str, Any] = {"status_code": 201, "responses": refusals(409)}


def _budget(kind: str, description: str = "The most calls to place, control calls included.") -> Any:
    return Query(ge=BUDGETS[kind].least, le=BUDGETS[kind].most, description=description)


async def start(
    request: Request,
    context: Context,
    lanes: Lanes,
    key: str | None,
    asked: object,
    begin: Callable[[Searches], str],
) -> str:
    """The new run's id. The pages start searches through here too."""
    whole = json.dumps([request.url.path, asked], sort_keys=True)
    searches = Searches(context.db, context.settings, (key, sha256_of(whole.encode())) if key else None)
    try:
        run_id = await lanes.small.run(begin, searches)
    except KeyReused:
        problem = Problem("Idempotency-Key", "it was used with another request", "send a new key for each")
        raise Refused(HTTPStatus.CONFLICT, problem) from None
    await run_in_threadpool(request.app.state.backend.wake)
    return run_id


class _Starter:
    def __init__(
        self,
        request: Request,
        response: Response,
        context: Context,
        lanes: Lanes,
        key: Annotated[str | None, _Key] = None,
    ) -> None:
        self._request, self._response, self._context, self._lanes, self._key = (
            request,
            response,
            context,
            lanes,
            key,
        )

    async def __call__(self, begin: Callable[[Searches], str], matrix: object, **options: object) -> Run:
        # A misspelt budget would otherwise spend the usual one.
        for name in self._request.query_params.keys() - options.keys():
            raise refusal(child("", name), "there is no such parameter", nearest(name, options))
        run_id = await start(self._request, self._context, self._lanes, self._key, [matrix, options], begin)
        self._response.headers["Location"] = f"/v1/runs/{run_id}"
        return await run_in_threadpool(describe_run, self._context.db, run_id)


Starter = Annotated[_Starter, Depends(_Starter)]


@router.post(f"{RUN_PATH}/isolate", **_STARTS)
async def start_isolating(
    starter: Starter,
    run_id: RunId,
    calls: Annotated[int, _budget("isolate")] = BUDGETS["isolate"].usual,
    cause: Annotated[int, Query(ge=1, description="Which of the run's, as `explain` orders them.")] = 1,
) -> Run:
    """What `talkover isolate RUN` does."""
    return await starter(
        lambda searches: searches.isolate(run_id, cause, calls), None, calls=calls, cause=cause
    )


@router.post("/v1/searches/tune", openapi_extra=takes(MATRIX_SCHEMA), **_STARTS)
async def start_tuning(
    starter: Starter, matrix: Body, calls: Annotated[int, _budget("tune")] = BUDGETS["tune"].usual
) -> Run:
    """What `talkover tune` does."""
    return await starter(lambda searches: searches.tune(matrix, calls), matrix, calls=calls)


@router.post("/v1/searches/margin", openapi_extra=takes(MATRIX_SCHEMA), **_STARTS)
async def start_margin(
    starter: Starter,
    matrix: Body,
    vary: Annotated[str, Query(description="echo_loss_db, snr_db, loss_pct or gain_db.")] = "echo_loss_db",
    low: Annotated[float | None, Query(alias="min", description="The least value to try.")] = None,
    high: Annotated[float | None, Query(alias="max", description="The most to try.")] = None,
    calls: Annotated[int, _budget("margin", "The most probes for each cell.")] = BUDGETS["margin"].usual,
) -> Run:
    """What `talkover margin` does."""
    options = {"vary": vary, "min": low, "max": high, "calls": calls}
    return await starter(lambda searches: searches.margin(matrix, vary, low, high, calls), matrix, **options)


@router.get(f"{RUN_PATH}/search")
async def get_search(context: Context, lanes: Lanes, run_id: RunId) -> dict[str, Any]:
    """What the search's `--json` writes, from the calls so far."""

    def read() -> dict[str, Any] | None:
        with context.db.read() as connection:
            return describe_search(connection, run_id)

    if (found := await lanes.small.run(read)) is None:
        raise NotFound(Problem("run", f"run {run_id} is no search", "give the id that starting one gave"))
    return found
