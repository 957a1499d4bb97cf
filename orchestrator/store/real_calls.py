"""Recordings of real calls, stored as a run whose calls were never dialled and are done at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import insert, update

from orchestrator.plan.inputs.call_metadata import CallMetadata
from orchestrator.spec import NO_AUDIO, AgentIdentity, AgentSettings, GateRules, Plan, RecordingSpec
from orchestrator.store.calls.runs import insert_run, write_with_plan
from orchestrator.store.calls.specs import REAL_CALL
from orchestrator.store.calls.transitions import Locked
from orchestrator.store.db.database import Database, clock
from orchestrator.store.queue import add_scoring
from orchestrator.store.schema.tables import AttemptStatus, attempts, calls, runs
from personas.model import Persona
from scenarios.script.model import Dialogue, Limits, Scenario
from scenarios.script.steps import CutIn
from scenarios.verdict import Scoring

_UNKNOWN = "unknown"
_CALLER = Persona(name=_UNKNOWN)
_STEPS = CutIn(do="cut-in", say=_UNKNOWN), CutIn(do="cut-in", say=_UNKNOWN, backchannel=True)
SCRIPT = Scenario(name=REAL_CALL, check="stop", steps=_STEPS).script(_CALLER, Dialogue(), None)
"""Each turn of a real caller is laid to a step, by whether it is short enough to be a backchannel."""
WORDY_STEP, BRIEF_STEP = 0, 1


@dataclass(frozen=True)
class RealCall:
    file: str
    metadata: CallMetadata
    duration_ms: float
    scoring: Scoring
    echo_loss_db: float | None
    echo_delay_ms: float | None


def store_real_calls(
    db: Database, scored: Sequence[RealCall], *, agent: str, limits: Limits, gate: GateRules
) -> tuple[str, list[str]]:
    """The run's id, and each call's."""
    specs = [_spec(call, number, agent, limits) for number, call in enumerate(scored)]
    plan = Plan("real calls", {}, agent, 1, 0, gate, {}, len(specs), 0, lambda: iter(specs))
    with write_with_plan(db, plan) as connection:
        run_id = insert_run(connection, plan)
        # No other transaction can see the run yet, so it needs no lock.
        locked = Locked(connection, clock(connection))
        connection.execute(update(runs).where(runs.c.id == run_id).values(started_at=locked.now, local=True))
        call_ids = [f"{run_id}-{position}" for position in range(1, len(scored) + 1)]
        for call_id, call in zip(call_ids, scored, strict=True):
            _finish(locked, run_id, call_id, call)
    return run_id, call_ids


def attach_audio(db: Database, call_id: str, key: str) -> None:
    with db.write() as connection:
        connection.execute(update(calls).where(calls.c.id == call_id).values(recording=key))
        connection.execute(update(attempts).where(attempts.c.call_id == call_id).values(recording=key))


def _spec(call: RealCall, number: int, agent: str, limits: Limits) -> RecordingSpec:
    said = call.metadata
    return RecordingSpec(
        purpose="test",
        agent=AgentIdentity(name=agent, version=said.agent_version, metadata=said.other),
        settings=AgentSettings(bargeintype=said.bargeintype, endpointing_ms=said.endpointing_ms),
        limits=limits,
        # The search for causes counts calls that share a seed as one piece of evidence.
        seed=number,
        repeat=0,
        route=said.route,
        device=said.device,
        codec=said.codec,
        echo_loss_db=call.echo_loss_db,
        echo_delay_ms=call.echo_delay_ms,
    )


def _finish(locked: Locked, run_id: str, call_id: str, call: RealCall) -> None:
    attempt_id, started_at, scoring = f"{call_id}-1", call.metadata.started_at or locked.now, call.scoring
    locked.connection.execute(
        insert(attempts).values(
            id=attempt_id,
            call_id=call_id,
            run_id=run_id,
            route=call.metadata.route,
            number=1,
            status=AttemptStatus.SCORED,
            worker="none",
            concurrent_calls=1,
            started_at=started_at,
            lease_until=locked.now,
            connected=True,
            ended_at=started_at + timedelta(milliseconds=call.duration_ms),
            outcome=scoring.outcome,
            reason=scoring.reason,
        )
    )
    locked.end_calls(
        run_id,
        calls.c.id == call_id,
        outcome=scoring.outcome,
        file=call.file,
        attempts=1,
        attempt_id=attempt_id,
        started_at=started_at,
        echo_delay_ms=call.echo_delay_ms,
        echo_loss_db=call.echo_loss_db,
        residual_echo_loss_db=call.echo_loss_db,
        **dict.fromkeys(NO_AUDIO, _UNKNOWN) | {"device": call.metadata.device, "codec": call.metadata.codec},
        **add_scoring(locked, attempt_id, scoring),
    )
