"""How the margin search does on simulated agents: `uv run python -m benchmarks.margin_simulated [TRIALS]`."""

import sys
from collections.abc import Callable
from statistics import fmean, median

import numpy as np
from scipy.special import expit

from orchestrator.analysis.margin_search import Result, Search, Trial

ECHO = Search(0, 60, "below")
BUDGET, AT_ONCE = 30, 4
Shape = tuple[float, float, float]
"""The logistic's scale in dB, and the failure rates far above and far below the edge."""
SHAPES: dict[str, Shape] = {
    "sharp": (0.01, 0, 1),
    "sharp, 2% background": (0.15, 0.02, 1),
    "soft": (2, 0.02, 1),
    "weak": (0.5, 0.05, 0.7),
    "no edge, 3% fail": (1, 0.03, 0.03),
    "no edge, 30% fail": (1, 0.3, 0.3),
}


def search_once(search: Search, fails: Callable[[float], bool | None]) -> list[Trial]:
    trials: list[Trial] = []
    while values := search.next_values(trials, min(AT_ONCE, BUDGET - len(trials))):
        trials += [(value, fails(value)) for value in values]
    return trials


def trial(shape: Shape, seed: int) -> tuple[Result, float, int]:
    """What was found, the true edge, and the number of calls."""
    (scale_db, background, top), rng = shape, np.random.default_rng(seed)
    edge_db = rng.uniform(8, 52)

    def fails(value: float) -> bool:
        return bool(rng.random() < background + (top - background) * expit((edge_db - value) / scale_db))

    trials = search_once(ECHO, fails)
    return ECHO.result(trials), edge_db, len(trials)


def main(count: int) -> None:
    print("| Agent | Edge named | Interval holds it | Within 1 dB | Median width | Calls |")
    print("|---|---|---|---|---|---|")
    for name, shape in SHAPES.items():
        found = [trial(shape, seed) for seed in range(count)]
        edges = [
            (r.low <= true <= r.high, abs(r.edge - true) <= 1, r.high - r.low)
            for r, true, _ in found
            if r.edge is not None and r.low is not None and r.high is not None
        ]
        figures = "| |"
        if edges and shape[1] != shape[2]:
            held, near, widths = zip(*edges, strict=True)
            figures = f"{fmean(held):.0%} | {fmean(near):.0%} | {median(widths):g} dB"
        print(f"| {name} | {len(edges) / count:.1%} | {figures} | {fmean(n for *_, n in found):.0f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
