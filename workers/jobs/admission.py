"""What calls cost, and so how many more calls the call process can take."""

from collections.abc import Sequence
from contextlib import suppress
from math import exp
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import psutil

from presets.catalog import names_in
from presets.model import Conditions

# What a call costs the call process, in CPU seconds per call-second.
#
# `benchmarks.pipeline costs` measures these. Only their ratios need hold on another machine.

PLAIN = 0.0035
"""With echo, noise, G.711 and recording."""
ECHO_CONTROL = {"off": 0, "converging": 0.012, "webrtc": 0.011}
CODEC = {"g711-ulaw": 0, "g711-alaw": 0, "g722": 0.0065, "gsm": 0.0045, "amr-nb": 0.008, "opus": 0.0105}
LOSS_OR_DELAY = 0.0005
WIRE_CODEC = {"opus": 0.015}
"""An estimate: the codec as above, and about half as much again for encryption and the connection."""


def cost_of(path: Conditions, wire_codec: str = "g711-ulaw") -> float:
    codecs = sum(CODEC[name] for name in names_in(path.codec))
    link = LOSS_OR_DELAY if path.loss_pct or path.delay_ms else 0
    return PLAIN + ECHO_CONTROL[path.echo_control] + codecs + link + WIRE_CODEC.get(wire_codec, 0)


# How many more calls the call process can take. The rest stay queued, for later or for another worker.

MOST_LOAD = 0.8
WINDOW_S = 0.5
# With fewer calls than this, the process's own ticking outweighs them, and holding back would gain nothing.
LEAST_LOAD = 12 * PLAIN
# As many calls may start in a second as are live, within these. A burst would test the agent's start-up.
LEAST_STARTS_PER_S, MOST_STARTS_PER_S = 20, 100
# Waiting for a core grows faster than the load does, so it counts for more than running.
WAIT_WEIGHT = 1.5
# A load this near the limit shows where the limit is. It is heeded for about as long as a call lasts,
# since calls are dearer in some phases than in others, and none can be taken back.
TELLING_LOAD, MEMORY_S = 0.5, 20
# A process that lags by the first takes no more calls, and by the second is let hold fewer than it has.
HOLD_LAG_MS, SHED_LAG_MS, SHED_SHARE = 8, 20, 0.8


class Usage(NamedTuple):
    at_s: float
    cpu_s: float
    waited_s: float = 0
    """For a core, while ready to run."""


def usage_of(pid: int) -> Usage:
    cpu_s = waited_s = 0.0
    # A process that has died is noticed at its pipe. Only Linux tells of waiting.
    with suppress(psutil.Error, OSError):
        cpu_s = sum(psutil.Process(pid).cpu_times()[:2])
        waited_s = int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
    return Usage(monotonic(), cpu_s, waited_s)


class Admission:
    """Scales the calls' stated costs by the load that they put on this process, on this machine, now.

    Load does not foretell lateness where others share the machine, so measured lateness sets a ceiling too.
    """

    def __init__(self) -> None:
        self._scale, self._lag_ms = 1.0, 0.0
        self._ceilings: list[tuple[float, float]] = []
        """Until when each holds, and the most that the calls may cost."""
        self._now_s = 0.0
        self._talking: dict[str, float] = {}
        self._start: Usage | None = None
        self._last_s = self._expected_cpu_s = 0.0

    def connected(self, attempt_id: str, cost: float) -> None:
        self._talking[attempt_id] = cost

    def hung_up(self, attempt_id: str) -> None:
        self._talking.pop(attempt_id, None)

    @property
    def has_load(self) -> bool:
        return sum(self._talking.values()) >= LEAST_LOAD

    def observe(self, usage: Usage) -> None:
        self._now_s = usage.at_s
        if self._start and self.has_load:
            self._expected_cpu_s += sum(self._talking.values()) * (usage.at_s - self._last_s)
            self._last_s = usage.at_s
            wall_s, cpu_s, waited_s = (now - then for now, then in zip(usage, self._start, strict=True))
            if wall_s < WINDOW_S:
                return
            load = (cpu_s + WAIT_WEIGHT * waited_s) / wall_s
            scale = load / (self._expected_cpu_s / wall_s)
            # Quick to hold back and slower to let go, since calls are cheaper while nobody speaks.
            self._scale = max(scale, (scale + self._scale) / 2)
            if load > TELLING_LOAD:
                self._lower_ceiling(MOST_LOAD / scale)
        self._start, self._last_s, self._expected_cpu_s = usage, usage.at_s, 0

    def lagged(self, lag_ms: float) -> None:
        self._lag_ms = lag_ms
        if lag_ms > SHED_LAG_MS:
            self._lower_ceiling(sum(self._talking.values()) * SHED_SHARE)

    def _lower_ceiling(self, most: float) -> None:
        self._ceilings = [(until_s, cost) for until_s, cost in self._ceilings if until_s > self._now_s]
        self._ceilings.append((self._now_s + MEMORY_S, most))

    def slots(self, held: Sequence[float], within_s: float) -> int:
        """How many calls to start in this time, given the costs of those that are claimed already."""
        if sum(held) < LEAST_LOAD:
            return max(1, round(LEAST_STARTS_PER_S * within_s))
        if self._lag_ms > HOLD_LAG_MS:
            return 0
        # A call's cost is known only once it is claimed, so each is taken to be as dear as the dearest.
        ceilings = (cost for until_s, cost in self._ceilings if until_s > self._now_s)
        room = int((min([MOST_LOAD / max(self._scale, 0.1), *ceilings]) - sum(held)) / max(held))
        # The limit is neared slowly, as what is known of the load is a window old.
        pace = max(min(len(held), room, MOST_STARTS_PER_S), LEAST_STARTS_PER_S)
        return max(0, min(room, round(pace * within_s)))


# What the calls that follow an agent's words cost the recogniser, in seconds per call-second.

LISTENING = 0.08
"""If every turn must be recognised. It is above what `benchmarks.door` measures, for slower machines."""
# Calls reach their questions together, and each then waits for those before it.
MOST_LISTENING = 0.5
# The stated cost counts as this many call-seconds of evidence, and what is measured fades over the second.
_STATED_S, _LISTENING_MEMORY_S = 30, 60


class Listening:
    """Scales that cost by what the recogniser really takes, which is nothing if the agent tells its words."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None
        self._call_s = self._busy_s = 0.0

    def slots(self, held: int, busy_s: float, now_s: float) -> int:
        """How many more calls it can follow. `busy_s` is all the time that it has worked."""
        last_s, last_busy_s = self._last or (now_s, busy_s)
        self._last, kept = (now_s, busy_s), exp((last_s - now_s) / _LISTENING_MEMORY_S)
        # A longer step is a time in which no such call was held.
        self._call_s = self._call_s * kept + held * min(now_s - last_s, 1)
        self._busy_s = self._busy_s * kept + busy_s - last_busy_s
        cost = (self._busy_s + LISTENING * _STATED_S) / (self._call_s + _STATED_S)
        return max(0, int(MOST_LISTENING / cost) - held)
