"""The pages, put together."""

from importlib import import_module
from importlib.util import find_spec

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from api.web import access
from api.web.links import STATIC


def add_pages(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=STATIC))
    app.include_router(access.router, include_in_schema=False)
    for name in ("runs", "schedules", "run", "history", "call"):
        if find_spec(f"api.web.{name}"):
            router = import_module(f"api.web.{name}").router
            app.include_router(
                router, dependencies=[Depends(access.require_visitor)], include_in_schema=False
            )
