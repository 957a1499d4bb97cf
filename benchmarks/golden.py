"""Records the verdict on every call of the fault tables: `uv run python -m benchmarks.golden`.

The tests hold the rules to the set of their version. A set is never changed, so a change of verdict needs
a new version of the rules, and a reason under `changes` in the new set.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor

from scenarios.verdict import RULES_VERSION
from tests.support.bench import Case, dial
from tests.support.faults import GOLDEN_FOLDER, cases, golden, name_of
from tests.support.staged import result


def _results(case: Case) -> str:
    placed = dial(case)
    return f"{result(placed.scoring())} / {result(placed.scoring(trace=False))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    with ProcessPoolExecutor(parser.parse_args().jobs) as pool:
        verdicts = dict(zip(map(name_of, cases()), pool.map(_results, cases()), strict=True))
    path = GOLDEN_FOLDER / f"rules-{RULES_VERSION}.json"
    kept = golden() if path.exists() else {"changes": {}, "verdicts": {}}
    if changed := [name for name, found in verdicts.items() if kept["verdicts"].get(name, found) != found]:
        rows = "".join(f"\n  {name}: {kept['verdicts'][name]}, now {verdicts[name]}" for name in changed)
        raise SystemExit(f"Verdicts have changed:{rows}\nFix: mend the rules, or raise RULES_VERSION")
    path.write_text(json.dumps(kept | {"verdicts": verdicts}, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
