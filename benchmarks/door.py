"""How soon callers answer at a door, and whether following words makes the worker's other calls late.

uv run python -m benchmarks.door    # on real sockets: needs a quiet machine

Four calls start together at the reference agent's menu and identity check, with no trace, so every turn is
recognised. Four plain calls run beside them. In the other rounds, all eight are plain.
"""

import argparse
import sys
from math import inf
from tempfile import TemporaryDirectory

import numpy as np

from orchestrator.plan.planner import plan_matrix
from orchestrator.settings import Settings
from scenarios.language.english import ENGLISH
from scenarios.record.recording import RanLate
from scenarios.timeline.door import visit_of
from tests.support.cli import start
from tests.support.door import ANSWERS, BOTH, READY
from workers.context import open_studio
from workers.dialogue.interpreter import Interpreter
from workers.dialogue.recogniser import LiveRecogniser
from workers.jobs.orders import dial_order
from workers.realtime.messages import Failed, Finished, Interpret
from workers.realtime.process import CallProcess

LIMIT_MS, CALLS = 2000, 4


def spec_for(url: str, *, at_door: bool):
    route = {"protocol": "twilio", "url": url, "parameters": BOTH if at_door else {}}
    dialogue = {"answers": ANSWERS, "ready_when": READY} if at_door else {}
    agent = {"name": "reference", "routes": {"phone": route}, "dialogue": dialogue}
    scenario = "dtmf" if at_door else "echo-onset"
    matrix = {"agent": agent, "matrix": {"scenario": scenario}, "limits": {"lateness_ms": 1000}, "seed": 1}
    return [*plan_matrix(matrix).calls()][-1]


def place(process, interpreter, studio, specs):
    orders = [dial_order(s, studio, id_=str(n), call_id=str(n), until_s=inf) for n, s in enumerate(specs)]
    for order in orders:
        process.send(order)
    ended = {}
    while len(ended) < len(specs):
        match report := process.receive(1):
            case Interpret():
                interpreter.take(report, specs[int(report.id)], process.send)
            case Finished():
                ended[int(report.id)] = report.recording
            case Failed():
                sys.exit(report.reason)
    return [ended[number] for number in sorted(ended)]


def measure(url: str, rounds: int) -> bool:
    settings = Settings()
    plain, door = spec_for(url, at_door=False), spec_for(url, at_door=True)
    studio, recogniser = open_studio(settings), LiveRecogniser(settings.cache_dir)
    others, at_door = {"plain calls": [], "calls at a door": []}, []
    with CallProcess() as process, Interpreter(studio, recogniser, None) as interpreter:
        interpreter.prepare(door)
        process.is_ready(60)
        for _ in range(rounds):
            for beside, spec in zip(others, (plain, door), strict=True):
                recordings = place(process, interpreter, studio, [plain] * CALLS + [spec] * CALLS)
                others[beside] += recordings[:CALLS]
                at_door += recordings[CALLS:] if spec is door else []
    visits = [visit_of(each, ENGLISH) for each in at_door]
    waits_ms = [turn.waited_ms for visit in visits for turn in visit.turns if turn.waited_ms is not None]
    median_ms, p95_ms = np.percentile(waits_ms, [50, 95])
    print(f"Got in: {sum(visit.got_in for visit in visits)} of {len(visits)} calls")
    print(f"{len(waits_ms)} answers: median {median_ms:.0f} ms, p95 {p95_ms:.0f} ms (limit {LIMIT_MS})")
    call_s = sum(each.duration_ms for each in at_door) / 1000
    print(f"Recogniser: {recogniser.busy_s / call_s:.3f} s per call-second")
    print("| Plain calls beside | Frames over 5 ms late | Worst frame: median | Most |\n|---|---|---|---|")
    for beside, recordings in others.items():
        late = sum(isinstance(event, RanLate) for each in recordings for event in each.events)
        share, worst_ms = (
            late * 20 / sum(e.duration_ms for e in recordings),
            [e.lateness_ms for e in recordings],
        )
        print(f"| {beside} | {share:.2%} | {np.median(worst_ms):.1f} | {max(worst_ms):.1f} |")
    return p95_ms <= LIMIT_MS and all(visit.got_in for visit in visits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3, help="of each kind; a pair takes about 80 s")
    rounds = parser.parse_args().rounds
    with TemporaryDirectory() as folder, start(folder, "agent", "--port", 0) as agent:
        try:
            is_within = measure(agent.stdout.readline().split()[-1], rounds)
        finally:
            agent.terminate()
    sys.exit(not is_within)


if __name__ == "__main__":
    main()
