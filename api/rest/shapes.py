"""What runs and calls look like in answers."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, Field, create_model

from orchestrator.analysis.configuration import Flag
from orchestrator.analysis.gate import Gate
from orchestrator.plan import spec
from orchestrator.plan.credentials import masked_route
from orchestrator.plan.spec import Purpose, RecordingSpec, Route, Scalar, TextSpec
from orchestrator.store.factors import FACTORS, Source
from orchestrator.store.filters import COLUMN_KINDS
from orchestrator.store.real_calls import SCRIPT
from orchestrator.store.tables import AttemptStatus, RunStatus
from personas.model import Persona
from presets.model import Conditions
from scenarios.cases import TextScript
from scenarios.model import Script
from scenarios.timeline.profile import Profile
from scenarios.turns import Turn
from scenarios.verdict import Outcome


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
