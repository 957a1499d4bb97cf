"""The pages, put together."""

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from api.views.links import STATIC
from api.web import access, call, history, run, runs, schedules, searches

# `runs` goes before `run`, which would take /runs/new for a run's id.
GUARDED = (runs.router, schedules.router, searches.router, run.router, history.router, call.router)


def add_pages(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=STATIC))
    app.include_router(access.router, include_in_schema=False)
    for router in GUARDED:
        app.include_router(router, dependencies=[Depends(access.require_visitor)], include_in_schema=False)
