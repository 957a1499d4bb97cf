"""Causes, trade-offs and stability, for a run or a span of time."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from api.rest.deps import Context
from api.rest.lanes import Lanes
from api.rest.openapi import gives
from api.rest.reports import RunLane
from api.rest.run_refs import RUN_PATH, RunId
from orchestrator.analysis.causes import Scope
from orchestrator.analysis.findings import examine, read_span
from orchestrator.analysis.report.as_json import findings_json
from orchestrator.plan.problems import child, nearest, refusal
from orchestrator.store.database import Database

router = APIRouter(tags=["causes"], responses=gives("application/json"))

_SPAN = ("agent", "since", "until")
_Time = Annotated[str | None, Query(description="An age such as `12h` or `7d`, or a time in ISO 8601.")]


@router.get(f"{RUN_PATH}/causes")
async def get_causes_of_run(context: Context, run_id: RunId, lane: RunLane) -> Response:
    """What `talkover explain RUN --json` writes."""
    return await lane.run(_of_run, context.db, run_id)


@router.get("/v1/causes")
async def get_causes(
    request: Request,
    context: Context,
    lanes: Lanes,
    agent: Annotated[str | None, Query(description="Needed if the database has several.")] = None,
    since: _Time = None,
    until: _Time = None,
) -> Response:
    """The same for an agent's calls over a span of time."""
    for name in request.query_params:
        if name not in _SPAN:
            raise refusal(child("", name), "there is no such parameter", nearest(name, _SPAN))
    return await lanes.large_reports.run(_of_span, context.db, agent, since, until)


def _of_run(db: Database, run_id: str) -> Response:
    with db.read() as connection:
        findings = examine(connection, Scope(run_id=run_id))
    return Response(findings_json(findings), media_type="application/json")


def _of_span(db: Database, agent: str | None, since: str | None, until: str | None) -> Response:
    with db.read() as connection:
        findings = examine(connection, read_span(connection, agent, since, until))
    return Response(findings_json(findings), media_type="application/json")
