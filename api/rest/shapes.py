"""How a URL names a run, and what runs and calls look like in answers."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Self

from fastapi import Depends, Path
from pydantic import BaseModel, Field, create_model
from sqlalchemy import Connection
from starlette.convertors import PathConvertor, register_url_convertor

from api.rest.requests import Context, NotFound
from orchestrator import spec
from orchestrator.analysis.gate.rules import Gate, GateStatus, judge
from orchestrator.analysis.measures.configuration import Flag, report_configuration
from orchestrator.errors import InputError
from orchestrator.plan.addresses import masked_route
from orchestrator.spec import Purpose, RecordingSpec, Route, Scalar, TextSpec
from orchestrator.store.calls.listing import COLUMN_KINDS, read_run_rows
from orchestrator.store.calls.runs import find_run, read_run, waiting_for
from orchestrator.store.calls.searches import Budget, read_budget
from orchestrator.store.calls.transitions import OUTCOME_COUNTS, AnyRow
from orchestrator.store.db.database import Database
from orchestrator.store.real_calls import SCRIPT
from orchestrator.store.schema.factors import FACTORS, Source
from orchestrator.store.schema.tables import AttemptStatus, RunStatus
from personas.model import Persona
from presets.model import Conditions
from scenarios.record.turns import Turn
from scenarios.script.cases import TextScript
from scenarios.script.model import Script
from scenarios.timeline.profile import Profile
from scenarios.verdict import Outcome

# What runs and calls look like in answers.


class Progress(BaseModel):
    total: int = Field(description="Test calls, as are `done` and `outcomes`.")
    done: int
    live: int
    unfinished: int = Field(description="Calls left to dial or score, control calls included.")
    outcomes: dict[Outcome, int]
    waiting_for: str | None = Field(
        None, description="Why no test call is live. Given for one run, not in lists."
    )


class Run(BaseModel):
    id: str
    name: str
    agent: str
    labels: dict[str, str]
    status: RunStatus
    gate: Gate
    configuration_flags: list[Flag] = Field(
        description="Settings that the agent did not apply. Empty until the end."
    )
    seed: int
    progress: Progress
    schedule_id: str | None
    baseline_id: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    audio_removed_at: datetime | None
    search: Budget | None = Field(
        description="If it is a search: its kind, the most calls that it may place, and those so far."
    )


class Check(BaseModel):
    check_name: str
    occurrence: int
    outcome: Outcome
    value: float | None
    reason: str
    failure_kind: str | None
    start_ms: float
    end_ms: float
    rule: str | None = Field(description="The rule that decided it. Null if release 0.1.0 scored the call.")


class RouteProfile(BaseModel):
    route: str
    profile: Profile


class _Attempt(BaseModel):
    attempt_id: str
    attempt: int
    status: AttemptStatus
    outcome: Outcome | None
    reason: str | None
    worker: str
    started_at: datetime
    ended_at: datetime | None
    lateness_ms: float | None
    concurrent_calls: int
    recording: str | None


if TYPE_CHECKING:
    Attempt = _Attempt

    class Call(BaseModel):
        call_id: str

else:
    _ADDED: dict[str, Any] = {
        factor.name: (COLUMN_KINDS[factor.name] | None, Field(description=factor.description))
        for factor in FACTORS
        if factor.source in (Source.CLAIM, Source.ATTEMPT) and factor.name not in _Attempt.model_fields
    }
    Attempt = create_model("Attempt", __base__=_Attempt, **_ADDED)
    _COLUMNS: dict[str, Any] = {name: kind | None for name, kind in COLUMN_KINDS.items()}
    _COLUMNS |= {"call_id": str, "run_id": str, "metadata": dict[str, Scalar]}
    Call = create_model("Call", __doc__="A row of the view `call_results`.", **_COLUMNS)


class CallSpec(spec.CallSpec):
    """Everything about one call. The parts that a text call or a recording lacks are placeholders."""

    text: TextScript | None = None

    @classmethod
    def of(cls, call: spec.Spec) -> Self:
        fields = dict(call)
        if isinstance(call, TextSpec):
            script = Script(
                name=call.script.name,
                check="replies",
                steps=(),
                cut_in_ms=0,
                pause_ms=0,
                ask_for_long_answer="None",
            )
            fields |= {"persona": Persona(name="none"), "conditions": Conditions(name="none")}
            fields |= {"script": script, "text": call.script}
        elif isinstance(call, RecordingSpec):
            path = {name: fields.pop(name) for name in ("device", "codec", "echo_loss_db", "echo_delay_ms")}
            path |= dict.fromkeys(("name", "room", "echo_source", "echo_control"), "unknown")
            route = Route(name=call.route, protocol="none", wire_codec="unknown", rate_hz=16_000, url="")
            fields |= {
                "persona": Persona(name="unknown"),
                "conditions": Conditions(noise=("unknown",), **path),
            }
            fields |= {"script": SCRIPT, "route": route}
        return cls(**fields | {"route": masked_route(fields["route"].model_dump())})


class CallDetail(Call):
    purpose: Purpose
    checks: list[Check]
    attempts: list[Attempt] = Field(description="Each time it was dialled, where a list gives their number.")
    turns: list[Turn] = Field([], description="Of a text call. Empty for any other.")
    spec: CallSpec


# How a URL names a run, and what is said about it.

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
    fields["search"] = None if row.total else read_budget(connection, row.id)
    return Run.model_validate(fields | {"gate": gate, "configuration_flags": flags, "progress": progress})
