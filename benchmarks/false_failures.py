"""How often the fault-free agent is failed or left unjudged: `uv run python -m benchmarks.false_failures`.

The scripted agent sends a trace. The chatty one has none, so it gets the scenarios that need none.
"""

import argparse
import json
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from orchestrator.analysis.estimates import wilson_interval
from orchestrator.plan.matrix.library import built_in
from scenarios.verdict import Outcome
from tests.support.bench import Case, dial
from tests.support.faults import MILD_PRESETS, draw_cases
from tests.support.staged import result


@dataclass(frozen=True)
class Found:
    case: Case
    outcome: Outcome
    result: str
    reason: str


def judge(case: Case) -> Found:
    scoring = dial(case).scoring()
    return Found(case, scoring.outcome, result(scoring), scoring.reason)


def row(name: str, found: list[Found]) -> str:
    def share(*outcomes: Outcome) -> str:
        count = sum(each.outcome in outcomes for each in found)
        low, high = wilson_interval(count, len(found))
        return f"{count}: {count / len(found):.1%} ({low:.1%} to {high:.1%})"

    return f"| {name} | {len(found)} | {share(Outcome.FAIL)} | {share(Outcome.INCONCLUSIVE, Outcome.ERROR)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="?", type=int, default=1000)
    parser.add_argument("--style", choices=["scripted", "chatty"], default="scripted")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--presets", nargs="+", choices=sorted(built_in("preset")), default=MILD_PRESETS)
    parser.add_argument("--json", type=Path, help="where each call's result goes (default: in .talkover)")
    options = parser.parse_args()
    if min(options.calls, options.jobs) < 1:
        parser.error("calls and --jobs must be at least 1")
    path = options.json or Path(".talkover") / f"false-failures-{options.style}-{options.seed}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    found, by_scenario = [], defaultdict(list)
    try:
        with ProcessPoolExecutor(options.jobs) as pool:
            for each in pool.map(
                judge, draw_cases(options.calls, options.style, options.seed, options.presets)
            ):
                found.append(each)
                by_scenario[each.case.scenario].append(each)
                if each.outcome is not Outcome.PASS:
                    print(f"{each.result}: {each.reason}\n  {each.case.command}", flush=True)
    finally:
        path.write_text(json.dumps([asdict(each) for each in found], indent=1), encoding="utf-8")
    print("\n| Scenario | Calls | False failures (95% interval) | Not judged |\n|---|---|---|---|")
    for scenario, own in by_scenario.items():
        print(row(scenario, own))
    print(row("all", found))
    print(f"\nEach call's result is in {path}")


if __name__ == "__main__":
    main()
