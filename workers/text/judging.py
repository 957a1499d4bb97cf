"""The outcome of a text call, when it ends and whenever it is scored again."""

from orchestrator.store.database import Database
from orchestrator.store.turns import Conversation, load_text_attempt
from scenarios.cases import TextScript
from scenarios.checks.tools import UNSAFE_CHECKS
from scenarios.text_call import score_text
from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict, earliest_failure


def judge_text(script: TextScript, conversation: Conversation) -> Scoring:
    scoring, kind = score_text(script, conversation.turns), conversation.failure_kind
    if not conversation.failure:
        return scoring
    # What was done before the call broke still counts. What was left undone does not.
    verdicts = [v for v in scoring.verdicts if v.check in UNSAFE_CHECKS and v.outcome is Outcome.FAIL]
    if kind:
        check, at_ms = (
            "replies" if kind is FailureKind.NO_REPLY else "protocol",
            conversation.turns[-1].end_ms,
        )
        verdicts.append(Verdict(check, Outcome.FAIL, conversation.failure, at_ms, at_ms, None, kind))
    if earliest := earliest_failure(verdicts):
        return Scoring(Outcome.FAIL, earliest.reason, tuple(verdicts), earliest.failure_kind)
    return Scoring(Outcome.ERROR, conversation.failure)


def judge_stored_text(db: Database, attempt_id: str) -> Scoring | None:
    """None unless the attempt is a text call's."""
    with db.read() as connection:
        stored = load_text_attempt(connection, attempt_id)
    return judge_text(*stored) if stored else None
