"""Placing a stored call again, in a run of its own that has no test calls and so no say in any gate."""

from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection, select

from orchestrator.plan.calls import MIN_CONTROLS_PER_ROUTE, call_seed
from orchestrator.plan.matrix.library import clean_preset
from orchestrator.plan.placeholders import secret_names
from orchestrator.problems import refusal, shown
from orchestrator.spec import CallSpec, GateRules, Plan, TextSpec
from orchestrator.store.calls.specs import read_specs
from orchestrator.store.db.database import Database
from orchestrator.store.evidence.conversations import read_conversation
from orchestrator.store.evidence.timelines import read_timeline
from orchestrator.store.schema.tables import calls, runs, scorings, verdicts
from scenarios.script.door import Answer, models_lines
from scenarios.script.model import CONTROL, control_script
from scenarios.text_door import through_door

_HOW_TO_NAME_A_CALL = "give a call_id from a run's summary or from the all_calls view"
_CANDIDATES_SHOWN = 3
_RESULT = ("outcome", "failure_kind", "reason", "stop_ms", "reply_ms", "recording")
_CHECK = ("check_name", "occurrence", "outcome", "failure_kind", "value", "reason", "rule")


@dataclass(frozen=True)
class CheckResult:
    check_name: str
    occurrence: int
    outcome: str
    failure_kind: str | None
    value: float | None
    reason: str
    rule: str | None


@dataclass(frozen=True)
class CallResult:
    call_id: str
    outcome: str | None
    failure_kind: str | None
    reason: str | None
    stop_ms: float | None
    reply_ms: float | None
    recording: str | None
    checks: tuple[CheckResult, ...]


def find_call(db: Database, ref: str) -> str:
    """A call's id is its run's and a number. `ref` may cut the run's short, as in `7k3-12`."""
    start, dash, number = ref.strip().lower().partition("-")
    of_runs = select(runs.c.id + f"-{number}" if dash else runs.c.id)
    of_runs = of_runs.where(runs.c.id.startswith(start, autoescape=True))
    query = select(calls.c.id).where((calls.c.id if dash else calls.c.run_id).in_(of_runs))
    with db.read() as connection:
        query = query.order_by(calls.c.run_id, calls.c.position).limit(_CANDIDATES_SHOWN + 1)
        found: list[str] = list(connection.scalars(query)) if start else []
    if not found:
        raise refusal("CALL", f"there is no call {shown(ref)}", f"{_HOW_TO_NAME_A_CALL}, or pass --db")
    if len(found) > 1:
        some = ", ".join(found[:_CANDIDATES_SHOWN]) + (" and more" if len(found) > _CANDIDATES_SHOWN else "")
        raise refusal("CALL", f"{shown(ref)} could be {some}", "give the whole id")
    return found[0]


def plan_replay(db: Database, call_id: str, *, repeats: int = 1) -> Plan:
    """For `create_run`. The agent may have changed, so its control calls are placed afresh too."""
    with db.read() as connection:
        run = connection.execute(
            select(*runs.c["seed", "max_concurrent_calls", "max_calls_per_s", "words_removed_at"])
            .join_from(calls, runs, runs.c.id == calls.c.run_id)
            .where(calls.c.id == call_id)
        ).first()
        if run is None:
            raise refusal("CALL", f"there is no call {shown(call_id)}", _HOW_TO_NAME_A_CALL)
        spec = read_specs(connection, [call_id])[call_id]
        if not isinstance(spec, CallSpec | TextSpec):
            fix = "save its overlaps with `talkover score --save-overlaps DIR`, and run those"
            raise refusal("CALL", "this is a recording of a real call, which cannot be dialled", fix)
        if run.words_removed_at:
            raise refusal("CALL", "retention has removed what its caller said", "run its matrix again")
        if (door := spec.script.door) and door.model:
            door = door.recalling(_models_lines(connection, call_id, spec))
            spec = spec.model_copy(update={"script": spec.script.model_copy(update={"door": door})})
    controls, voice_secret = [], None
    if isinstance(spec, CallSpec):
        controls = [_control(spec, run.seed, n) for n in range(MIN_CONTROLS_PER_ROUTE)]
        voice_secret = spec.persona.endpoint and spec.persona.endpoint[1]
    return Plan(
        name=f"replay of {call_id}",
        labels={},
        agent_name=spec.agent.name,
        max_concurrent_calls=run.max_concurrent_calls,
        max_calls_per_s=run.max_calls_per_s,
        seed=run.seed,
        gate=GateRules(),
        matrix={},
        call_count=repeats,
        control_count=len(controls),
        calls=partial(iter, [*controls, *[spec.model_copy(update={"purpose": "replay"})] * repeats]),
        secret_names=frozenset(secret_names(spec.route) | ({voice_secret} if voice_secret else set())),
        replay_of=call_id,
    )


def _models_lines(connection: Connection, call_id: str, spec: CallSpec | TextSpec) -> list[Answer]:
    if isinstance(spec, CallSpec):
        account = read_timeline(connection, call_id)
        return models_lines(account.door if account else ())
    judged = select(scorings.c.attempt_id).join_from(calls, scorings, scorings.c.id == calls.c.scoring_id)
    attempt_id = connection.scalar(judged.where(calls.c.id == call_id))
    conversation = read_conversation(connection, attempt_id) if attempt_id else None
    past = through_door(spec.script, conversation.turns).past if conversation else ()
    return [each.answers[0] for each in past if each.kind == "model"]


def _control(spec: CallSpec, run_seed: int, repeat: int) -> CallSpec:
    clean = clean_preset().draw(0)
    return spec.model_copy(
        update={
            "purpose": "control",
            "script": control_script(spec.script, repeat),
            "conditions": clean,
            "seed": call_seed(run_seed, CONTROL.name, spec.persona.name, clean.name, repeat),
            "repeat": repeat,
        }
    )


def read_replay(db: Database, call_id: str, run_id: str) -> tuple[CallResult, list[CallResult]]:
    """The call as it was judged, and its replays in that run."""
    of_run = select(calls.c.id).where(calls.c.run_id == run_id, calls.c.purpose == "replay")
    with db.read() as connection:
        replays = connection.scalars(of_run.order_by(calls.c.position)).all()
        return _result(connection, call_id), [_result(connection, each) for each in replays]


def _result(connection: Connection, call_id: str) -> CallResult:
    *found, scoring_id = connection.execute(
        select(*calls.c[_RESULT], calls.c.scoring_id).where(calls.c.id == call_id)
    ).one()
    checks = select(*verdicts.c[_CHECK]).where(verdicts.c.scoring_id == scoring_id)
    rows = connection.execute(checks.order_by(verdicts.c.check_name, verdicts.c.occurrence))
    results = tuple(CheckResult(*row) for row in rows)
    return CallResult(call_id, checks=results, **dict(zip(_RESULT, found, strict=True)))
