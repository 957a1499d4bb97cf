"""What the service accepts: matrices and library entries from people who are not its operator."""

import json
from functools import partial
from typing import Any

from pydantic import Field

from orchestrator.baseline import with_baseline
from orchestrator.hosts import check_lists, require_allowed
from orchestrator.plan import placeholders
from orchestrator.plan.audio import HOW_TO_UPLOAD
from orchestrator.plan.library import MODELS, Library
from orchestrator.plan.planner import Service, plan_matrix
from orchestrator.plan.problems import Problems, child
from orchestrator.plan.schema import MAX_CALLS
from orchestrator.plan.spec import Plan
from orchestrator.settings import Settings
from orchestrator.store.audio import missing_audio, read_audio
from orchestrator.store.database import Database
from orchestrator.store.library import StoredEntries
from orchestrator.store.location import open_storage
from orchestrator.trace_urls import service_base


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
    max_calls, storage = _Limits().max_calls_per_run, open_storage(settings)
    with db.read() as connection:
        stored = {kind: StoredEntries(connection, kind) for kind in MODELS}
        service = Service(stored, max_calls, accepted_before)
        planner = partial(plan_matrix, service=service, blobs=partial(read_audio, storage))
        plan = with_baseline(connection, planner(matrix), planner)
    problems = Problems()
    problems.extend(missing_audio(storage, plan.audio_fields, HOW_TO_UPLOAD))
    for each in plan.destinations:
        with problems.gather():
            require_allowed(each.url, each.secret_names, settings, field=each.field)
    for route in _traced_routes(plan):
        with problems.gather():
            service_base(settings, child("agent.routes", route))
    problems.raise_any()
    return plan


def _traced_routes(plan: Plan) -> list[str]:
    agent: Any = plan.matrix["agent"]
    used = {name: route for name, route in agent["routes"].items() if name in plan.axes["route"]}
    return [name for name, route in used.items() if "trace_url" in placeholders.names(json.dumps(route))]


def check_entry(db: Database, kind: str, name: str, body: object) -> dict[str, Any]:
    """The persona, preset or scenario to store under `name`. Raises InputError."""
    with db.read() as connection:
        return Library(kind, MODELS[kind], StoredEntries(connection, kind)).check_new(name, body)
