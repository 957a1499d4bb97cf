"""How a run's latencies are spread."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from orchestrator.analysis.axes import measured_in
from orchestrator.analysis.compare import timing
from orchestrator.analysis.estimates import Latency, latency_of
from presets.model import FRAME_MS

_MEASURES = ("stop_ms", "reply_ms", "recovery_ms")
_MOST_BINS = 30


@dataclass(frozen=True)
class Distribution:
    measure: str
    latency: Latency
    start_ms: int
    bin_ms: int
    counts: list[int]
    """Each bin holds its lower edge, and not its upper."""
    talked_on: int
    """Calls that never stopped. They are in no bin, but count in `latency`."""


def read_distributions(connection: Connection, run_id: str) -> list[Distribution]:
    """One for each measure that some call has."""
    query = select(*map(timing, _MEASURES)).where(measured_in(run_id)).execution_options(yield_per=10_000)
    parts = [np.array([*map(tuple, rows)], np.float64) for rows in connection.execute(query).partitions()]
    columns = np.vstack([np.empty((0, len(_MEASURES))), *parts]).T
    found = map(_distribution, _MEASURES, columns)
    return [each for each in found if each.latency.count]


def _distribution(measure: str, values_ms: NDArray[np.float64]) -> Distribution:
    finite = values_ms[np.isfinite(values_ms)]
    low, high = finite.min(initial=0), finite.max(initial=0)
    bin_ms = FRAME_MS * max(1, math.ceil((high - low) / _MOST_BINS / FRAME_MS))
    first = math.floor(low / bin_ms)
    counts = np.bincount(np.floor(finite / bin_ms).astype(np.intp) - first).tolist()
    talked_on = int(np.isinf(values_ms).sum())
    return Distribution(measure, latency_of(values_ms), first * bin_ms, bin_ms, counts, talked_on)
