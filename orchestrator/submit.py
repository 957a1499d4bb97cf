"""What the service accepts: matrices and library entries from people who are not its operator."""

from typing import Any

from pydantic import Field

from orchestrator.hosts import check_lists, require_allowed
from orchestrator.plan.library import MODELS, Library
from orchestrator.plan.planner import Service, plan_matrix
from orchestrator.plan.problems import Problems
from orchestrator.plan.schema import MAX_CALLS
from orchestrator.plan.spec import Plan
from orchestrator.settings import Settings
from orchestrator.store.database import Database
from orchestrator.store.library import StoredEntries


class _Limits(Settings):
    max_calls_per_run: int = Field(250_000, ge=1, le=MAX_CALLS)


def check_settings(settings: Settings) -> None:
    """Raises InputError for a setting that would spoil every submission, so that it shows at the start."""
    _Limits()
    check_lists(settings)


def plan_submission(db: Database, settings: Settings, matrix: object) -> Plan:
    """Raises InputError. Nothing in `matrix` makes it read a file or expand a variable."""
    max_calls = _Limits().max_calls_per_run
    with db.read() as connection:
        stored = {kind: StoredEntries(connection, kind) for kind in MODELS}
        plan = plan_matrix(matrix, service=Service(stored, max_calls))
    problems = Problems()
    for each in plan.destinations:
        with problems.gather():
            require_allowed(each.url, each.secret_names, settings, field=each.field)
    problems.raise_any()
    return plan


def check_entry(db: Database, kind: str, name: str, body: object) -> dict[str, Any]:
    """The persona, preset or scenario to store under `name`. Raises InputError."""
    with db.read() as connection:
        return Library(kind, MODELS[kind], StoredEntries(connection, kind)).check_new(name, body)
