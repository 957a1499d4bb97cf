"""Wording that every surface shares."""

RATE_NAMES = {
    "cut_offs": "cut-offs",
    "false_stops": "false stops",
    "allowed_stops": "allowed stops for a backchannel or a noise",
    "missed_stops": "missed stops",
    "stutters": "stutters",
    "said_so_far_hits": "said-so-far hits",
    "recovery_quality": "recovery quality",
}


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Whole, except that rounding never hides the only failure, or the only pass."""
    whole = round(100 * share)
    if 0 < share < 1 and whole in (0, 100):
        return ">99%" if whole else "<1%"
    return f"{whole}%"


def exact_percent(share: float) -> str:
    """For a share that is held against a limit."""
    return f"{100 * share:.4g}%"


def verdict_label(outcome: str | None, failure_kind: str | None) -> str:
    return f"{outcome} ({failure_kind})" if failure_kind else str(outcome or "not run")


def printable(text: str) -> str:
    """Shows control characters as escapes, so that users' text cannot steer a terminal or break a line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
