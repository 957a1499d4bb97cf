"""How a URL names a run, and what is said about it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Path
from sqlalchemy import Connection
from starlette.convertors import PathConvertor, register_url_convertor

from api.rest.deps import Context, NotFound
from api.rest.shapes import Progress, Run
from orchestrator.analysis.configuration import report_configuration
from orchestrator.analysis.gate import GateStatus, judge
from orchestrator.errors import InputError
from orchestrator.store.database import Database
from orchestrator.store.listing import read_run_rows
from orchestrator.store.runs import find_run, read_run, waiting_for
from orchestrator.store.transitions import OUTCOME_COUNTS, AnyRow

RUN_PATH = "/v1/runs/{id:run}"
_FORMS = "a run's id, latest or latest:LABEL=VALUE"


class _RunConvertor(PathConvertor):
    # A label is often a branch, with slashes. So RUN_PATH itself must be the last of a run's routes.
    regex = "latest:.+|[^/]+"


class _RunIdConvertor(PathConvertor):
    # For routes that only our own links use, so that they take no branch such as `feature/progress`.
    regex = "(?!latest:)[^/]+"


register_url_convertor("run", _RunConvertor())
register_url_convertor("run_id", _RunIdConvertor())


def _run_id(context: Context, ref: Annotated[str, Path(alias="id", description=f"Give {_FORMS}.")]) -> str:
    try:
        return find_run(context.db, ref).id
    except InputError as error:
        fix = f"give {_FORMS}; GET /v1/runs lists them"
        raise NotFound(*(replace(problem, fix=fix) for problem in error.problems)) from None


RunId = Annotated[str, Depends(_run_id)]


def describe_run(db: Database, run_id: str) -> Run:
    with db.read() as connection:
        (run,) = describe_runs(connection, [run_id])
        if run.progress.unfinished:
            run.progress.waiting_for = waiting_for(connection, run_id)
        return run


def describe_runs(connection: Connection, run_ids: Sequence[str]) -> list[Run]:
    """From one moment of the database, so that status, progress and gate agree."""
    return [_run(connection, row) for row in read_run_rows(connection, run_ids)]


def progress_of(row: AnyRow) -> Progress:
    fields = row._asdict()
    outcomes = {outcome: fields[column.name] for outcome, column in OUTCOME_COUNTS.items()}
    return Progress.model_validate(fields | {"done": sum(outcomes.values()), "outcomes": outcomes})


def _run(connection: Connection, row: AnyRow) -> Run:
    fields, progress = row._asdict(), progress_of(row)
    gate = judge(connection, read_run(connection, row.id))
    # Not while it is being polled, which must stay cheap.
    flags = [] if gate.status is GateStatus.PENDING else report_configuration(connection, row.id).flags
    return Run.model_validate(fields | {"gate": gate, "configuration_flags": flags, "progress": progress})
