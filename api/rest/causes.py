"""Causes, trade-offs and stability, for a run or a span of time, and what changed between runs."""

import json
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from api.rest.openapi import gives
from api.rest.reports import RunLane
from api.rest.requests import Context, Lanes
from api.rest.shapes import RUN_PATH, RunId
from orchestrator.analysis.causes import Scope
from orchestrator.analysis.compare.comparison import as_data, compare, version_sides
from orchestrator.analysis.report.as_json import findings_json
from orchestrator.analysis.sides import Side
from orchestrator.analysis.summary.findings import examine, read_span
from orchestrator.errors import InputError
from orchestrator.problems import child, nearest, refusal
from orchestrator.service.baseline import find_baseline
from orchestrator.spec import version_named
from orchestrator.store.calls.runs import get_run
from orchestrator.store.db.database import Database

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


@router.get(f"{RUN_PATH}/comparison")
async def get_comparison(
    context: Context,
    run_id: RunId,
    lanes: Lanes,
    baseline: Annotated[str, Query(description="Another run, or `version:VERSION` within this one.")],
) -> Response:
    """What `talkover compare BASELINE RUN --json` writes."""
    return await lanes.large_reports.run(_compared, context.db, baseline, run_id)


def _compared(db: Database, baseline: str, run_id: str) -> Response:
    version = version_named(baseline)
    try:
        baseline_id = find_baseline(db, baseline, get_run(db, run_id)) if version is None else ""
    except InputError as error:
        fix = "give a run's id, latest, latest:LABEL=VALUE or version:VERSION"
        raise refusal("baseline", error.problems[0].cause, fix) from None
    if baseline_id == run_id:
        raise refusal("baseline", "it is the run itself", "name another run, or version:VERSION")
    with db.read() as connection:
        sides = Side(baseline_id), Side(run_id)
        if version is not None:
            sides = version_sides(connection, run_id, version)
        comparison = compare(connection, *sides)
    return Response(json.dumps(as_data(comparison), indent=2) + "\n", media_type="application/json")


def _of_run(db: Database, run_id: str) -> Response:
    with db.read() as connection:
        findings = examine(connection, Scope(run_id=run_id))
    return Response(findings_json(findings), media_type="application/json")


def _of_span(db: Database, agent: str | None, since: str | None, until: str | None) -> Response:
    with db.read() as connection:
        findings = examine(connection, read_span(connection, agent, since, until))
    return Response(findings_json(findings), media_type="application/json")
