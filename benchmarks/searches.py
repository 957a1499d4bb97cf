"""How `isolate` and `tune` do on simulated agents.

`uv run python -m benchmarks.searches isolate|tune [TRIALS] [FIRST_SEED]`. The searches' constants were chosen
on seeds below 10,000, so the default seeds start there.

For `isolate`, the two calls differ in five ways, 2% of calls fail regardless, and four calls are placed at
once. In 200 trials each:

    Agent                                     Budget  Exactly right  False cause  Mean calls
    One cause, fails every call               30      99.0%          0.0%         20
    One cause, fails half                     80      99.0%          0.0%         43
    A pair, fails every call                  120     100.0%         0.0%         23
    A pair, fails half                        120     100.0%         0.0%         69
    Either of two, fails half                 120     100.0%         0.0%         83
    One cause, fails a quarter                120     73.0%          0.0%         97
    One cause of eight, fails half            80      97.5%          0.0%         45
    One cause, fails every call, six at once  30      99.5%          0.0%         22
    No fault                                  80      99.5%          0.0%         30
    30% fail whatever is set                  120     81.5%          0.5%         71

For `tune`, the smallest full grid is found whose winner is within 3 points of the best in 90% of trials.
`tune` gets half as many calls, eight at once, in 200 trials, or 100 for the first two agents:

    Agent                               A grid's calls  Budget  Within 3 points  Mean confidence  Mean calls
    4 by 4 values, failing at extremes  2,064           1,032   96.0%            93%              723
    4 by 3 values, a gentle slope       1,776           888     96.0%            97%              619
    Six values, in two scenarios        348             174     91.5%            91%              167
    3 by 3 values, with no pattern      657             328     90.5%            89%              323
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
