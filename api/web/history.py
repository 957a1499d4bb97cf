"""Results over time, and two runs compared."""

from fastapi import APIRouter, Request, Response

from api.rest.requests import Context, Lanes, NotFound
from api.views.charts import history_charts
from api.views.templating import render
from orchestrator.analysis.compare import wording as compare_text
from orchestrator.analysis.compare.comparison import compare, version_sides
from orchestrator.analysis.sides import Side
from orchestrator.analysis.summary.history import agents_with_runs, read_history, runs_to_compare
from orchestrator.errors import InputError, Problem
from orchestrator.problems import nearest, refusal, shown
from orchestrator.service.baseline import find_baseline
from orchestrator.spec import version_named
from orchestrator.store.calls.runs import find_run, get_run
from orchestrator.store.db.database import Database
from orchestrator.store.service.schedules import NoSuchSchedule, get_schedule

router = APIRouter()


@router.get("/history")
async def show_history(
    request: Request, context: Context, lanes: Lanes, agent: str | None = None, schedule: str | None = None
) -> Response:
    if agent is None and schedule is None:
        return await lanes.small.run(_agents, request, context.db)
    return await lanes.large_reports.run(_history, request, context.db, agent, schedule)


@router.get("/compare")
async def show_comparison(
    request: Request, context: Context, lanes: Lanes, baseline: str = "", run: str = ""
) -> Response:
    lane = lanes.large_reports if baseline and run else lanes.small
    return await lane.run(_comparison, request, context.db, baseline, run)


def _agents(request: Request, db: Database) -> Response:
    with db.read() as connection:
        return render(request, "history/agents.html", agents=agents_with_runs(connection))


def _history(request: Request, db: Database, agent: str | None, schedule_id: str | None) -> Response:
    with db.read() as connection:
        if agent is not None and agent not in (agents := agents_with_runs(connection)):
            fix = nearest(agent, agents) if agents else "start a run first"
            raise NotFound(Problem("agent", f"no run has the agent {shown(agent)}", fix))
        history = read_history(connection, agent=agent, schedule_id=schedule_id)
    title = agent
    if schedule_id is not None:
        try:
            title = f"schedule {get_schedule(db, schedule_id)[0].name}"
        except NoSuchSchedule as error:
            if not history.sweeps:
                raise NotFound(*error.problems) from None
            title = "a deleted schedule"
    charts = history_charts(history.sweeps) if history.stability else ()
    is_schedule = schedule_id is not None
    return render(
        request, "history.html", history=history, title=title, charts=charts, is_schedule=is_schedule
    )


def _comparison(request: Request, db: Database, baseline: str, run: str) -> Response:
    version = version_named(baseline)
    run_id = _found(db, "run", run)
    baseline_id = _found(db, "baseline", baseline, run_id) if version is None else run_id
    comparison = None
    with db.read() as connection:
        choices = runs_to_compare(connection, [run_id, baseline_id])
        if run_id and version is not None:
            comparison = compare(connection, *version_sides(connection, run_id, version))
        elif run_id and baseline_id:
            if run_id == baseline_id:
                raise refusal("baseline", "it is the run itself", "choose two different runs")
            comparison = compare(connection, Side(baseline_id), Side(run_id))
    chosen = {"baseline": baseline_id if version is None else baseline, "run": run_id}
    return render(
        request, "compare.html", comparison=comparison, choices=choices, chosen=chosen, text=compare_text
    )


def _found(db: Database, field: str, ref: str, baseline_of: str = "") -> str:
    try:
        if ref and baseline_of:
            return find_baseline(db, ref, get_run(db, baseline_of))
        return ref and find_run(db, ref).id
    except InputError as error:
        fix = "give a run's id, latest or latest:LABEL=VALUE"
        raise NotFound(Problem(field, error.problems[0].cause, fix)) from None
