"""How often the sound agent is failed or left unjudged: `uv run python -m benchmarks.soundness`."""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.bench import MODES, SCENARIOS, Case, dial
from benchmarks.planted import NEED_TRACE, NOT_JUDGED
from orchestrator.analysis.estimates import wilson_interval
from orchestrator.plan.library import built_in
from scenarios.verdict import Outcome
from tests.support.staged import result

# Three have echo and four have noise. `laptop` is not mild: its echo control removes the caller's words.
MILD_PRESETS = ("clean", "handset", "headset", "office", "bluetooth", "car")


@dataclass(frozen=True)
class Found:
    case: Case
    outcome: Outcome
    result: str
    reason: str


def draw_cases(count: int, style: str, seed: int, presets: Sequence[str] = MILD_PRESETS) -> list[Case]:
    """Scenarios take turns, so each gets its share. A chatty agent has no trace, so gets audio ones only."""
    rng, personas = random.Random(seed), sorted(built_in("persona"))
    scenarios = [name for name in SCENARIOS if style != "chatty" or name not in NEED_TRACE]
    cases = []
    for number in range(count):
        scenario = scenarios[number % len(scenarios)]
        mode = rng.choice([mode for mode in MODES if (scenario, mode) not in NOT_JUDGED])
        preset, persona = rng.choice(presets), rng.choice(personas)
        cases.append(Case(scenario, None, mode, preset, persona, style, rng.getrandbits(31)))
    return cases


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
    path = options.json or Path(".talkover") / f"soundness-{options.style}-{options.seed}.json"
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
