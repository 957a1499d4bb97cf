"""Tells when an agent reported or showed other settings than a run asked of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import numpy as np
from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from orchestrator.analysis.axes import measured_in, part_bodies, settings_parts
from orchestrator.analysis.estimates import Latency, Sample, latency_of, shift_of
from orchestrator.phrasing import counted
from orchestrator.spec import Purpose
from orchestrator.store.schema.tables import CallKind, calls, verdicts
from presets.model import FRAME_MS
from scenarios.script.model import Script
from scenarios.script.steps import CutIn, Resume, TakeTurn
from scenarios.verdict import FailureKind, Outcome

# What a run's audio shows of the silence that the agent waits for. None of it needs a trace.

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
    """`no` if the interval clearly misses the asked change, and otherwise `yes` if it is above zero."""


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
    return not has_key and all(len(line.split()) > 1 for line in script.own_lines)


def find_shifts(
    connection: Connection, run_id: str, purpose: Purpose, timed: ColumnElement[bool]
) -> Iterator[Shift]:
    """Compares each asked value with the next, on calls that are otherwise alike."""
    others = {
        number: repr(sorted((name, value) for name, value in body.items() if name != "endpointing_ms"))
        for number, body in settings_parts(connection, run_id, purpose).items()
    }
    groups = calls.c[
        "endpointing_ms", "settings_part", "scenario", "persona", "preset", "noise", "codec", "echo_control"
    ]
    # The path's delay is drawn for each call, and is no part of the agent's wait.
    reply_ms = calls.c.reply_ms - calls.c.delay_ms
    sums = select(func.count(), func.sum(reply_ms), func.sum(reply_ms * reply_ms), *groups).where(timed)
    samples: dict[int, dict[tuple[str, ...], Sample]] = defaultdict(dict)
    for count, total, squares, asked_ms, part, *cell in connection.execute(sums.group_by(*groups)):
        # A search stores the same settings again in each round.
        before = samples[asked_ms].get(key := (others[part], *cell), Sample(0, 0, 0))
        samples[asked_ms][key] = Sample(before.count + count, before.total + total, before.squares + squares)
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


# An agent's detector misses the soft edges of speech, and hangs on after it.
EDGES_MS = 250
# Below this share, calls that show another mode are the failures of a detector, not a setting ignored.
OTHER_MODE_SHARE = 1 / 3

_Setting = Literal["bargeintype", "bargein", "endpointing_ms"]
_Finding = tuple[_Setting, Literal["reported", "measured"], str]


@dataclass(frozen=True)
class Flag:
    route: str
    agent_version: str | None
    setting: _Setting
    source: Literal["reported", "measured"]
    reason: str


@dataclass(frozen=True)
class Threshold:
    """What the calls that asked for one endpointing_ms show."""

    asked_ms: int
    measured_ms: Latency
    longest_pause_kept_ms: int | None
    shortest_pause_cut_off_ms: int | None


@dataclass(frozen=True)
class Endpointing:
    route: str
    agent_version: str | None
    thresholds: list[Threshold]
    shifts: list[Shift]


@dataclass(frozen=True)
class ConfigurationReport:
    """This is `summary.configuration` in the JSON report."""

    flags: list[Flag] = field(default_factory=list)
    endpointing: list[Endpointing] = field(default_factory=list)


def report_configuration(
    connection: Connection, run_id: str, purpose: Purpose = "test"
) -> ConfigurationReport:
    """Each route and version is taken alone, as each may be another deployment."""
    report = ConfigurationReport()
    groups, measured = (calls.c.route, calls.c.agent_version), measured_in(run_id, purpose)
    asked = func.count(calls.c.endpointing_ms), func.count(calls.c.bargeintype) + func.count(calls.c.bargein)
    deployments = select(*groups, *asked).where(measured).group_by(*groups).order_by(*groups)
    for route, version, asks_endpointing, asks_mode in connection.execute(deployments).all():
        where = measured & (calls.c.route == route) & (calls.c.agent_version == version)
        findings: list[_Finding] = []
        if asks_mode or asks_endpointing:
            findings += _reported(connection, where)
        if asks_mode:
            findings += _other_modes(connection, where)
        if asks_endpointing:
            where &= calls.c.endpointing_ms.is_not(None)
            scripts = read_scripts(connection, run_id)
            timed = where & timed_by_endpointing(scripts)
            pauses = list(find_pauses(connection, where, scripts))
            thresholds = list(_thresholds(connection, where, pauses))
            shifts = list(find_shifts(connection, run_id, purpose, timed))
            report.endpointing.append(Endpointing(route, version, thresholds, shifts))
            reasons = [*_other_thresholds(thresholds, shifts, pauses), *_early_replies(connection, timed)]
            findings += [("endpointing_ms", "measured", reason) for reason in reasons]
        report.flags.extend(Flag(route, version, *finding) for finding in findings)
    return report


def settings_not_tested(report: ConfigurationReport) -> list[Flag]:
    """The flags that show a setting never took hold. Other measures may be off for noise or slow thinking."""
    found = [flag for flag in report.flags if flag.source == "reported"]
    for each in report.endpointing:
        # An agent that thinks ahead replies no later, although its trace shows that it waited.
        timed = {t.asked_ms: t.measured_ms.p50 for t in each.thresholds}
        held = {asked for asked, ms in timed.items() if ms is not None and abs(ms - asked) <= EDGES_MS}
        found += [
            Flag(each.route, each.agent_version, "endpointing_ms", "measured", describe_shift(shift))
            for shift in each.shifts
            if shift.follows == "no" and not {shift.from_ms, shift.to_ms} <= held
        ]
    return found


def _reported(connection: Connection, where: ColumnElement[bool]) -> Iterator[_Finding]:
    settings: tuple[_Setting, ...] = ("bargeintype", "endpointing_ms")
    for name in settings:
        asked, applied = calls.c[name], calls.c[f"applied_{name}"]
        differs = asked != applied
        if name == "bargeintype":
            differs = (asked != func.lower(applied)) & calls.c.bargein.is_distinct_from(False)
        counts = select(asked, func.min(applied), func.count(applied.distinct()), func.count())
        for value, other, kinds, count in connection.execute(
            counts.where(where, differs).group_by(asked).order_by(asked)
        ):
            others = f"{other!r:.40}{' and others' if kinds > 1 else ''}"
            yield (
                name,
                "reported",
                f"Asked for {name} {value}, the agent reported {others} in {counted(count, 'call')}.",
            )


def _other_modes(connection: Connection, where: ColumnElement[bool]) -> Iterator[_Finding]:
    stopped_rightly = exists().where(
        verdicts.c.scoring_id == calls.c.scoring_id,
        verdicts.c.check_name == "stop",
        verdicts.c.outcome == Outcome.PASS,
    )
    asked = case((calls.c.bargein.is_(False), "off"), else_=calls.c.bargeintype)
    # Most calls fit two modes. One whose stop passed still speaks for the mode that it asked for.
    shown = func.coalesce(calls.c.measured_bargeintype, case((stopped_rightly, asked)))
    modes = select(asked.label("asked"), shown.label("shown")).where(where).subquery()
    known = select(modes, func.count()).where(modes.c.asked.is_not(None), modes.c.shown.is_not(None))
    counts = {(mode, other): count for mode, other, count in connection.execute(known.group_by(*modes.c))}
    totals: Counter[str] = Counter()
    for (mode, _), count in counts.items():
        totals[mode] += count
    for (mode, other), count in sorted(counts.items()):
        if other != mode and count >= OTHER_MODE_SHARE * totals[mode]:
            wanted = "bargein false" if mode == "off" else f"bargeintype {mode}"
            behaved = "barge-in off" if other == "off" else other
            share = f"{count} of {counted(totals[mode], 'call')}"
            reason = f"Asked for {wanted}, the agent behaved as with {behaved} in {share}."
            yield "bargein" if mode == "off" else "bargeintype", "measured", reason


def _thresholds(
    connection: Connection, where: ColumnElement[bool], pauses: list[Pause]
) -> Iterator[Threshold]:
    asked, measured = calls.c["endpointing_ms", "measured_endpointing_ms"]
    waits: dict[int, list[float]] = {
        ms: [] for ms in connection.scalars(select(asked).where(where).distinct())
    }
    for asked_ms, wait_ms in connection.execute(select(asked, measured).where(where, measured.is_not(None))):
        waits[asked_ms].append(wait_ms)
    for asked_ms in sorted(waits):
        own = [pause for pause in pauses if pause.asked_ms == asked_ms]
        yield Threshold(
            asked_ms,
            latency_of(np.array(waits[asked_ms], np.float64)),
            max((pause.pause_ms for pause in own if not _mostly_cut_off(pause)), default=None),
            min((pause.pause_ms for pause in own if _mostly_cut_off(pause)), default=None),
        )


def _mostly_cut_off(pause: Pause) -> bool:
    return 2 * pause.cut_off > pause.calls


def _other_thresholds(thresholds: list[Threshold], shifts: list[Shift], pauses: list[Pause]) -> Iterator[str]:
    for each in thresholds:
        if each.measured_ms.p50 is not None and abs(each.measured_ms.p50 - each.asked_ms) > EDGES_MS:
            yield (
                f"Asked for endpointing_ms {each.asked_ms}, the agent ended turns after a median of "
                f"{each.measured_ms.p50:.0f} ms in {counted(each.measured_ms.count, 'call')}."
            )
    yield from (describe_shift(shift) for shift in shifts if shift.follows == "no")
    # A pause that was kept proves no fault: the agent may have ended the turn, and still been thinking.
    for pause in pauses:
        if _mostly_cut_off(pause) and pause.pause_ms + EDGES_MS < pause.asked_ms:
            yield (
                f"Asked for endpointing_ms {pause.asked_ms}, the agent cut off {pause.cut_off} of "
                f"{pause.calls} turns with a pause of {pause.pause_ms} ms."
            )


def _early_replies(connection: Connection, timed: ColumnElement[bool]) -> Iterator[str]:
    asked = calls.c.endpointing_ms
    early = func.count().filter(calls.c.reply_ms + EDGES_MS < asked)
    for asked_ms, count, of in connection.execute(
        select(asked, early, func.count()).where(timed).group_by(asked).order_by(asked)
    ):
        if 2 * count > of:
            share = f"{count} of {counted(of, 'call')}"
            yield f"Asked for endpointing_ms {asked_ms}, the agent replied sooner in {share}."


def describe_shift(shift: Shift) -> str:
    interval = (
        "99% interval {:+.0f} to {:+.0f}".format(*shift.interval_ms) if shift.interval_ms else "no interval"
    )
    conclusion = {
        "yes": "it follows the setting",
        "no": "it does not follow the setting",
        "unknown": "these calls cannot tell whether it follows the setting. Fix: add repeats",
    }[shift.follows]
    return (
        f"From endpointing_ms {shift.from_ms} to {shift.to_ms}, reply latency moved by "
        f"{shift.measured_ms:+.0f} ms ({interval}, {counted(shift.calls, 'call')}): {conclusion}."
    )
