"""Trouble at an agent's provider, which the agent reports in words during the call. It voids the call."""

import re

from workers.protocols.base import Refused

USUAL_WAIT_S = 1
_UNITS_S = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"(\d{1,9}(?:\.\d{1,9})?)(ms|h|m|s)"
_WAIT = re.compile(rf"try again in ((?:{_PART}){{1,4}})")
# A bare number may be anything, so a status counts only where it is called one.
_STATUS = r"(?:\b(?:http|status|code)\w*|^)\W{0,4}"
_NO_QUOTA = re.compile(
    r"insufficient.(?:quota|credit|balance|funds)|quota.exceeded|exceeded your current quota"
    rf"|credit balance|payment.required|{_STATUS}402\b",
    re.I,
)
_RATE_LIMIT = re.compile(rf"rate[ _-]?limit|too many (?:concurrent )?requests|{_STATUS}429\b", re.I)
_NO_ACCESS = re.compile(
    r"(?:invalid|incorrect).(?:x.)?api.key|authentication_error|model_not_found|unauthori[sz]ed"
    rf"|{_STATUS}40[13]\b",
    re.I,
)
_OUTAGE = re.compile(
    rf"server.error|server had an error|service.unavailable|overloaded|bad gateway|{_STATUS}5\d\d\b", re.I
)


def provider_trouble(message: str, names: str = "") -> Refused | None:
    """None for an error that may be the agent's own. `names` are the error's type and code."""
    told, quoted = f"{message[:1000]} {names}", repr(message[:300])
    # An empty account comes with the status of a rate limit, and no wait mends it.
    if _NO_QUOTA.search(told):
        return Refused(f"the agent's account has no quota left ({quoted}). Fix: add to it")
    if _RATE_LIMIT.search(told):
        fix = "lower agent.max_concurrent_calls, or raise the limit"
        return Refused(f"the agent met a rate limit ({quoted}). Fix: {fix}", _asked_wait_s(told))
    if _NO_ACCESS.search(told):
        return Refused(f"the agent's provider refused it ({quoted}). Fix: check its key and its model")
    return provider_failed(message) if _OUTAGE.search(told) else None


def provider_failed(message: str) -> Refused:
    fix = "run again later; if it lasts, check the provider's status and the agent's model"
    return Refused(f"the agent's provider failed ({message[:300]!r}). Fix: {fix}")


def _asked_wait_s(message: str) -> float:
    """OpenAI names the wait only in the message, as in "Please try again in 1m2.5s"."""
    found = _WAIT.search(message)
    parts = re.findall(_PART, found[1]) if found else []
    return sum(float(number) * _UNITS_S[unit] for number, unit in parts) or USUAL_WAIT_S
