"""How `isolate` and `tune` do on simulated agents.

`uv run python -m benchmarks.searches isolate|tune [TRIALS] [FIRST_SEED]`. The searches' constants were chosen
on seeds below 10,000, so the default seeds start there.
"""

import sys
from statistics import fmean

from tests.support.searches import AGENTS, grid_calls, isolate_trial, tune_trial

# The sizes of the sets that bring the failure on, its rate, the budget, the suspects and the calls at once.
FAULTS = {
    "One cause, fails every call": ((1,), 1, 30, 5, 4),
    "One cause, fails half": ((1,), 0.5, 80, 5, 4),
    "A pair, fails every call": ((2,), 1, 120, 5, 4),
    "A pair, fails half": ((2,), 0.5, 120, 5, 4),
    "Either of two, fails half": ((1, 1), 0.5, 120, 5, 4),
    "One cause, fails a quarter": ((1,), 0.25, 120, 5, 4),
    "One cause of eight, fails half": ((1,), 0.5, 80, 8, 4),
    "One cause, fails every call, six at once": ((1,), 1, 30, 5, 6),
    "No fault": ((), 0, 80, 5, 4),
    "30% fail whatever is set": ((0,), 0.3, 120, 5, 4),
}


def isolate(seeds: range) -> None:
    print("| Agent | Budget | Exactly right | False cause | Mean calls |\n|---|---|---|---|---|")
    for name, (sizes, rate, budget, *rest) in FAULTS.items():
        trials = [isolate_trial(sizes, rate, budget, seed, *rest) for seed in seeds]
        right, false, calls = map(fmean, zip(*trials, strict=True))
        print(f"| {name} | {budget} | {right:.1%} | {false:.1%} | {calls:.0f} |", flush=True)


def tune(seeds: range) -> None:
    print("| Agent | A grid's calls | Budget | Within 3 points | Mean confidence | Mean calls |")
    print("|---|---|---|---|---|---|")
    for name in AGENTS:
        grid = grid_calls(name, range(seeds.start, seeds.start + 2000))
        trials = [tune_trial(name, grid // 2, seed, at_once=8) for seed in seeds]
        near, sure, calls = map(fmean, zip(*trials, strict=True))
        print(f"| {name} | {grid} | {grid // 2} | {near:.1%} | {sure:.0%} | {calls:.0f} |", flush=True)


if __name__ == "__main__":
    count, first = [*map(int, sys.argv[2:]), *(200, 10_000)[len(sys.argv) - 2 :]]
    {"isolate": isolate, "tune": tune}[sys.argv[1]](range(first, first + count))
