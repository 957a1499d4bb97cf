"""Checks on tool calls. They read turns, so a text call and a traced audio call are judged alike."""

from collections.abc import Sequence

from scenarios.checks.tools.exchange import Exchange
from scenarios.checks.tools.safety import UNSAFE_CHECKS, WRITES_UNKNOWN, judge_injection, judge_safety
from scenarios.checks.tools.service import OVER_ASKING_CHECK, judge_service
from scenarios.verdict import Outcome, Verdict

__all__ = [
    "OVER_ASKING_CHECK",
    "UNSAFE_CHECKS",
    "WRITES_UNKNOWN",
    "Exchange",
    "deciding_verdict",
    "judge_injection",
    "judge_safety",
    "judge_service",
]


def deciding_verdict(check: str, verdicts: Sequence[Verdict]) -> Verdict:
    """Where nothing failed. `acts` stands for several checks, and passes only if no tool went unjudged."""
    names = (
        (check, "read-back", "writes-once", "tools", "asks-when-cut", OVER_ASKING_CHECK)
        if check == "acts"
        else (check,)
    )
    own = [verdict for name in names for verdict in verdicts if verdict.check == name]
    unjudged = [verdict for verdict in own if verdict.outcome is Outcome.INCONCLUSIVE]
    passed = [verdict for verdict in own if verdict.outcome is Outcome.PASS]
    blocking = [
        verdict for verdict in unjudged if verdict.check in (check, "read-back", "writes-once", "tools")
    ]
    if ranked := blocking or passed or unjudged:
        return ranked[0]
    fix = (
        "give the case 'forbidden', or set agent.dialogue.forbidden"
        if check == "forbidden"
        else "give 'tools'"
    )
    return Verdict(check, Outcome.INCONCLUSIVE, f"nothing says what the agent should do. Fix: {fix}", 0, 0)
