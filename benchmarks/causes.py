"""How often `explain` names a planted cause, and a false one: `uv run python -m benchmarks.causes`.

Every trial writes a run to SQLite and explains it. There are ten factors with 42 levels, and time besides.
Device fixes codec, worker mostly follows route, and noise mostly follows persona.

Calls fail 2% of the time, or 30% under the planted cause. Where calls share a cell or their audio, a tenth of
those groups are flaky for other reasons. docs/reference/causes.md sums up these figures, which are from
`--trials 200 --seed 200000`:

    Planted cause and design, 200 trials each                   Named first  Names a wrong value
    One value, 200 calls                                        95.0%        1.0%
    A pair, 500 calls                                           92.5%        0.5%
    One value, 600 calls, every 12 sharing audio                95.0%        1.5%
    One value, 100 cells of 20 repeats                          99.5%        1.0%
    None, 100 cells of 20 repeats                                            1.0%
    None, 600 calls, every 12 sharing audio                                  0.5%
    None, 200 calls                                                          0.0%
    None, 25 cells of 20 repeats, with flaky cells failing 90%               1.5%
"""

import argparse
import tempfile
from collections import Counter
from contextlib import closing

from orchestrator.store.db.database import open_database
from tests.support.trials import DESIGNS, cause_trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=100_000, help="of the first trial")
    parser.add_argument("--only", default="", help="text that a design's name must hold")
    options = parser.parse_args()
    print("| Design | Trials | Named first | Names a bystander |\n|---|---|---|---|")
    for name, design in DESIGNS.items():
        if options.only not in name:
            continue
        counts: Counter[str] = Counter()
        with tempfile.TemporaryDirectory() as folder, closing(open_database(f"sqlite:///{folder}/db")) as db:
            for seed in range(options.seed, options.seed + options.trials):
                first, bystander = cause_trial(db, design, seed)
                counts.update(first=first, bystander=bystander)
        power = f"{counts['first'] / options.trials:.1%}" if design.cause else ""
        print(
            f"| {name} | {options.trials} | {power} | {counts['bystander'] / options.trials:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
