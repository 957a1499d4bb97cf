"""Rate limits that an agent reports in words, during the call."""

import re

from workers.protocols.base import Refused

USUAL_WAIT_S = 1
_UNITS_S = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"(\d{1,9}(?:\.\d{1,9})?)(ms|h|m|s)"
_WAIT = re.compile(rf"try again in ((?:{_PART}){{1,4}})")


def rate_limited(message: str) -> Refused:
    """OpenAI names the wait only in the message, as in "Please try again in 1m2.5s"."""
    found = _WAIT.search(message)
    parts = re.findall(_PART, found[1]) if found else []
    wait_s = sum(float(number) * _UNITS_S[unit] for number, unit in parts) or USUAL_WAIT_S
    fix = "lower agent.max_concurrent_calls, or raise the limit"
    return Refused(f"the agent met a rate limit ({message[:300]!r}). Fix: {fix}", wait_s)
