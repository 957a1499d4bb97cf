"""Dials a run's doubtful cells again, round by round, before its gate decides.

Each round follows from the stored calls alone, so any process can take up where another stopped.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from sqlalchemy import Connection, select

from orchestrator.analysis.axes import Axis
from orchestrator.analysis.compare.regression import bars_of_proof, log_evidence
from orchestrator.analysis.gate.baseline import sides_of
from orchestrator.analysis.gate.rules import GateStatus, judge_so_far
from orchestrator.analysis.sides import Key, Pair, Side, key_columns, key_of, match_cells
from orchestrator.store.calls.runs import read_run
from orchestrator.store.db.database import Database
from orchestrator.store.queue.rechecks import awaiting_gate, count_rechecks, recheck_or_finish
from orchestrator.store.schema.tables import calls, runs

_FIRST_ROUND = 3
_LEAST_RISE = 0.4
# The calls that a proof needs are sought among these, since a large run's budget may be thousands.
_SIZES = sorted({round(1.15**n) for n in range(41)})


def recheck(db: Database, run_id: str) -> bool:
    """Moves the run on, if it awaits its gate. Returns whether there are calls to dial."""
    if not awaiting_gate(db, run_id):
        return False
    with db.read() as connection:
        placed = count_rechecks(connection, run_id)
        originals = _next_round(connection, run_id, placed)
    recheck_or_finish(db, run_id, originals, after=placed)
    return bool(originals)


def _next_round(connection: Connection, run_id: str, placed: int) -> list[tuple[str, int]]:
    run = read_run(connection, run_id)
    if (sides := sides_of(connection, run)) is None:
        return []
    total = connection.execute(select(runs.c.total).where(runs.c.id == run_id)).scalar_one()
    # A stored baseline's build is gone, so only its stored calls can speak for it.
    dialled = [n for n, side in enumerate(sides) if side.run_id == run_id]
    matching = match_cells(connection, *sides)
    wanted = _share_out(matching.pairs, (run.gate.recheck_budget(total) - placed) // len(dialled), dialled)
    if not wanted or judge_so_far(connection, run).status is GateStatus.FAILED:
        return []
    originals = [each for n in dialled for each in _originals(connection, sides[n], matching.axes[n], wanted)]
    random.Random(run.seed + placed).shuffle(originals)
    return originals


def _share_out(pairs: Sequence[Pair], left: int, dialled: list[int]) -> dict[Key, tuple[int, int]]:
    """The rechecks that each side of a cell has had, and is to have now. Those nearest to proof go first."""
    groups = [pair for pair in pairs if not pair.changes], [pair for pair in pairs if pair.changes]
    needs = [(_needed(pair, bar, dialled), pair) for group in groups for pair, bar in bars_of_proof(group)]
    wanted = {}
    for needed, pair in sorted(needs, key=lambda each: each[0]):
        if 0 < needed <= left:
            had = pair.rechecks.placed
            # Most doubts are chance, and a small first round clears those cheaply.
            count = min(int(needed), max(_FIRST_ROUND, 2 * had))
            wanted[pair.key], left = (had, count), left - count
    return wanted


def _needed(pair: Pair, bar: float, dialled: list[int]) -> float:
    """The calls on each side that would prove the rise, if the rates hold. Infinite if it is not worth it."""
    more = pair.rechecks
    old, new = ((pair.failed[s] + more.failed[s]) / (pair.judged[s] + more.judged[s]) for s in (0, 1))
    if new - old < _LEAST_RISE - 1e-9 or more.placed - more.judged[1] > max(_FIRST_ROUND, more.judged[1]):
        return math.inf
    (old_failed, new_failed), (old_judged, new_judged) = pair.evidence
    for count in (0, *_SIZES):
        also = count * (0 in dialled)
        failed = old_failed + old * also, new_failed + new * count
        if log_evidence(failed, (old_judged + also, new_judged + count)) >= bar:
            return count
    return math.inf


def _originals(
    connection: Connection, side: Side, axes: list[Axis], wanted: dict[Key, tuple[int, int]]
) -> Iterator[tuple[str, int]]:
    """A cell's calls take turns, whatever their results, since they may differ in case or in drawn values."""
    query = select(*key_columns(axes), calls.c.id, calls.c.repeat).where(side.calls())
    query = query.where(calls.c.scenario.in_({key[0] for key in wanted})).order_by(calls.c.position)
    by_cell = defaultdict[Key, list[tuple[str, int]]](list)
    for row in connection.execute(query.execution_options(yield_per=10_000)).mappings():
        if (key := key_of(axes, row)) in wanted:
            by_cell[key].append((row["id"], row["repeat"]))
    for key, (had, count) in wanted.items():
        first = max(repeat for _, repeat in by_cell[key]) + 1 + had
        turns = islice(cycle(by_cell[key]), had, had + count)
        yield from ((call_id, repeat) for repeat, (call_id, _) in enumerate(turns, first))
