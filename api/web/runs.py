"""The list of runs, and starting, repeating, cancelling and deleting one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from sqlalchemy import Connection

from api.rest.requests import Context, Lanes, filters_of, located, parsed
from api.rest.runs import delete_run, submit
from api.rest.shapes import Progress, RunId, progress_of
from api.views.links import url
from api.views.matrix import matrix_text
from api.views.templating import render, see_other
from api.web.access import require_writer
from api.web.forms import Draft, Form, meant_as_filters, new_once, once_key
from orchestrator.analysis.gate.rules import Gate, judge
from orchestrator.analysis.summary.overview import LARGE_RUN_CALLS
from orchestrator.errors import InputError
from orchestrator.problems import refusal
from orchestrator.store.calls import runs
from orchestrator.store.calls.listing import RUN_FILTERS, list_run_ids, read_run_rows

router = APIRouter()

PAGE_SIZE = 25


@dataclass(frozen=True)
class _Row:
    run: runs.Run
    progress: Progress
    gate: Gate | None
    """None if the row is to ask for it later."""


def _rows(connection: Connection, run_ids: Sequence[str], *, defer_large: bool = False) -> list[_Row]:
    rows = []
    for row in read_run_rows(connection, run_ids):
        run = runs.read_run(connection, row.id)
        # A gate reads every call, so a list of large sweeps would take seconds.
        gate = None if defer_large and row.total > LARGE_RUN_CALLS else judge(connection, run)
        rows.append(_Row(run, progress_of(row), gate))
    return rows


@router.get("/")
def show_runs(request: Request, context: Context, after: str | None = None) -> Response:
    filters = meant_as_filters(filters_of(request), RUN_FILTERS)
    with context.db.read() as connection:
        ids = list_run_ids(connection, filters, after=after, limit=PAGE_SIZE + 1)
        rows = _rows(connection, ids[:PAGE_SIZE], defer_large=True)
    older_than = ids[PAGE_SIZE - 1] if len(ids) > PAGE_SIZE else None
    server = str(context.settings.public_url or request.base_url).rstrip("/")
    return render(
        request, "runs.html", rows=rows, filters=filters, after=after, older_than=older_than, server=server
    )


@router.get("/runs/{id:run_id}/row")
def show_row(request: Request, context: Context, run_id: RunId) -> Response:
    with context.db.read() as connection:
        return render(request, "runs_table.html", rows=_rows(connection, [run_id]))


@router.get("/runs/{id:run_id}/progress")
def show_progress(request: Request, context: Context, run_id: RunId) -> Response:
    return render(request, "progress.html", run_id=run_id, progress=runs.progress(context.db, run_id))


@router.get("/runs/new", dependencies=[Depends(require_writer)])
def show_new_run(request: Request, context: Context, like: str | None = None) -> Response:
    text = matrix_text(_matrix_of(context, like)) if like else ""
    return render(request, "new.html", draft=Draft(text), once=new_once())


def _matrix_of(context: Context, ref: str) -> dict[str, Any]:
    run_id = runs.find_run(context.db, ref).id
    with context.db.read() as connection:
        if matrix := runs.read_matrix(connection, run_id):
            return matrix
    raise refusal("run", f"no matrix is kept for run {run_id}", "start a run from the matrix's file")


@router.post("/runs/{id:run_id}/again")
async def run_again(request: Request, context: Context, lanes: Lanes, run_id: RunId, form: Form) -> Response:
    """Under the rules of any new run, which a local run's matrix may not meet."""
    matrix = await lanes.small.run(_matrix_of, context, run_id)
    try:
        return see_other(url("runs", await submit(request, context, lanes, matrix, once_key(form, run_id))))
    except InputError as error:
        draft = Draft(await lanes.small.run(matrix_text, matrix), error.problems)
        return render(request, "new.html", status_code=422, draft=draft, once=new_once())


@router.post("/runs/new")
async def start_run(request: Request, context: Context, lanes: Lanes, form: Form) -> Response:
    text, once = form.get("matrix", ""), form.get("once") or new_once()
    try:
        async with parsed(request, lanes, text.encode()) as matrix:
            run_id = await submit(request, context, lanes, matrix, once_key(form))
    except InputError as error:
        draft = Draft(text, located(request, error))
        return render(request, "new.html", status_code=422, draft=draft, once=once)
    return see_other(url("runs", run_id))


@router.post("/runs/{id:run}/cancel")
def cancel(context: Context, run_id: RunId) -> Response:
    runs.cancel_run(context.db, run_id)
    return see_other(url("runs", run_id))


@router.post("/runs/{id}/delete")
def delete(context: Context, run_id: RunId) -> Response:
    delete_run(context, run_id)
    return see_other("/")
