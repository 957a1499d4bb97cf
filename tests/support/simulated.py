"""Writes simulated runs: planned through the real store, then given their results in bulk.

    write_run(db, [{"scenario": "interrupt", "echo_loss_db": 20, "failure_kind": "self-interrupted"}, {}])

A call is a mapping of any of `scenario`, `persona`, `preset`, `route`, `agent`, `agent_version`, `purpose`,
`seed`, `repeat`, any field of Conditions or AgentSettings, `metadata.NAME`, `settings.NAME`, and any column
that dialling or scoring fills in. It passes unless it gives a `failure_kind` or an `outcome`. As in a planned
run, its seed follows from its scenario, persona, preset and repeat, and like calls count as repeats.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from sqlalchemy import bindparam, select, update

from orchestrator.analysis.gate.rechecks import recheck
from orchestrator.plan.calls import call_seed
from orchestrator.spec import AgentIdentity, AgentSettings, CallSpec
from orchestrator.store.calls.runs import create_run
from orchestrator.store.calls.specs import read_specs
from orchestrator.store.calls.transitions import AWAITING_GATE, OUTCOME_COUNTS, lock_runs
from orchestrator.store.db.database import Database
from orchestrator.store.schema.tables import CallState, RunStatus, calls, runs
from personas.model import Persona
from presets.model import Conditions
from scenarios.verdict import Outcome
from tests.support.specs import make_plan, make_route, make_script, make_spec

Call = Mapping[str, Any]
START = datetime(2026, 3, 1, 9, tzinfo=UTC)
_NAMES = {"scenario": "interrupt", "persona": "calm", "preset": "clean"}
_PATH, _ASKED = frozenset(Conditions.model_fields), frozenset(AgentSettings.model_fields)
_PLANNED = {*_NAMES, *_PATH, *_ASKED, "route", "agent", "agent_version", "purpose", "seed", "repeat"}
_USUAL = make_spec()
_route, _script, _persona = cache(make_route), cache(make_script), cache(lambda name: Persona(name=name))


def write_run(db: Database, simulated: Sequence[Call], *, started_at: datetime = START, **plan: Any) -> str:
    """A finished run whose calls were dialled in this order, a second apart. `plan` sets fields of Plan."""
    run_id = create_run(db, make_plan(_specs(simulated, plan.get("seed", 1)), **plan))
    given = {name for call in simulated for name in call if not _is_planned(name)}
    results = [
        dict.fromkeys(given) | _result(call, f"{run_id}-{n}", started_at + timedelta(seconds=n))
        for n, call in enumerate(simulated, 1)
    ]
    tests = (r for r, call in zip(results, simulated, strict=True) if call.get("purpose", "test") == "test")
    outcomes = Counter(result["outcome"] for result in tests)
    with db.write() as connection:
        if results:
            connection.execute(update(calls).where(calls.c.id == bindparam("call_id")), results)
        connection.execute(
            update(runs)
            .where(runs.c.id == run_id)
            .values({column.name: outcomes[outcome] for outcome, column in OUTCOME_COUNTS.items()})
            .values(status=RunStatus.FINISHED, unfinished=0, created_at=started_at, started_at=started_at)
            .values(finished_at=started_at + timedelta(seconds=len(results) + 1))
        )
    return run_id


def answer_rechecks(db: Database, run_id: str, fails: Callable[[dict[str, Any]], bool]) -> int:
    """Hands a written run to its gate, and gives each recheck a result from its factors. Returns how many."""
    with db.write() as connection:
        held = update(runs).values(status=RunStatus.RUNNING, unfinished=AWAITING_GATE)
        connection.execute(held.where(runs.c.id == run_id))
    placed = 0
    while recheck(db, run_id):
        with lock_runs(db, [run_id]) as locked:
            queued = select(calls.c.id).where(calls.c.run_id == run_id, calls.c.state == CallState.PLANNED)
            call_ids = locked.connection.scalars(queued.order_by(calls.c.position)).all()
            specs = read_specs(locked.connection, call_ids)
            failed = {call_id for call_id in call_ids if fails(specs[call_id].factors())}
            for outcome, ended in ((Outcome.FAIL, failed), (Outcome.PASS, {*call_ids} - failed)):
                if ended:
                    locked.end_calls(run_id, calls.c.id.in_(ended), outcome=outcome, reason="simulated")
        placed += len(call_ids)
    return placed


def _is_planned(name: str) -> bool:
    return name in _PLANNED or "." in name


def _result(call: Call, call_id: str, started_at: datetime) -> dict[str, Any]:
    usual = {
        "call_id": call_id,
        "state": CallState.DONE,
        "attempts": 1,
        "started_at": started_at,
        "worker": "w1",
        "outcome": "fail" if call.get("failure_kind") else "pass",
        "reason": "simulated",
    }
    return usual | {name: value for name, value in call.items() if not _is_planned(name)}


def _specs(simulated: Sequence[Call], run_seed: int) -> list[CallSpec]:
    cells: dict[str, CallSpec] = {}
    repeats: Counter[str] = Counter()
    specs = []
    for call in simulated:
        cell = {name: call[name] for name in call if _is_planned(name) and name not in ("seed", "repeat")}
        key = repr(sorted(cell.items()))
        if key not in cells:
            cells[key] = _spec(_NAMES | cell)
        repeats[key] += 1
        spec, repeat = cells[key], call.get("repeat", repeats[key])
        seed = call_seed(run_seed, spec.script.name, spec.persona.name, spec.conditions.name, repeat)
        specs.append(spec.model_copy(update={"seed": call.get("seed", seed), "repeat": repeat}))
    return specs


def _spec(cell: Call) -> CallSpec:
    def under(prefix: str) -> dict[str, Any]:
        return {name.removeprefix(prefix): value for name, value in cell.items() if name.startswith(prefix)}

    path = {name: value for name, value in cell.items() if name in _PATH}
    if isinstance(path.get("noise"), str):
        path["noise"] = () if path["noise"] == "none" else (path["noise"],)
    asked = {name: value for name, value in cell.items() if name in _ASKED}
    agent = AgentIdentity(
        name=cell.get("agent", _USUAL.agent.name),
        version=cell.get("agent_version"),
        metadata=under("metadata."),
    )
    parts = {
        "purpose": cell.get("purpose", "test"),
        "agent": agent,
        "route": _route(cell.get("route", "phone")),
        "settings": AgentSettings(**asked, custom=under("settings.")),
        "persona": _persona(cell["persona"]),
        "script": _script(cell["scenario"]),
        "conditions": Conditions(name=cell["preset"], **path),
    }
    return _USUAL.model_copy(update=parts)
