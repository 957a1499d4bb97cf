"""Recorded attempts that await a verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, exists, func, insert, or_, select, update

from orchestrator.spec import CallSpec
from orchestrator.store.calls.specs import read_parts, read_spec
from orchestrator.store.calls.transitions import ACTIVE, AnyRow, Locked, lock_runs, runs_of_attempts
from orchestrator.store.db.database import Database, clock
from orchestrator.store.evidence.timelines import as_json, put_profile
from orchestrator.store.queue.waiting import poll, runs_where
from orchestrator.store.schema.tables import (
    AttemptStatus,
    CallState,
    attempts,
    calls,
    runs,
    scorings,
    verdicts,
)
from scenarios.timeline.profile import Profile
from scenarios.verdict import SLOW_KINDS, FailureKind, Outcome, Scoring, Verdict

_MIN_MATCHING_CONTROLS = 2
_FINDINGS = (
    *("reason", "failure_kind", "stop_ms", "stop_after_match_ms", "reply_ms"),
    *("recovery_ms", "recovery_quality", "gap_ms", "words_said", "word_errors"),
)
_CONTROLS = (
    select(*calls.c["route", "outcome", "attempt_id", "recording", "settings_part"])
    .where(calls.c.run_id == bindparam("run_id"), calls.c.purpose == "control")
    .order_by(calls.c.position)
)
_ATTEMPT = select(attempts).where(attempts.c.id == bindparam("id"))
_CONTROL = calls.alias("control")
# A call that went ahead of its route's control calls, to find out if the route answers, is judged by them.
_AWAITS_CONTROLS = (calls.c.purpose != "control") & exists().where(
    _CONTROL.c.run_id == calls.c.run_id,
    _CONTROL.c.purpose == "control",
    _CONTROL.c.route == calls.c.route,
    _CONTROL.c.state != CallState.DONE,
    exists().where(runs.c.id == _CONTROL.c.run_id, runs.c.status.in_(ACTIVE)),
)
_RECORDED = (
    select(calls.c.attempt_id)
    .where(
        calls.c.run_id == bindparam("run_id"),
        calls.c.state == CallState.RECORDED,
        or_(calls.c.score_at.is_(None), calls.c.score_at <= bindparam("now")),
        ~_AWAITS_CONTROLS,
    )
    .order_by(calls.c.position)
    .limit(bindparam("limit"))
)
# Each cut forgives the one failure that brought it on. An agent that is still slow then is to blame.
_MAX_CAP_CUTS = 2
_CAP = select(*runs.c["max_concurrent_calls", "cap_cuts", "cap_cut_at"]).where(runs.c.id == bindparam("id"))
_WITH_RECORDED = runs_where(exists().where(calls.c.run_id == runs.c.id, calls.c.state == CallState.RECORDED))


class Control(NamedTuple):
    attempt_id: str
    recording: str


class Learnt(NamedTuple):
    """A route's profile, and the control calls that it came from."""

    profile: Profile | None
    controls: tuple[Control, ...]


class ProfileOutdated(Exception):
    """Another control call of the route was judged while the profile was being learnt."""


@dataclass(frozen=True)
class Attempt:
    call_id: str
    run_id: str
    spec: CallSpec
    recording: str
    controls: tuple[Control, ...]
    """Recordings of how the agent speaks undisturbed. A control call has none, as they end in any order."""
    cpu_pressure: float | None = None


def pending_scores(db: Database, *, limit: int, run_id: str | None = None) -> list[str]:
    """Attempt ids."""

    def recorded(connection: Connection, run_id: str) -> Sequence[str]:
        wanted = {"run_id": run_id, "limit": limit, "now": clock(connection)}
        return connection.scalars(_RECORDED, wanted).all()

    return poll(db, _WITH_RECORDED, recorded, limit, run_id)


def awaits_score(db: Database, attempt_id: str) -> bool:
    with db.read() as connection:
        attempt = connection.execute(_ATTEMPT, {"id": attempt_id}).first()
    return attempt is not None and attempt.status == AttemptStatus.RECORDED


