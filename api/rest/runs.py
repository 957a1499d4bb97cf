"""Submitting, finding, cancelling and deleting runs."""

import json
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from fastapi.concurrency import run_in_threadpool

from api.rest.errors import refusals
from api.rest.openapi import any_of
from api.rest.requests import MATRIX_SCHEMA, Body, Context, Lanes, Page, Paging, Refused, filters_of, takes
from api.rest.shapes import RUN_PATH, RouteProfile, Run, RunId, describe_run, describe_runs
from orchestrator.errors import Problem
from orchestrator.plan.inputs.blobs import sha256_of
from orchestrator.service.submit import plan_submission
from orchestrator.store.calls import runs
from orchestrator.store.calls.listing import list_run_ids
from orchestrator.store.evidence.timelines import read_profiles
from orchestrator.store.files.storage import StorageUnavailable
from workers.housekeeping import retention

router = APIRouter(tags=["runs"])

_Key = Header(
    alias="Idempotency-Key",
    min_length=1,
    max_length=255,
    description="The same key and matrix give the same run, however often they are sent. Another matrix "
    "gets 409. Keys are shared by all tokens, and never expire.",
)
_FILTERS = [
    any_of("status", {"type": "string", "enum": [*runs.RunStatus]}),
    any_of("agent", {"type": "string"}),
    any_of("name", {"type": "string"}),
    any_of("label", {"type": "string", "pattern": "^[^=]+=", "description": "NAME=VALUE"}),
]


@router.post("/v1/runs", status_code=201, responses=refusals(409), openapi_extra=takes(MATRIX_SCHEMA))
async def submit_run(
    request: Request,
    response: Response,
    context: Context,
    lanes: Lanes,
    matrix: Body,
    key: Annotated[str | None, _Key] = None,
) -> Run:
    """Plans a matrix and queues its calls."""
    run_id = await submit(request, context, lanes, matrix, key)
    response.headers["Location"] = f"/v1/runs/{run_id}"
    return await run_in_threadpool(describe_run, context.db, run_id)


async def submit(request: Request, context: Context, lanes: Lanes, matrix: object, key: str | None) -> str:
    """The new run's id. The pages submit through here too."""
    db = context.db
    idempotency = (key, await run_in_threadpool(_hash, matrix)) if key else None
    try:
        # Before planning, so that a repeat is answered even if the library has changed since.
        run_id = await run_in_threadpool(runs.run_for_key, db, *idempotency) if idempotency else None
        if run_id is None:
            plan = await lanes.small.run(plan_submission, db, context.settings, matrix)
            lane = lanes.to_store(plan.call_count)
            run_id = await lane.run(runs.create_run, db, plan, idempotency=idempotency)
    except runs.KeyReused:
        problem = Problem("Idempotency-Key", "it was used with another matrix", "send a new key for each run")
        raise Refused(HTTPStatus.CONFLICT, problem) from None
    await run_in_threadpool(request.app.state.backend.wake)
    return run_id


def _hash(matrix: object) -> str:
    return sha256_of(json.dumps(matrix, sort_keys=True).encode())


@router.get("/v1/runs", openapi_extra={"parameters": _FILTERS})
def list_runs(request: Request, context: Context, paging: Paging) -> Page[Run]:
    """Newest first. Repeat a filter for any of its values."""
    with context.db.read() as connection:
        ids = list_run_ids(connection, filters_of(request), after=paging.after, limit=paging.limit + 1)
        return Page[Run].of(describe_runs(connection, ids), paging.limit, lambda run: run.id)


@router.post(f"{RUN_PATH}/cancel")
def cancel_run(context: Context, run_id: RunId) -> Run:
    """Hangs up. Calls already recorded are still scored, and a run that has ended is left as it is."""
    runs.cancel_run(context.db, run_id)
    return describe_run(context.db, run_id)


@router.get(f"{RUN_PATH}/profiles")
def list_profiles(context: Context, run_id: RunId) -> list[RouteProfile]:
    """What each route's control calls showed of the agent. Null is unknown."""
    with context.db.read() as connection:
        found = read_profiles(connection, run_id)
    return [RouteProfile(route=route, profile=profile) for route, profile in found.items()]


@router.delete(RUN_PATH, status_code=204, responses=refusals(409))
def delete_run(context: Context, run_id: RunId) -> None:
    """Removes it for good, with its audio, its words and its replays. One that has not ended is refused."""
    try:
        retention.delete_run(context, run_id)
    except retention.StillGoing as error:
        raise Refused(HTTPStatus.CONFLICT, *error.problems) from None
    except OSError as error:
        raise StorageUnavailable(str(error)) from error


@router.get(RUN_PATH)
def get_run(context: Context, run_id: RunId) -> Run:
    """Its status, progress and gate."""
    return describe_run(context.db, run_id)
