"""Personas, presets and scenarios: the built-in ones, and users' own."""

from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from api.rest.errors import refusals
from api.rest.openapi import written
from api.rest.requests import Body, Context, NotFound, Page, PagingAlone, Refused, takes
from orchestrator.errors import Problem
from orchestrator.plan.document.values import as_text
from orchestrator.plan.matrix.library import MODELS, built_in
from orchestrator.problems import refusal, shown
from orchestrator.service.submit import check_entry
from orchestrator.store.db.database import Database
from orchestrator.store.service.library import delete_entry, get_entry, list_entries, put_entry


class Entry(BaseModel):
    """A persona, preset or scenario, with its other fields as they were written."""

    model_config = ConfigDict(extra="allow")

    name: str
    built_in: bool = Field(description="Such an entry is read-only. A request may hold this, to no effect.")


def _router(kind: str) -> APIRouter:
    router, body = APIRouter(prefix=f"/v1/{kind}s", tags=["library"]), takes(written(kind))
    created: dict[int | str, dict[str, Any]] = {201: {"model": Entry, "description": "The name is new."}}

    @router.get("", name=f"list_{kind}s")
    def list_(context: Context, paging: PagingAlone) -> Page[Entry]:
        """In order of name."""
        bodies = {**list_entries(context.db, kind), **built_in(kind)}
        names = sorted(name for name in bodies if name > (paging.after or ""))[: paging.limit + 1]
        return Page[Entry].of([_entry(kind, n, bodies[n]) for n in names], paging.limit, lambda e: e.name)

    @router.post("", name=f"add_{kind}", status_code=201, responses=refusals(409), openapi_extra=body)
    def add(context: Context, response: Response, entry: Body) -> Entry:
        """Stores a new one under its `name`."""
        given = entry.get("name") if isinstance(entry, dict) else None
        if not isinstance(given, str | int | float):
            raise refusal("name", f"the {kind} has no name", "send a mapping that has one")
        name = as_text(given)
        if get_entry(context.db, kind, name) is not None:
            fix = "choose another name, or replace it with PUT"
            raise Refused(HTTPStatus.CONFLICT, Problem("name", f"the {kind} {shown(name)} exists", fix))
        return _store(context.db, kind, name, entry, response)

    @router.get("/{name}", name=f"get_{kind}")
    def get(context: Context, name: str) -> Entry:
        """As it was written."""
        found = built_in(kind).get(name) or get_entry(context.db, kind, name)
        if found is None:
            raise _absent(kind, name)
        return _entry(kind, name, found)

    @router.put("/{name}", name=f"put_{kind}", responses=created | refusals(409), openapi_extra=body)
    def put(context: Context, response: Response, name: str, entry: Body) -> Entry:
        """Stores or replaces it. Runs already submitted keep what they were planned with."""
        return _store(context.db, kind, name, entry, response)

    @router.delete("/{name}", name=f"delete_{kind}", status_code=204, responses=refusals(409))
    def delete(context: Context, name: str) -> None:
        """Runs already submitted are not affected. A schedule or entry that needs it fails when next used."""
        _require_own(kind, name)
        if not delete_entry(context.db, kind, name):
            raise _absent(kind, name)

    return router


def _store(db: Database, kind: str, name: str, body: object, response: Response) -> Entry:
    _require_own(kind, name)
    if isinstance(body, dict):
        # So that what GET gave can be edited and sent back.
        body = {key: value for key, value in body.items() if key != "built_in"}
    checked = check_entry(db, kind, name, body)
    if put_entry(db, kind, name, checked):
        response.status_code = HTTPStatus.CREATED
        response.headers["Location"] = f"/v1/{kind}s/{quote(name)}"
    return _entry(kind, name, checked)


def _entry(kind: str, name: str, body: dict[str, Any]) -> Entry:
    return Entry.model_validate(body | {"name": name, "built_in": name in built_in(kind)})


def _require_own(kind: str, name: str) -> None:
    if name in built_in(kind):
        fix = f"store your own under another name, with `extends: {name}`"
        raise Refused(HTTPStatus.CONFLICT, Problem("name", f"the {kind} {shown(name)} is built in", fix))


def _absent(kind: str, name: str) -> NotFound:
    return NotFound(Problem("name", f"there is no {kind} {shown(name)}", f"GET /v1/{kind}s lists them"))


routers = [_router(kind) for kind in MODELS]
