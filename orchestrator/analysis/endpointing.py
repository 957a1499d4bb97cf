"""What a run's audio shows of the silence that the agent waits for. None of it needs a trace."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from sqlalchemy import ColumnElement, Connection, func, select

from orchestrator.analysis.axes import part_bodies, settings_parts
from orchestrator.analysis.estimates import Sample, shift_of
from orchestrator.store.tables import CallKind, calls, verdicts
from presets.model import FRAME_MS
from scenarios.model import Script
from scenarios.steps import CutIn, Resume, TakeTurn
from scenarios.verdict import FailureKind, Outcome

# Higher than the usual 95%, since a run makes several comparisons and a flag accuses the agent.
CONFIDENCE = 0.99
SHIFT_TOLERANCE_MS, SHIFT_TOLERANCE_SHARE = 50, 0.25


@dataclass(frozen=True)
class Shift:
    """How reply latency moved between two asked values of endpointing_ms."""

    from_ms: int
    to_ms: int
    calls: int
    measured_ms: float
    interval_ms: tuple[float, float] | None
    follows: Literal["yes", "no", "unknown"]


@dataclass(frozen=True)
class Pause:
    asked_ms: int
    pause_ms: int
    cut_off: int
    calls: int


def read_scripts(connection: Connection, run_id: str) -> dict[int, Script]:
    used = select(calls.c.script_part).where(calls.c.run_id == run_id, calls.c.kind != CallKind.TEXT)
    bodies = part_bodies(connection, run_id, used)
    return {number: Script.model_validate_json(body) for number, body in bodies.items()}


def timed_by_endpointing(scripts: Mapping[int, Script]) -> ColumnElement[bool]:
    """The calls whose every reply had to wait for silence. A key, a lone word or a hotword need not."""
    plain = {number: script for number, script in scripts.items() if _has_only_sentences(script)}
    in_turn = [n for n, script in plain.items() if not any(isinstance(s, CutIn) for s in script.steps)]
    by_speech = calls.c.bargeintype.is_distinct_from("hotword") & calls.c.bargein.is_distinct_from(False)
    return (
        calls.c.reply_ms.is_not(None)
        & calls.c.failure_kind.is_distinct_from(FailureKind.CUT_OFF_CALLER)
        & (calls.c.script_part.in_(in_turn) | (calls.c.script_part.in_(plain) & by_speech))
    )


def _has_only_sentences(script: Script) -> bool:
    has_key = any(isinstance(step, CutIn | Resume) and step.press for step in script.steps)
    return not has_key and all(len(line.split()) > 1 for line in script.lines)


def find_shifts(connection: Connection, run_id: str, timed: ColumnElement[bool]) -> Iterator[Shift]:
    """Compares each asked value with the next, on calls that are otherwise alike."""
    others = {
        number: repr(sorted((name, value) for name, value in body.items() if name != "endpointing_ms"))
        for number, body in settings_parts(connection, run_id).items()
    }
    groups = calls.c[
        "endpointing_ms", "settings_part", "scenario", "persona", "preset", "noise", "codec", "echo_control"
    ]
    # The path's delay is drawn for each call, and is no part of the agent's wait.
    reply_ms = calls.c.reply_ms - calls.c.delay_ms
    sums = select(func.count(), func.sum(reply_ms), func.sum(reply_ms * reply_ms), *groups).where(timed)
    samples: dict[int, dict[tuple[str, ...], Sample]] = defaultdict(dict)
    for count, total, squares, asked_ms, part, *cell in connection.execute(sums.group_by(*groups)):
        samples[asked_ms][others[part], *cell] = Sample(count, total, squares)
    for low, high in pairwise(sorted(samples)):
        if pairs := [(first, samples[high][c]) for c, first in samples[low].items() if c in samples[high]]:
            yield _shift(low, high, pairs)


def _shift(from_ms: int, to_ms: int, pairs: list[tuple[Sample, Sample]]) -> Shift:
    measured_ms, half_ms = shift_of(pairs, CONFIDENCE)
    count, asked_ms = sum(first.count + second.count for first, second in pairs), to_ms - from_ms
    if half_ms is None:
        return Shift(from_ms, to_ms, count, measured_ms, None, "unknown")
    # Latencies come in frames, so a few that happen to agree prove no more than this.
    half_ms = max(half_ms, FRAME_MS)
    interval_ms = measured_ms - half_ms, measured_ms + half_ms
    if abs(measured_ms - asked_ms) - half_ms > max(SHIFT_TOLERANCE_MS, SHIFT_TOLERANCE_SHARE * asked_ms):
        return Shift(from_ms, to_ms, count, measured_ms, interval_ms, "no")
    return Shift(from_ms, to_ms, count, measured_ms, interval_ms, "yes" if interval_ms[0] > 0 else "unknown")


def find_pauses(
    connection: Connection, where: ColumnElement[bool], scripts: Mapping[int, Script]
) -> Iterator[Pause]:
    """A script with pauses of several lengths is left out, as a cut-off could be in any of them."""
    groups = calls.c.endpointing_ms, calls.c.script_part
    counts = (
        select(*groups, func.count().filter(verdicts.c.outcome == Outcome.FAIL), func.count())
        .join_from(calls, verdicts, verdicts.c.scoring_id == calls.c.scoring_id)
        .where(where, verdicts.c.check_name == "waits", verdicts.c.outcome.in_((Outcome.PASS, Outcome.FAIL)))
    )
    totals: dict[tuple[int, int], tuple[int, int]] = {}
    for asked_ms, part, cut_off, count in connection.execute(counts.group_by(*groups)):
        script = scripts[part]
        turns = [step for step in script.steps if isinstance(step, TakeTurn) and len(step.say) > 1]
        if len(lengths_ms := {turn.pause_ms or script.pause_ms for turn in turns}) == 1:
            key = asked_ms, lengths_ms.pop()
            before = totals.get(key, (0, 0))
            totals[key] = before[0] + cut_off, before[1] + count
    return (Pause(*key, *totals[key]) for key in sorted(totals))
