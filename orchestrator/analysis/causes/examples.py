"""Looks up particular calls: those to listen to, and those that show what a scenario checks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from sqlalchemy import ColumnElement, Connection, and_, select

from orchestrator.analysis.causes.factors import TIME, Mask
from orchestrator.analysis.causes.loading import Calls
from orchestrator.store import tables
from scenarios.verdict import Outcome

_TO_LISTEN = 3
_LOOKED_AT = 20_000
_CHECKED_EACH = 40


def to_listen(
    connection: Connection, calls: Calls, failed: Mask, unaffected: Mask
) -> tuple[list[str], str | None]:
    """Failures with different audio, and the unaffected call that has most in common with the first."""
    rows = np.flatnonzero(failed)[:_LOOKED_AT]
    rows = rows[np.argsort(calls.positions[rows], kind="stable")]
    chosen = rows[np.sort(np.unique(calls.audio[rows], return_index=True)[1])[:_TO_LISTEN]].tolist()
    others = np.flatnonzero(unaffected)[:_LOOKED_AT]
    others = others[np.argsort(calls.positions[others], kind="stable")]
    alike = (calls.audio[others] == calls.audio[chosen[0]]).astype(np.intp)
    for factor in calls.factors:
        alike += (factor.codes[others] == factor.codes[chosen[0]]) * (factor.name != TIME)

    def id_of(row: int) -> str:
        return str(connection.scalar(select(tables.calls.c.id).where(*_finding(calls, [row]))))

    return [id_of(row) for row in chosen], id_of(int(others[np.argmax(alike)])) if len(others) else None


def scenarios_showing(connection: Connection, calls: Calls) -> dict[str, list[str]]:
    """For each kind that only some of the scenarios check for, those scenarios.

    Otherwise the cause of every `did-not-stop` would be the scenario in which the caller interrupts.
    """
    names, kinds = calls.scenarios.levels, calls.kinds.levels
    if len(names) == 1:
        return {}
    groups = calls.scenarios.codes.astype(np.intp) * len(kinds) + calls.kinds.codes
    seen: dict[str, set[str]] = defaultdict(set)
    rows: list[int] = []
    for group in np.flatnonzero(np.bincount(groups)).tolist():
        kind, members = kinds[group % len(kinds)], np.flatnonzero(groups == group)
        seen[kind].add(names[group // len(kinds)])
        rows += members[:: -(-len(members) // (3 if kind else _CHECKED_EACH))].tolist()
    checks: dict[str, set[str]] = defaultdict(set)
    judged_in: dict[str, set[str]] = defaultdict(set)
    verdicts = tables.verdicts
    stored = select(tables.calls.c.scenario, *verdicts.c["check_name", "failure_kind"]).where(
        verdicts.c.scoring_id == tables.calls.c.scoring_id,
        verdicts.c.outcome.in_((Outcome.PASS, Outcome.FAIL)),
    )
    for of_run in _finding(calls, rows):
        for scenario, check, kind in connection.execute(stored.where(of_run)):
            judged_in[check].add(scenario)
            checks[kind].add(check)
    showing = {
        kind: seen[kind].union(*(judged_in[check] for check in checks[kind]))
        for kind in kinds
        if kind and checks[kind]
    }
    return {kind: sorted(some) for kind, some in showing.items() if len(some) < len(names)}


def _finding(calls: Calls, rows: Sequence[int]) -> Iterable[ColumnElement[bool]]:
    positions: dict[str, list[int]] = defaultdict(list)
    for row in rows:
        positions[calls.runs.levels[calls.runs.codes[row]]].append(int(calls.positions[row]))
    columns = tables.calls.c
    for run_id, some in positions.items():
        yield and_(columns.run_id == run_id, columns.purpose == "test", columns.position.in_(some))
