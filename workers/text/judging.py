"""The outcome of a text call, when it ends and whenever it is scored again."""

from orchestrator.store.database import Database
from orchestrator.store.turns import Conversation, load_text_attempt
from scenarios.cases import TextScript
from scenarios.checks.tools import UNSAFE_CHECKS
from scenarios.text_call import score_text
from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict


def judge_text(script: TextScript, conversation: Conversation) -> Scoring:
    scoring, kind = score_text(script, conversation.turns), conversation.failure_kind
    if kind is None:
        return scoring
    # What was done before the call broke still counts. What was left undone does not.
    unsafe = [v for v in scoring.verdicts if v.check in UNSAFE_CHECKS and v.outcome is Outcome.FAIL]
    check, at_ms = "replies" if kind is FailureKind.NO_REPLY else "protocol", conversation.turns[-1].end_ms
    verdicts = *unsafe, Verdict(check, Outcome.FAIL, conversation.failure, at_ms, at_ms, None, kind)
    earliest = min(verdicts, key=lambda verdict: verdict.start_ms)
    return Scoring(Outcome.FAIL, earliest.reason, verdicts, earliest.failure_kind)


def judge_stored_text(db: Database, attempt_id: str) -> Scoring | None:
    """None unless the attempt is a text call's."""
    with db.read() as connection:
        stored = load_text_attempt(connection, attempt_id)
    return judge_text(*stored) if stored else None
