"""Matrices, replays, schedules and library entries, checked alike for every way in."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pydantic import Field, StrictBool

from orchestrator.errors import InputError
from orchestrator.plan import placeholders
from orchestrator.plan.addresses import MASK, masked_matrix
from orchestrator.plan.document.validation import validate
from orchestrator.plan.document.values import plain
from orchestrator.plan.inputs.audio import HOW_TO_UPLOAD
from orchestrator.plan.matrix.library import MODELS, Library
from orchestrator.plan.matrix.schema import MAX_CALLS, Name, Section
from orchestrator.plan.planner import Planned, Service, plan_cells, plan_matrix
from orchestrator.problems import Problems, child, refusal
from orchestrator.service.baseline import with_baseline
from orchestrator.service.hosts import check_lists, require_allowed, require_dialled, require_route_allowed
from orchestrator.service.trace_urls import service_base
from orchestrator.settings import Settings
from orchestrator.spec import CallSpec, Plan, TextSpec
from orchestrator.store.calls.replay import plan_replay
from orchestrator.store.db.database import Database
from orchestrator.store.files.audio import missing_audio, read_audio
from orchestrator.store.files.storage import open_storage
from orchestrator.store.service.cron import MAX_CRON_CHARS, next_tick
from orchestrator.store.service.library import StoredEntries
from orchestrator.store.service.schedules import Schedule, add_schedule, change_schedule, get_schedule

# What the service accepts: matrices and library entries from people who are not its operator.


class _Limits(Settings):
    max_calls_per_run: int = Field(250_000, ge=1, le=MAX_CALLS)


def check_settings(settings: Settings) -> None:
    """Raises InputError for a setting that would spoil every submission, so that it shows at the start."""
    _Limits()
    check_lists(settings)


def plan_submission(
    db: Database, settings: Settings, matrix: object, *, accepted_before: bool = False
) -> Plan:
    """Raises InputError. Nothing in `matrix` makes it read a file or expand a variable."""
    max_calls, storage = most_calls_per_run(), open_storage(settings)
    with db.read() as connection:
        stored = {kind: StoredEntries(connection, kind) for kind in MODELS}
        service = Service(stored, max_calls, accepted_before)
        planner = partial(plan_matrix, service=service, blobs=partial(read_audio, storage))
        plan = with_baseline(connection, planner(matrix), planner)
    _require_dialable(plan, settings)
    return plan


def plan_served_cells(db: Database, settings: Settings, matrix: object) -> Planned:
    """As `plan_submission`, for a search, which has no baseline and dials only some of the cells."""
    with db.read() as connection:
        service = Service({kind: StoredEntries(connection, kind) for kind in MODELS}, most_calls_per_run())
        planned = plan_cells(matrix, service=service, blobs=partial(read_audio, open_storage(settings)))
    _require_dialable(planned.plan, settings)
    return planned


def most_calls_per_run() -> int:
    return _Limits().max_calls_per_run


def _require_dialable(plan: Plan, settings: Settings) -> None:
    problems = Problems()
    problems.extend(missing_audio(open_storage(settings), plan.audio_fields, HOW_TO_UPLOAD))
    for each in plan.destinations:
        with problems.gather():
            require_allowed(each.url, each.secret_names, settings, field=each.field)
    for name, route in _routes(plan).items():
        with problems.gather():
            require_dialled(route["protocol"], child("agent.routes", name))
    for route in _traced_routes(plan):
        with problems.gather():
            service_base(settings, child("agent.routes", route))
    problems.raise_any()


def _routes(plan: Plan) -> dict[str, Any]:
    """Those that are used, as written."""
    agent: Any = plan.matrix["agent"]
    return {name: route for name, route in agent["routes"].items() if name in plan.axes["route"]}


def _traced_routes(plan: Plan) -> list[str]:
    used = _routes(plan)
    return [name for name, route in used.items() if "trace_url" in placeholders.names(json.dumps(route))]


def check_entry(db: Database, kind: str, name: str, body: object) -> dict[str, Any]:
    """The persona, preset or scenario to store under `name`. Raises InputError."""
    with db.read() as connection:
        return Library(kind, MODELS[kind], StoredEntries(connection, kind)).check_new(name, body)


# A replay that someone other than the service's operator asks for.


def plan_served_replay(db: Database, settings: Settings, call_id: str) -> Plan:
    """Raises InputError. The call may come from a local run, or from before the host lists changed."""
    plan = plan_replay(db, call_id)
    *_, spec = plan.calls()
    assert isinstance(spec, CallSpec | TextSpec)
    problems = Problems()
    with problems.gather():
        require_route_allowed(spec.route, settings)
    if isinstance(spec, CallSpec) and spec.persona.endpoint:
        url, secret = spec.persona.endpoint
        with problems.gather():
            require_allowed(url, [secret] if secret else [], settings, field="persona.voice.endpoint")
    if "trace_url" in placeholders.names(spec.route.model_dump_json()):
        with problems.gather():
            service_base(settings, child("agent.routes", spec.route.name))
    problems.raise_any()
    return plan


# What users ask of schedules, checked alike for every way in.

_CRON = f"Minute, hour, day of month, month and day of week, in at most {MAX_CRON_CHARS} characters."
_TIMEZONE = "The IANA time zone that `cron` is read in."


class NewSchedule(Section):
    name: Name | None = Field(None, description="The matrix's name, unless given.")
    cron: str = Field(description=_CRON, examples=["0 2 * * MON-FRI"])
    timezone: str = Field("UTC", description=_TIMEZONE, examples=["Europe/Berlin"])
    matrix: dict[str, Any]
    paused: StrictBool = False


class ScheduleChange(Section):
    """What is left out stays as it is."""

    cron: str | None = Field(None, description=_CRON, examples=["0 3 * * *"])
    timezone: str | None = Field(None, description=_TIMEZONE, examples=["America/New_York"])
    paused: StrictBool | None = None
    name: Name | None = None
    matrix: dict[str, Any] | None = Field(
        None, description="Replaces the whole matrix, from the next tick on."
    )


def create_schedule(db: Database, settings: Settings, request: object, key: str | None = None) -> Schedule:
    """Raises InputError, with the matrix's own problems under `matrix`."""
    new = validate(NewSchedule, plain(request), "")
    problems = Problems()
    with problems.gather():
        next_tick(new.cron, new.timezone, datetime.now(UTC))
    with problems.gather():
        plan = _plan_scheduled(db, settings, new.matrix)
    problems.raise_any()
    # The matrix is kept as it was given, so that each tick draws its own seed and reads the library anew.
    name = new.name or plan.name
    return add_schedule(
        db, name=name, cron=new.cron, timezone=new.timezone, matrix=new.matrix, paused=new.paused, key=key
    )


def patch_schedule(db: Database, settings: Settings, schedule_id: str, request: object) -> Schedule:
    change = validate(ScheduleChange, plain(request), "").model_dump()
    _, stored = get_schedule(db, schedule_id)
    if change["matrix"] in (None, masked := masked_matrix(stored)):
        return change_schedule(db, schedule_id, **change | {"matrix": None})
    if masked != stored and MASK in json.dumps(change["matrix"], ensure_ascii=False):
        raise refusal("matrix", f"{MASK} only hides a credential", "write {secret.NAME} in its place")
    _plan_scheduled(db, settings, change["matrix"])
    return change_schedule(db, schedule_id, **change)


def _plan_scheduled(db: Database, settings: Settings, matrix: object) -> Plan:
    try:
        return plan_submission(db, settings, matrix)
    except InputError as error:
        under = (replace(p, field=f"matrix.{p.field}" if p.field else "matrix") for p in error.problems)
        raise InputError(*under) from None