def load_attempt(db: Database, attempt_id: str) -> Attempt:
    """Raises LookupError unless the attempt exists and left a recording."""
    with db.read() as connection:
        attempt = connection.execute(_ATTEMPT, {"id": attempt_id}).first()
        if attempt is None or attempt.recording is None:
            raise LookupError(f"there is no recorded attempt {attempt_id!r}")
        spec = read_spec(connection, attempt.call_id, CallSpec)
        controls = () if spec.purpose == "control" else _controls(connection, attempt, spec)
        return Attempt(
            attempt.call_id, attempt.run_id, spec, attempt.recording, controls, attempt.cpu_pressure
        )


def _controls(connection: Connection, attempt: AnyRow, spec: CallSpec) -> tuple[Control, ...]:
    usable = [
        call
        for call in connection.execute(_CONTROLS, {"run_id": attempt.run_id})
        if call.route == attempt.route and call.outcome not in (None, Outcome.ERROR)
    ]
    settings = read_parts(connection, attempt.run_id, {call.settings_part for call in usable})
    matching = [call for call in usable if settings[call.settings_part]["custom"] == spec.settings.custom]
    chosen = matching if len(matching) >= _MIN_MATCHING_CONTROLS else usable
    return tuple(Control(call.attempt_id, call.recording) for call in chosen)


def profile_sources(db: Database, attempt_id: str, outcome: Outcome) -> tuple[Control, ...]:
    """What its route's profile is to be learnt from, once this attempt at a control call has `outcome`."""
    with db.read() as connection:
        return _sources(connection, connection.execute(_ATTEMPT, {"id": attempt_id}).one(), outcome)


def _sources(connection: Connection, attempt: AnyRow, outcome: Outcome) -> tuple[Control, ...]:
    return tuple(
        Control(call.attempt_id, call.recording)
        for call in connection.execute(_CONTROLS, {"run_id": attempt.run_id})
        if call.route == attempt.route
        and (outcome if call.attempt_id == attempt.id else call.outcome) not in (None, Outcome.ERROR)
    )


def keep_profile(locked: Locked, attempt: AnyRow, outcome: Outcome, learnt: Learnt) -> None:
    """With each control call's verdict, as any may prove the route's last. Raises ProfileOutdated."""
    if learnt.controls != _sources(locked.connection, attempt, outcome):
        raise ProfileOutdated
    put_profile(locked.connection, attempt.run_id, attempt.route, learnt.profile)


def save_scoring(
    db: Database,
    attempt_id: str,
    scoring: Scoring,
    *,
    retry: bool = True,
    learnt: Learnt | None = None,
    agent_was_starved: bool = False,
) -> bool:
    """False if the attempt is not awaiting one, as on a second delivery. An error may redial the call.

    Raises ProfileOutdated, and stores nothing, if what was `learnt` must be learnt again.
    """
    with lock_runs(db, runs_of_attempts([attempt_id])) as locked:
        for attempt in locked.attempts([attempt_id], AttemptStatus.RECORDED):
            if retry and not learnt and _redial_with_fewer(locked, attempt, scoring, agent_was_starved):
                return True
            if learnt:
                keep_profile(locked, attempt, scoring.outcome, learnt)
            _save(locked, attempt, scoring, retry=retry)
            return True
        return False


