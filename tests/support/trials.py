"""Trials of the search for causes, the gate and the margin search, on simulated agents."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit

from orchestrator.analysis.causes import Cause, Scope, explain
from orchestrator.analysis.gate.rules import GateStatus, judge_run
from orchestrator.analysis.search.margin import Result, Search, Trial
from orchestrator.spec import GateRules
from orchestrator.store.db.database import Database
from tests.support.simulated import answer_rechecks, write_run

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


def cause_trial(db: Database, design: Design, seed: int) -> tuple[bool, bool]:
    """Whether exactly the planted cause came first, and whether any other factor or level was named."""
    run_id = write_run(db, simulate(design, np.random.default_rng(seed)))
    with db.read() as connection:
        named = [_named(cause) for cause in explain(connection, Scope(run_id)).causes]
    planted = set(design.cause.items())
    return named[:1] == [planted], any(each - planted for each in named)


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


@dataclass(frozen=True)
class GateCase:
    cells: int = 100
    repeats: int = 5
    regression: str | None = None
    outage: bool = False
    """Whether every call fails for a twentieth of the run."""
    stored: bool = False
    """Whether the baseline is an earlier run, which cannot be dialled again."""
    broken_rate: float = 1
    flaky: tuple[float, float] = FLAKY_SHARE, UNDER_CAUSE
    """The share of the cells that are flaky, and how often they fail."""
    recheck_share: float = GateRules().recheck_share


def gate_trial(db: Database, case: GateCase, seed: int) -> tuple[GateStatus, float]:
    """The gate's decision, and its rechecks as a share of the run's test calls."""
    rng = random.Random(seed)
    cells: dict[tuple[Any, ...], dict[str, Any]] = {}
    while len(cells) < case.cells:
        cell = {name: rng.choice(values) for name, values in _AXES.items()}
        cell["preset"] = _AXES["preset"][len(cells) % 4]
        cell |= {name: values[len(cells) % 4] for name, values in _FOLLOWING.items()}
        cells[tuple(cell.values())] = cell
    calls, rates = [], {}
    for number, cell in enumerate(cells.values()):
        old = case.flaky[1] if rng.random() < case.flaky[0] else BACKGROUND
        new = {
            "level": UNDER_CAUSE if cell["preset"] == "car" else old,
            "everything": old + 0.03,
            "cell": old if number else case.broken_rate,
        }.get(case.regression or "", old)
        for version, rate in [("old", old), ("new", new)] * case.repeats:
            kind = "stopped-late" if rng.random() < rate else None
            route = "phone" if case.stored else version
            calls.append(cell | {"agent_version": version, "route": route, "failure_kind": kind})
            rates[version, *(cell[name] for name in _AXES)] = rate
    rng.shuffle(calls)
    for call in calls[: len(calls) // 20] if case.outage else ():
        call["failure_kind"] = "no-reply"
    plan: dict[str, Any] = {"seed": seed, "matrix": {"matrix": _AXES}}
    if case.stored:
        plan["baseline_id"] = write_run(
            db, [call for call in calls if call["agent_version"] == "old"], **plan
        )
        calls = [call for call in calls if call["agent_version"] == "new"]
    # The pass rate's own rule is off, so that only the tests for regression can fail a run.
    baseline = plan.get("baseline_id", "version:old")
    rules = GateRules(min_pass_rate=0, baseline=baseline, recheck_share=case.recheck_share)
    run_id = write_run(db, calls, gate=rules, **plan)

    def fails(call: dict[str, Any]) -> bool:
        return rng.random() < rates[call["agent_version"], *(call[name] for name in _AXES)]

    rechecks = answer_rechecks(db, run_id, fails)
    return judge_run(db, run_id).status, rechecks / len(calls)


ECHO = Search(0, 60, "below")
BUDGET, AT_ONCE = 30, 4
Shape = tuple[float, float, float]
"""The logistic's scale in dB, and the failure rates far above and far below the edge."""
SHAPES: dict[str, Shape] = {
    "sharp": (0.01, 0, 1),
    "sharp, 2% background": (0.15, 0.02, 1),
    "soft": (2, 0.02, 1),
    "weak": (0.5, 0.05, 0.7),
    "no edge, 3% fail": (1, 0.03, 0.03),
    "no edge, 30% fail": (1, 0.3, 0.3),
}


def search_once(search: Search, fails: Callable[[float], bool | None]) -> list[Trial]:
    trials: list[Trial] = []
    while values := search.next_values(trials, min(AT_ONCE, BUDGET - len(trials))):
        trials += [(value, fails(value)) for value in values]
    return trials


def margin_trial(shape: Shape, seed: int) -> tuple[Result, float, int]:
    """What was found, the true edge, and the number of calls."""
    (scale_db, background, top), rng = shape, np.random.default_rng(seed)
    edge_db = rng.uniform(8, 52)

    def fails(value: float) -> bool:
        return bool(rng.random() < background + (top - background) * expit((edge_db - value) / scale_db))

    trials = search_once(ECHO, fails)
    return ECHO.result(trials), edge_db, len(trials)
