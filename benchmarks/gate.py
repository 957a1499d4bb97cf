"""How often the gate fails an unchanged agent, and how often it catches a regression.

    uv run python -m benchmarks.gate [--trials N] [CASE ...]

Each trial writes one interleaved run through the real store, and judges it with the real gate.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.analysis.estimates import wilson_interval
from orchestrator.store.db.database import open_database
from tests.support.trials import GateCase, fails_the_gate

CASES = {
    "unchanged": GateCase(),
    "unchanged-outage": GateCase(outage=True),
    "unchanged-20-repeats": GateCase(cells=25, repeats=20),
    "unchanged-no-repeats": GateCase(cells=500, repeats=1),
    "level": GateCase(regression="level"),
    "level-200-calls": GateCase(repeats=2, regression="level"),
    "everything": GateCase(regression="everything"),
    "cell": GateCase(regression="cell"),
    "cell-10-repeats": GateCase(cells=50, repeats=10, regression="cell"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--trials", type=int, default=300)
    options = parser.parse_args()
    for name in options.cases or CASES:
        with TemporaryDirectory() as folder:
            db = open_database(f"sqlite:///{Path(folder) / 'talkover.db'}")
            failed = sum(fails_the_gate(db, CASES[name], seed) for seed in range(options.trials))
            db.close()
        low, high = wilson_interval(failed, options.trials)
        share = f"{failed / options.trials:.1%} ({low:.1%} to {high:.1%})"
        print(f"{name}: {failed} of {options.trials} failed, {share}", flush=True)


if __name__ == "__main__":
    main()
