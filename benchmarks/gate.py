"""How often the gate fails an unchanged agent, and how often it catches a regression.

    uv run python -m benchmarks.gate [--trials N] [CASE ...]

Each trial writes one interleaved run through the real store, and judges it with the real gate.
"""

import argparse
import random
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.simulated import write_run
from orchestrator.analysis.estimates import wilson_interval
from orchestrator.analysis.gate import GateStatus, judge_run
from orchestrator.plan.spec import GateRules
from orchestrator.store.database import Database, open_database

BACKGROUND, HIGH, FLAKY_SHARE = 0.02, 0.3, 0.1
_AXES: dict[str, list[Any]] = {
    "scenario": ["interrupt", "backchannel", "hesitation", "correction", "silent-caller", "bystander"],
    "persona": ["calm", "impatient", "elderly", "soft-spoken", "fast"],
    "preset": ["clean", "car", "speakerphone", "cafe"],
    "endpointing_ms": [300, 500, 700, 900],
    "bargeintype": ["speech", "hotword"],
    "settings.commit_ms": [0, 100, 200, 300, 400],
    "room": ["none", "office", "hall", "kitchen"],
}
# These follow from the preset, as they do in a real matrix.
_FOLLOWING = {
    "device": ["none", "hands-free", "speakerphone", "handset"],
    "codec": ["g711-ulaw", "opus", "g711-ulaw", "opus"],
    "noise": ["none", "road", "none", "babble"],
}
# The pass rate's own rule is off, so that only the test for regression can fail a run.
_RULES = GateRules(min_pass_rate=0, baseline="version:old")


@dataclass(frozen=True)
class Case:
    cells: int = 100
    repeats: int = 5
    regression: str | None = None
    outage: bool = False
    """Whether every call fails for a twentieth of the run."""


CASES = {
    "unchanged": Case(),
    "unchanged-outage": Case(outage=True),
    "unchanged-20-repeats": Case(cells=25, repeats=20),
    "unchanged-no-repeats": Case(cells=500, repeats=1),
    "level": Case(regression="level"),
    "level-200-calls": Case(repeats=2, regression="level"),
    "everything": Case(regression="everything"),
    "cell": Case(regression="cell"),
    "cell-10-repeats": Case(cells=50, repeats=10, regression="cell"),
}


def fails_the_gate(db: Database, case: Case, seed: int) -> bool:
    rng = random.Random(seed)
    cells: dict[tuple[Any, ...], dict[str, Any]] = {}
    while len(cells) < case.cells:
        cell = {name: rng.choice(values) for name, values in _AXES.items()}
        cell["preset"] = _AXES["preset"][len(cells) % 4]
        cell |= {name: values[len(cells) % 4] for name, values in _FOLLOWING.items()}
        cells[tuple(cell.values())] = cell
    calls = []
    for number, cell in enumerate(cells.values()):
        old = HIGH if rng.random() < FLAKY_SHARE else BACKGROUND
        new = {
            "level": HIGH if cell["preset"] == "car" else old,
            "everything": old + 0.03,
            "cell": old if number else 1,
        }.get(case.regression or "", old)
        for version, rate in [("old", old), ("new", new)] * case.repeats:
            kind = "stopped-late" if rng.random() < rate else None
            calls.append(cell | {"agent_version": version, "route": version, "failure_kind": kind})
    rng.shuffle(calls)
    for call in calls[: len(calls) // 20] if case.outage else ():
        call["failure_kind"] = "no-reply"
    run_id = write_run(db, calls, gate=_RULES, seed=seed, matrix={"matrix": _AXES})
    return judge_run(db, run_id).status is GateStatus.FAILED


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
