"""A run's page, the parts of it that a large run sends later, and its calls as CSV."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, BinaryIO, Literal
from urllib.parse import parse_qsl

from fastapi import APIRouter, Query, Request, Response

from api.rest.reports import RunLane, spooled
from api.rest.requests import Context, Lanes
from api.rest.shapes import RunId
from api.views.links import url
from api.views.matrix import matrix_text
from api.views.run import PARTS, view_run
from api.views.templating import environment, render, see_other
from api.views.wording import filter_for
from api.web.forms import meant_as_filters, new_once
from orchestrator.analysis.axes import value_text
from orchestrator.analysis.report.as_csv import csv_chunks
from orchestrator.analysis.summary.overview import (
    CALL_FILTERS,
    LARGE_RUN_CALLS,
    MAX_ROWS,
    Swept,
    every_match,
    read_page,
)
from orchestrator.store.calls.listing import CHOICES, Pairs, read_run_rows
from orchestrator.store.calls.runs import read_matrix
from orchestrator.store.db.database import Database
from orchestrator.store.schema.views import call_results

router = APIRouter()

_AXES = ("rows", "columns")
# What the filter form sends: each value is a filter, written as in a query.
_CHOSEN = "chosen"
_Filter = tuple[str, str]

# Compiled at start-up, or the first visitor to a large run would wait for that too.
for _name in (
    "run",
    "run/sections",
    "run/macros",
    "run/verdict",
    "run/heatmap",
    "run/calls",
    "base",
    "macros",
):
    environment.get_template(f"{_name}.html")


@dataclass(frozen=True)
class _Menu:
    name: str
    options: list[tuple[str, _Filter]]


@router.get("/runs/{id:run}/calls.csv")
async def download_calls(request: Request, context: Context, run_id: RunId, lane: RunLane) -> Response:
    response = await lane.run(spooled, partial(_write_csv, context.db, run_id, _filters(request)), "text/csv")
    response.headers["Content-Disposition"] = f'attachment; filename="{run_id}.csv"'
    return response


@router.get("/runs/{id:run_id}/parts/{part}")
async def show_part(
    request: Request,
    context: Context,
    run_id: RunId,
    lane: RunLane,
    part: Literal["verdict", "causes", "measures"],
) -> Response:
    """A page of its own, so that it can be read without JavaScript too."""
    return await lane.run(_part, request, context.db, run_id, part)


@router.get("/runs/{id:run}")
async def show_run(
    request: Request, context: Context, lanes: Lanes, run_id: RunId, page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    query = request.query_params
    if _CHOSEN in query:
        kept = [pair for pair in query.multi_items() if pair[0] != _CHOSEN and pair[1]]
        chosen = parse_qsl("&".join(query.getlist(_CHOSEN)), keep_blank_values=True)
        return see_other(url("runs", run_id, query=[*kept, *chosen]) + "#calls")
    return await lanes.small.run(_page, request, context.db, run_id, page)


def _page(request: Request, db: Database, run_id: str, number: int) -> Response:
    query, filters = request.query_params, _filters(request)
    with db.read() as connection:
        (row,) = read_run_rows(connection, [run_id])
        later: set[str] = set()
        if row.total > LARGE_RUN_CALLS and not row.unfinished:
            later = {"causes", "measures", "verdict"} if row.gate.get("baseline") else {"causes", "measures"}
        page = read_page(connection, run_id, filters, number)
        view = view_run(connection, run_id, {*PARTS} - later, *map(query.get, _AXES))
        matrix = read_matrix(connection, run_id) if row.total else None
    menus = list(_menus(view.axes, filters))
    in_menus = {pair for menu in menus for _, pair in menu.options}
    return render(
        request,
        "run.html",
        view=view,
        later=later,
        once=new_once(),
        page=page,
        filters=filters,
        other_filters=[pair for pair in filters if pair not in in_menus],
        menus=menus,
        matrix=matrix and matrix_text(matrix),
        axes=[(name, query[name]) for name in _AXES if name in query],
    )


def _part(request: Request, db: Database, run_id: str, part: str) -> Response:
    with db.read() as connection:
        view = view_run(connection, run_id, [part])
    return render(request, "run/part.html", view=view, part=part, once=new_once())


def _filters(request: Request) -> list[_Filter]:
    pairs = [pair for pair in request.query_params.multi_items() if pair[0] not in (*_AXES, "page")]
    return meant_as_filters(pairs, CALL_FILTERS)


def _menus(axes: Mapping[str, Swept], filters: Pairs) -> Iterator[_Menu]:
    """None for a name that is filtered on several values, which one menu could not show."""
    values = {name: CHOICES[name] for name in ("outcome", "failure_kind")}
    swept = {name: each.values for name, each in axes.items() if 1 < len(each.values) <= MAX_ROWS}
    for name, some in (*values.items(), *swept.items()):
        options = [(value_text(value), filter_for(name, value)) for value in some]
        if sum(pair in filters for _, pair in options) <= 1:
            yield _Menu(name, options)


def _write_csv(db: Database, run_id: str, filters: Pairs, stream: BinaryIO) -> None:
    with db.read() as connection:
        stream.writelines(csv_chunks(call_results.c.keys(), every_match(connection, run_id, filters)))
