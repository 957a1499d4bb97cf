"""How much of the time work on this host waits for a CPU. Only Linux tells."""

from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

# Two busy loops beside a small run on two cores give 0.35 to 0.6.
SATURATED = 0.3


class Waiting(NamedTuple):
    at_s: float
    waited_s: float


def waiting_so_far() -> Waiting | None:
    with suppress(OSError):
        some = Path("/proc/pressure/cpu").read_text().splitlines()[0]
        return Waiting(monotonic(), int(some.partition("total=")[2]) / 1e6)
    return None


def pressure_since(start: Waiting | None) -> float | None:
    """From 0 to 1."""
    if not (start and (now := waiting_so_far())):
        return None
    return round(min((now.waited_s - start.waited_s) / (now.at_s - start.at_s), 1), 2)
