"""How often `explain` names a planted cause, and a false one: `uv run python -m benchmarks.causes`.

Every trial writes a run to SQLite and explains it. There are ten factors with 42 levels, and time besides.
Device fixes codec, worker mostly follows route, and noise mostly follows persona.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.simulated import write_run
from orchestrator.analysis.causes import Cause, Scope, explain
from orchestrator.store.database import Database, open_database

BACKGROUND, UNDER_CAUSE, FLAKY_SHARE = 0.02, 0.3, 0.1
_FREE = {"scenario": 6, "persona": 5, "preset": 4, "route": 3, "device": 4, "settings.vad": 4, "room": 4}
_SAME_CALLS = {"codec": "device"}
LEVEL = {"preset": "preset0"}
PAIR = {"device": "device0", "route": "route0"}


@dataclass(frozen=True)
class Design:
    cells: int
    cause: dict[str, str] = field(default_factory=dict)
    repeats: int = 1
    """Above 1, a tenth of the cells fail as often as under a cause, for reasons of their own."""
    sharing: int = 1
    """So many cells have the same audio. Above 1, a tenth of the audio is flaky in the same way."""
    flaky_rate: float = UNDER_CAUSE


DESIGNS = {
    "one level, 200 calls": Design(200, LEVEL),
    "one level with a near twin, 200 calls": Design(200, {"persona": "persona0"}),
    "one level, 500 calls": Design(500, LEVEL),
    "a pair, 500 calls": Design(500, PAIR),
    "no cause, 200 calls": Design(200),
    "no cause, 500 calls": Design(500),
    "no cause, 100 cells x 20 repeats": Design(100, repeats=20),
    "no cause, 25 cells x 20 repeats, flaky at 90%": Design(25, repeats=20, flaky_rate=0.9),
    "one level, 100 cells x 20 repeats": Design(100, LEVEL, repeats=20),
    "a pair, 100 cells x 20 repeats": Design(100, PAIR, repeats=20),
    "no cause, 600 calls, 12 to an audio": Design(600, sharing=12),
    "no cause, 600 calls, 12 to an audio, flaky at 90%": Design(600, sharing=12, flaky_rate=0.9),
    "one level, 600 calls, 12 to an audio": Design(600, LEVEL, sharing=12),
}


def simulate(design: Design, rng: np.random.Generator) -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = []
    for number, cell in enumerate(_cells(design, rng)):
        if number % design.sharing == 0:
            flaky = design.repeats * design.sharing > 1 and rng.random() < FLAKY_SHARE
        caused = design.cause and design.cause.items() <= cell.items()
        rate = max(UNDER_CAUSE if caused else BACKGROUND, design.flaky_rate if flaky else 0)
        for repeat in range(design.repeats):
            worker = int(cell["route"][-1]) if rng.random() < 0.8 else rng.integers(4)
            kind = "self-interrupted" if rng.random() < rate else None
            seed = number // design.sharing * design.repeats + repeat
            calls.append(cell | {"worker": f"worker{worker}", "seed": seed, "failure_kind": kind})
    return [calls[n] for n in rng.permutation(len(calls))]


def _cells(design: Design, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    levels: dict[str, int] = {}
    for number in range(design.cells):
        drawn = dict(zip(_FREE, rng.integers(list(_FREE.values())).tolist(), strict=True))
        drawn["codec"] = drawn["device"]
        drawn["noise"] = drawn["persona"] % 4 if rng.random() < 0.8 else int(rng.integers(4))
        # Calls that share audio differ only on the agent's side.
        levels = (
            levels | {n: drawn[n] for n in ("route", "settings.vad")} if number % design.sharing else drawn
        )
        yield {name: f"{name}{level}" for name, level in levels.items()}


def _named(cause: Cause) -> set[tuple[str, object]]:
    pairs = set()
    for name, values in cause.factors.items():
        twin = _SAME_CALLS.get(name, name)
        pairs |= {
            (twin, str(v).replace(name, twin)) for v in (values if isinstance(values, list) else [values])
        }
    return set(pairs)


def trial(db: Database, design: Design, seed: int) -> tuple[bool, bool]:
    """Whether exactly the planted cause came first, and whether any other factor or level was named."""
    run_id = write_run(db, simulate(design, np.random.default_rng(seed)))
    with db.read() as connection:
        named = [_named(cause) for cause in explain(connection, Scope(run_id)).causes]
    planted = set(design.cause.items())
    return named[:1] == [planted], any(each - planted for each in named)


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
                first, bystander = trial(db, design, seed)
                counts.update(first=first, bystander=bystander)
        power = f"{counts['first'] / options.trials:.1%}" if design.cause else ""
        print(
            f"| {name} | {options.trials} | {power} | {counts['bystander'] / options.trials:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
