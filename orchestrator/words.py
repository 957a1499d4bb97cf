"""Wording that every surface shares."""

RATE_NAMES = {
    "cut_offs": "cut-offs",
    "false_stops": "false stops",
    "allowed_stops": "allowed stops for a backchannel",
    "missed_stops": "missed stops",
    "stutters": "stutters",
    "said_so_far_hits": "said-so-far hits",
    "recovery_quality": "recovery quality",
}


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"
