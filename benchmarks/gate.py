"""How often the gate fails an unchanged agent, and how often it catches a regression.

    uv run python -m benchmarks.gate [--trials N] [--first-seed N] [CASE ...]

Each trial writes a run through the real store, and answers the rechecks of the real gate until it decides.

A tenth of the cells fail 30% of their calls on both sides, and the rest fail 2%. Unless a case says
otherwise, one run has two versions, each with 100 cells of 5 repeats. A stored baseline is assumed not to
drift between runs. docs/reference/gate.md has the main figures, and these are the rest:

    Case                  Trials  Gate fails (95% interval)  More calls: mean, most
    unchanged-outage      50      0.0% (0.0% to 7.1%)        1.1%, 7.2%
    unchanged-very-flaky  200     3.0% (1.4% to 6.4%)        0.1%, 3.6%
    unchanged-no-repeats  50      0.0% (0.0% to 7.1%)        12.3%, 14.8%
    cell-no-rechecks      50      46.0% (33.0% to 59.6%)     none
    cell-no-repeats       50      86.0% (73.8% to 93.0%)     13.2%, 14.8%
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.analysis.estimates import wilson_interval
from orchestrator.analysis.gate.rules import GateStatus
from orchestrator.store.db.database import open_database
from tests.support.trials import GateCase, gate_trial

CASES = {
    "unchanged": GateCase(),
    "unchanged-outage": GateCase(outage=True),
    "unchanged-20-repeats": GateCase(cells=25, repeats=20),
    "unchanged-no-repeats": GateCase(cells=500, repeats=1),
    "unchanged-stored": GateCase(stored=True),
    "unchanged-very-flaky": GateCase(stored=True, flaky=(0.3, 0.7)),
    "level": GateCase(regression="level"),
    "level-200-calls": GateCase(repeats=2, regression="level"),
    "everything": GateCase(regression="everything"),
    "cell": GateCase(regression="cell"),
    "cell-stored": GateCase(regression="cell", stored=True),
    "cell-no-rechecks": GateCase(regression="cell", recheck_share=0),
    "cell-mostly": GateCase(regression="cell", broken_rate=0.7),
    "cell-no-repeats": GateCase(cells=500, repeats=1, regression="cell"),
    "cell-10-repeats": GateCase(cells=50, repeats=10, regression="cell"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument(
        "--first-seed", type=int, default=10_000, help="The gate was tuned on seeds below this."
    )
    options = parser.parse_args()
    for name in options.cases or CASES:
        with TemporaryDirectory() as folder:
            db = open_database(f"sqlite:///{Path(folder) / 'talkover.db'}")
            seeds = range(options.first_seed, options.first_seed + options.trials)
            statuses, extra = zip(*(gate_trial(db, CASES[name], seed) for seed in seeds), strict=True)
            db.close()
        failed, undecided = statuses.count(GateStatus.FAILED), statuses.count(GateStatus.UNDECIDED)
        low, high = wilson_interval(failed, options.trials)
        share = f"{failed / options.trials:.1%} ({low:.1%} to {high:.1%})"
        cost = f"{sum(extra) / len(extra):.1%} more calls, at most {max(extra):.1%}"
        print(
            f"{name}: {failed} of {options.trials} failed, {share}; {undecided} undecided; {cost}", flush=True
        )


if __name__ == "__main__":
    main()
