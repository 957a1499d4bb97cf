"""How the margin search does on simulated agents: `uv run python -m benchmarks.margin_simulated [TRIALS]`.

It searches 0 to 60 dB for an edge between 8 and 52, with 30 calls, four at once.

    Agent, 100 trials each              Edge named  Interval holds it  Within 1 dB  Median width  Mean calls
    Sharp                               100%        100%               100%         0.5 dB        21
    Sharp, with 2% background failures  100%        99%                100%         1.5 dB        28
    Soft: 10% to 90% over 9 dB          100%        98%                73%          6.5 dB        30
    Weak: from 5% to 70%                84%         95%                68%          8.5 dB        30
    No edge, 3% fail                    0%                                                        18
    No edge, 30% fail                   0%                                                        30
"""

import sys
from statistics import fmean, median

from tests.support.trials import SHAPES, margin_trial


def main(count: int) -> None:
    print("| Agent | Edge named | Interval holds it | Within 1 dB | Median width | Calls |")
    print("|---|---|---|---|---|---|")
    for name, shape in SHAPES.items():
        found = [margin_trial(shape, seed) for seed in range(count)]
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
