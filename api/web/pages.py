"""The pages, put together."""

from importlib import import_module
from importlib.util import find_spec

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from api.web import access
from api.web.links import STATIC

_NAMES = ("runs", "schedules", "run", "history", "call")
GUARDED = [import_module(f"api.web.{name}").router for name in _NAMES if find_spec(f"api.web.{name}")]


def add_pages(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=STATIC))
    app.include_router(access.router, include_in_schema=False)
    for router in GUARDED:
        app.include_router(router, dependencies=[Depends(access.require_visitor)], include_in_schema=False)