def _redial_with_fewer(locked: Locked, attempt: AnyRow, scoring: Scoring, was_starved: bool) -> bool:
    """Halves the run's cap for a slow agent on a saturated host.

    The other calls of that load are dialled again too, passes included. Otherwise an agent that is slow by
    chance would keep its passes and lose its failures.
    """
    kinds = {scoring.failure_kind, *(verdict.failure_kind for verdict in scoring.verdicts)} - {None}
    if attempt.concurrent_calls < 2 or scoring.outcome is Outcome.ERROR or not kinds <= {*SLOW_KINDS}:
        return False
    cap, cuts, cut_at = locked.connection.execute(_CAP, {"id": attempt.run_id}).one()
    shared_that_load = cuts and attempt.started_at <= cut_at and attempt.concurrent_calls > cap
    if not (shared_that_load or (was_starved and kinds and cuts < _MAX_CAP_CUTS)):
        return False
    if not locked.retry(attempt, counts=False):
        return False
    if shared_that_load:
        reason = "it was placed under a load that starved the agent in another call"
    else:
        cap = min(cap, attempt.concurrent_calls // 2)
        cut = {"max_concurrent_calls": cap, "cap_cuts": cuts + 1, "cap_cut_at": locked.now}
        locked.connection.execute(update(runs).where(runs.c.id == attempt.run_id).values(cut))
        reason = f"{scoring.reason}, but it shares this machine, whose CPU was saturated"
    reason += f", with {attempt.concurrent_calls} calls live. The run goes on with at most {cap}"
    add_scoring(locked, attempt.id, Scoring(Outcome.ERROR, reason, timeline=scoring.timeline))
    locked.set_attempt(attempt, status=AttemptStatus.SCORED, outcome=Outcome.ERROR, reason=reason)
    return True


def _save(locked: Locked, attempt: AnyRow, scoring: Scoring, *, retry: bool) -> None:
    of_call = add_scoring(locked, attempt.id, scoring)
    locked.set_attempt(attempt, status=AttemptStatus.SCORED, outcome=scoring.outcome, reason=scoring.reason)
    if scoring.outcome is Outcome.ERROR and retry and locked.retry(attempt, backs_off=True):
        return
    locked.end_calls(attempt.run_id, calls.c.id == attempt.call_id, outcome=scoring.outcome, **of_call)


def add_scoring(locked: Locked, attempt_id: str, scoring: Scoring) -> dict[str, object]:
    """Keeps it beside the attempt's earlier ones. Gives what, besides the outcome, a call copies from it."""
    earlier = select(func.count()).where(scorings.c.attempt_id == attempt_id)
    number = locked.connection.execute(earlier).scalar_one() + 1
    return add_scorings(locked, {attempt_id: scoring}, number)[attempt_id]


def add_scorings(
    locked: Locked, by_attempt: Mapping[str, Scoring], number: int
) -> dict[str, dict[str, object]]:
    """`add_scoring` for many attempts, of each of which this is scoring `number`."""
    copied, scoring_rows, verdict_rows = {}, [], []
    for attempt_id, scoring in by_attempt.items():
        scoring_id = f"{attempt_id}-{number}"
        found = {name: getattr(scoring, name) for name in _FINDINGS} | asdict(scoring.configuration)
        own = {"outcome": scoring.outcome, "rules_version": scoring.rules_version, "scored_at": locked.now}
        timeline = scoring.timeline and as_json(scoring.timeline)
        scoring_rows.append(
            {"id": scoring_id, "attempt_id": attempt_id, "timeline": timeline, **own, **found}
        )
        verdict_rows += [row | {"scoring_id": scoring_id} for row in _rows(scoring.verdicts)]
        # An earlier failure of another kind may name the call, and its stop must still count as infinite.
        kinds = {scoring.failure_kind, *(verdict.failure_kind for verdict in scoring.verdicts)}
        copied[attempt_id] = {
            "scoring_id": scoring_id,
            "talked_on": FailureKind.DID_NOT_STOP in kinds,
            **found,
        }
    locked.connection.execute(insert(scorings), scoring_rows)
    if verdict_rows:
        locked.connection.execute(insert(verdicts), verdict_rows)
    return copied


def _rows(found: Sequence[Verdict]) -> list[dict[str, object]]:
    seen: Counter[str] = Counter()
    rows: list[dict[str, object]] = []
    for verdict in sorted(found, key=lambda verdict: verdict.start_ms):
        seen[verdict.check] += 1
        rows.append(
            {
                "check_name": verdict.check,
                "occurrence": seen[verdict.check],
                "outcome": verdict.outcome,
                "reason": verdict.reason,
                "start_ms": verdict.start_ms,
                "end_ms": verdict.end_ms,
                "value": verdict.value,
                "failure_kind": verdict.failure_kind,
                "rule": str(verdict.rule or verdict.check),
            }
        )
    return rows
