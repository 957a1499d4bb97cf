"""Settles, once and at submission, what a run will be compared with."""

from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any, Protocol

from sqlalchemy import Connection

from orchestrator.analysis.compare.comparison import other_version
from orchestrator.analysis.gate.rules import GateStatus, judge
from orchestrator.errors import InputError
from orchestrator.plan.document.validation import validate
from orchestrator.problems import refusal, shown
from orchestrator.spec import GateRules, Plan, version_named
from orchestrator.store.calls.runs import Run, RunStatus, find_run, finished_runs, read_run
from orchestrator.store.db.database import Database

FIELD = "gate.baseline"
_TRUNKS = {"main", "master", "trunk"}
_ALIKE = 0.75


class Planner(Protocol):
    def __call__(self, matrix: object, /, *, seed: int) -> Plan: ...


def naming_baseline(matrix: dict[str, Any], ref: str) -> dict[str, Any]:
    """The matrix with `ref` in place of its own baseline. A gate that is no mapping is left to be refused."""
    validate(GateRules, {"baseline": ref}, "gate")
    gate = {} if matrix.get("gate") is None else matrix["gate"]
    return matrix | {"gate": gate | {"baseline": ref}} if isinstance(gate, dict) else matrix


def with_baseline_named(plan: Plan, ref: str) -> Plan:
    """As if its matrix had named it. No call depends on the gate, so nothing is planned again."""
    matrix = naming_baseline(plan.matrix, ref)
    return replace(plan, matrix=matrix, gate=validate(GateRules, matrix["gate"], "gate"))


def with_baseline(connection: Connection, plan: Plan, plan_again: Planner) -> Plan:
    """The plan with its baseline's id, and with that run's seed unless it has its own. Raises InputError."""
    if (ref := plan.gate.baseline) is None:
        return plan
    if (version := version_named(ref)) is not None:
        other_version(set(plan.versions), version, FIELD)
        return plan
    latest = ref.partition(":")[0] == "latest"
    run_id = _latest(connection, plan, ref) if latest else _named(connection, plan, ref)
    if run_id is None:
        return plan
    if plan.matrix.get("seed") is None:
        plan = replace(
            plan_again(plan.matrix, seed=read_run(connection, run_id).seed),
            audio=plan.audio,
            launch=plan.launch,
        )
    return replace(plan, baseline_id=run_id)


def _latest(connection: Connection, plan: Plan, ref: str) -> str | None:
    label, _, value = ref.partition(":")[2].partition("=")
    finished = finished_runs(connection, plan.agent_name)
    if named := _named_by(ref, finished):
        # A run without the label can never be its own baseline, so even a failing one is better than none.
        is_outsider = label and plan.labels.get(label) != value
        return _newest_passed(connection, named) or (named[0] if is_outsider else None)
    # Pull requests may well be built before main is, so only what looks like a slip is refused.
    if not label or plan.labels.get(label) == value:
        return None
    for labels in (*finished.values(), plan.labels):
        for name, text in labels.items():
            if _is_like(label, name) and _is_like(value, text):
                raise refusal(
                    FIELD,
                    f"no finished run of agent {shown(plan.agent_name)} has the label "
                    f"{shown(f'{label}={value}')}, which is much like {shown(f'{name}={text}')}",
                    "correct it, or first finish a run that has this label",
                )
    return None


def find_baseline(db: Database, ref: str, candidate: Run) -> str:
    """For a run that exists already, which `latest` passes over. Raises InputError."""
    found = find_run(db, ref, agent=candidate.agent)
    if ref.partition(":")[0] != "latest":
        return found.id
    with db.read() as connection:
        others = [
            each for each in _named_by(ref, finished_runs(connection, found.agent)) if each != candidate.id
        ]
        if run_id := _newest_passed(connection, others):
            return run_id
    cause = f"{shown(ref)} finds no other run of agent {shown(candidate.agent)} that passed its gate"
    raise refusal("baseline", cause, "give a run's id to compare with one that did not")


def _named_by(ref: str, finished: dict[str, dict[str, str]]) -> list[str]:
    label, _, value = ref.partition(":")[2].partition("=")
    return [run_id for run_id, labels in finished.items() if not label or labels.get(label) == value]


def _newest_passed(connection: Connection, newest_first: list[str]) -> str | None:
    """Against a bad build, the same build again would show no regression."""
    gates = ((run_id, judge(connection, read_run(connection, run_id))) for run_id in newest_first)
    return next((run_id for run_id, gate in gates if gate.status is GateStatus.PASSED), None)


def _is_like(wanted: str, known: str) -> bool:
    words = wanted.lower(), known.lower()
    return _TRUNKS.issuperset(words) or SequenceMatcher(None, *words).ratio() >= _ALIKE


def _named(connection: Connection, plan: Plan, run_id: str) -> str:
    fix = f"name a finished run of agent {shown(plan.agent_name)}, or write latest:LABEL=VALUE"
    try:
        run = read_run(connection, run_id)
    except InputError:
        raise refusal(FIELD, f"there is no run {shown(run_id)}", fix) from None
    if run.agent != plan.agent_name:
        raise refusal(FIELD, f"run {run.id} is of another agent, {shown(run.agent)}", fix)
    if run.status is not RunStatus.FINISHED:
        raise refusal(FIELD, f"run {run.id} is {run.status}", fix)
    if run.id not in finished_runs(connection, plan.agent_name):
        raise refusal(FIELD, f"run {run.id} has no judged calls", fix)
    return run.id
