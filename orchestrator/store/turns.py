"""What was said in text calls. They leave no recording, and are stored together with their verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, insert, select, update

from orchestrator.spec import TextSpec
from orchestrator.store.calls.specs import read_spec
from orchestrator.store.calls.transitions import MAX_TRIES, AnyRow, Locked, lock_runs, runs_of_attempts
from orchestrator.store.db.database import Database
from orchestrator.store.evidence.conversations import TOOL_CALLS, Conversation, read_conversation
from orchestrator.store.queue.routes import note_connected
from orchestrator.store.queue.scores import add_scorings
from orchestrator.store.retention import REMOVED
from orchestrator.store.schema.tables import AttemptStatus, CallKind, attempts, calls, text_turns
from scenarios.script.cases import TextScript
from scenarios.verdict import Outcome, Scoring

_SET_ATTEMPT = update(attempts).where(attempts.c.id == bindparam("key"))
_SET_CALL = update(calls).where(calls.c.id == bindparam("key"))


@dataclass(frozen=True)
class Judged:
    id: str
    conversation: Conversation
    scoring: Scoring


def finish_texts(db: Database, judged: Sequence[Judged]) -> list[str]:
    """Ends them all in one transaction. Gives the attempts that were no longer live."""
    if not (by_id := {each.id: each for each in judged}):
        return []
    with lock_runs(db, runs_of_attempts([*by_id])) as locked:
        live = [(attempt, by_id.pop(attempt.id)) for attempt in locked.attempts([*by_id], AttemptStatus.LIVE)]
        if live:
            _finish(locked, live)
    return [*by_id]


def _finish(locked: Locked, live: list[tuple[AnyRow, Judged]]) -> None:
    execute, ended = locked.connection.execute, defaultdict[tuple[str, Outcome], list[str]](list)
    execute(insert(text_turns), [row for _, each in live for row in _rows(each)])
    of_calls = add_scorings(locked, {each.id: each.scoring for _, each in live}, 1)
    scored = {"status": AttemptStatus.SCORED, "ended_at": locked.now, "connected": True}
    found = [{"key": e.id, "outcome": e.scoring.outcome, "reason": e.scoring.reason} for _, e in live]
    execute(_SET_ATTEMPT, [row | scored for row in found])
    execute(_SET_CALL, [{"key": attempt.call_id, **of_calls[attempt.id]} for attempt, _ in live])
    for attempt, each in live:
        ended[attempt.run_id, each.scoring.outcome].append(attempt.call_id)
    for (run_id, outcome), call_ids in ended.items():
        locked.end_calls(run_id, calls.c.id.in_(call_ids), outcome=outcome)
    for run_id, route in {(attempt.run_id, attempt.route) for attempt, _ in live}:
        note_connected(locked, run_id, route)


def is_last_try(db: Database, call_id: str) -> bool:
    with db.read() as connection:
        return bool(connection.scalar(select(calls.c.tries + 1 >= MAX_TRIES).where(calls.c.id == call_id)))


def is_all_text(db: Database, run_id: str) -> bool:
    """A run's audio calls come first."""
    with db.read() as connection:
        first = select(calls.c.kind == CallKind.TEXT).where(calls.c.id == f"{run_id}-1")
        return bool(connection.scalar(first))


def load_text_attempt(connection: Connection, attempt_id: str) -> tuple[TextScript, Conversation] | None:
    if not (conversation := read_conversation(connection, attempt_id)):
        return None
    call_id = connection.execute(select(attempts.c.call_id).where(attempts.c.id == attempt_id)).scalar_one()
    script = read_spec(connection, call_id, TextSpec).script
    return None if script.case.transcript == REMOVED else (script, conversation)


def _rows(judged: Judged) -> Iterator[dict[str, object]]:
    conversation = judged.conversation
    for number, turn in enumerate(conversation.turns):
        broke = bool(conversation.failure) and number == len(conversation.turns) - 1
        yield {
            "attempt_id": judged.id,
            "number": number,
            "text": turn.text,
            "reply": turn.reply,
            "tool_calls": TOOL_CALLS.dump_json(turn.tool_calls).decode(),
            "start_ms": turn.start_ms,
            "end_ms": turn.end_ms,
            "failure_kind": conversation.failure_kind if broke else None,
            "failure": conversation.failure if broke else None,
        }
