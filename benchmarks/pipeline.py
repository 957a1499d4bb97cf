"""What surrounds the calls: `uv run python -m benchmarks.pipeline [PART ...]`. Run it on a quiet machine.

Each part takes under 90 s. `memory --calls 10000` takes longer.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import picows
import psutil
import uvloop

from benchmarks.pipeline_costs import measure_costs
from tests.support.bench import ROOT
from tests.support.cli import rows, start, talkover, write_matrix
from tests.support.stopwatch import Stopwatch

# An installed talkover has its bytecode.
AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": ""}
ROLES = ("dial", "render", "score", "call")
_DURATION_S = "(julianday(ended_at) - julianday(started_at)) * 86400"


class Figure(NamedTuple):
    measure: str
    method: str
    target: str
    result: str


class Sample(NamedTuple):
    calls: int
    """That the agent has taken so far."""
    cpu_s: float
    rss_mb: float


@dataclass
class Watched:
    wall_s: float = 0
    calls: int = 0
    samples: dict[str, list[Sample]] = field(default_factory=lambda: {role: [] for role in ROLES})


class StopwatchConnection(picows.WSListener):
    def __init__(self, agent: Stopwatch) -> None:
        self._agent = agent

    def on_ws_frame(self, transport: picows.WSTransport, frame: picows.WSFrame) -> None:
        text = picows.WSMsgType.TEXT
        if frame.msg_type == text:
            for answer in self._agent.receive(frame.get_payload_as_utf8_text()):
                transport.send(text, answer[1] if isinstance(answer, tuple) else answer)
        if frame.msg_type != text or self._agent.closed:
            transport.send_close(picows.WSCloseCode.OK)
            transport.disconnect()


async def _watch(folder: Path, make_agent: Callable[[], Stopwatch], **matrix: object) -> Watched:
    """Has `talkover run` dial an agent in this process, and samples each of its processes."""
    watched = Watched()

    def answer(_: object) -> StopwatchConnection:
        watched.calls += 1
        return StopwatchConnection(make_agent())

    serve = picows.ws_create_server(answer, "127.0.0.1", 0)
    async with await serve as server:
        file = write_matrix(folder, f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/ws", **matrix)
        began_s = time.monotonic()
        with (
            (folder / "log").open("w") as log,
            start(folder, "run", file, env=AS_INSTALLED, stdout=log) as run,
        ):
            family = {"dial": psutil.Process(run.pid)}
            while run.poll() is None:
                with suppress(psutil.Error):
                    if len(family) < len(ROLES):
                        family |= _by_role(family["dial"].children())
                    for role, each in family.items():
                        if rss_mb := each.memory_info().rss / 1e6:
                            watched.samples[role].append(
                                Sample(watched.calls, sum(each.cpu_times()[:2]), rss_mb)
                            )
                await asyncio.sleep(0.1)
        watched.wall_s = time.monotonic() - began_s
    assert watched.calls, (folder / "log").read_text()
    errors = (
        "SELECT count(*), min(reason) FROM attempts WHERE outcome = 'error' GROUP BY substr(reason, 1, 14)"
    )
    for count, reason in rows(folder, errors):
        print(f"{count} attempts ended in errors such as: {reason}", file=sys.stderr)
    return watched


def _by_role(children: list[psutil.Process]) -> dict[str, psutil.Process]:
    runners = sorted(
        (each for each in children if "workers.processes.runner" in each.cmdline()), key=lambda p: p.pid
    )
    calls = [each for each in children if "workers.realtime" in each.cmdline()]
    return dict(zip(("render", "score"), runners, strict=False)) | dict(zip(["call"], calls, strict=False))


def start_up() -> list[Figure]:
    def median_s(*args: object) -> float:
        times_s = []
        for _ in range(6):
            began_s = time.monotonic()
            code, output = talkover(ROOT, *args, env=AS_INSTALLED)
            assert code == 0, output
            times_s.append(time.monotonic() - began_s)
        return statistics.median(times_s[1:])

    method = "Median of five, with bytecode cached"
    return [
        Figure(f"`talkover {command}`", method, "under 1 s", f"{median_s(*command.split()):.2f} s")
        for command in ("--help", "plan examples/reference.yaml")
    ]


def run(cap: int = 50, calls: int = 220) -> list[Figure]:
    """Wall time, and the CPU of everything but the call process."""
    # The agent hears the caller over the echo, and its replies take no words to judge.
    agent = partial(Stopwatch, ahead_ms=1000, loud=1000)
    matrix = {"scenario": "interrupt", "preset": "speakerphone", "echo_loss_db": 35, "cap": cap}
    with tempfile.TemporaryDirectory() as cold, tempfile.TemporaryDirectory() as warm:
        uvloop.run(_watch(Path(cold), agent, repeats=12, limits={"max_call_s": 2}, **matrix))
        watched = uvloop.run(_watch(Path(warm), agent, repeats=calls, limits={"max_call_s": 180}, **matrix))
        ((call_s,),) = rows(warm, f"SELECT sum({_DURATION_S}) FROM attempts")
        outcomes = dict(rows(warm, "SELECT outcome, count(*) FROM call_attempts GROUP BY 1"))
    # Imports are left out: they are over when the agent takes its first call.
    cpu = {
        role: (samples[-1].cpu_s - next(each for each in samples if each.calls).cpu_s) / call_s
        for role, samples in watched.samples.items()
        if role != "call"
    }
    method = f"{calls} calls of `interrupt` through `speakerphone`, {cap} at once, on a new SQLite database"
    method += f" ({', '.join(f'{count} {outcome}' for outcome, count in outcomes.items())})"
    each = ", ".join(f"{role} {cpu_s:.4f}" for role, cpu_s in cpu.items())
    ideal_s = call_s / cap
    return [
        Figure(
            "CPU to render, dial, store and score",
            method,
            "under 0.005 s per call-second",
            f"{sum(cpu.values()):.4f} ({each})",
        ),
        Figure(
            "A run's wall time",
            f"The same run, from the command's start to its exit. Call time over the cap is {ideal_s:.1f} s",
            f"under {1.15 * ideal_s + 5:.1f} s",
            f"{watched.wall_s:.1f} s",
        ),
    ]


def memory(calls: int = 2500) -> list[Figure]:
    agent = partial(Stopwatch, ahead_ms=1000, hang_up_ms=200)
    preset = {"name": "ranged", "extends": "speakerphone", "echo_loss_db": {"min": 10, "max": 40}}
    with tempfile.TemporaryDirectory() as folder:
        watched = uvloop.run(_watch(Path(folder), agent, repeats=calls, cap=100, preset=preset))
    sizes = []
    for role, samples in watched.samples.items():
        _, cpu_s, rss_mb = np.array([each for each in samples if each.calls]).T
        done = (cpu_s - cpu_s[0]) / (cpu_s[-1] - cpu_s[0])
        early, late = (np.median(rss_mb[abs(done - share) <= 0.05]) for share in (0.25, 0.94))
        sizes.append(f"{role} {early:.0f} to {late:.0f} MB")
    method = f"Each process a quarter of the way through {calls:,} calls of 0.2 s, and at their end"
    return [Figure("Memory", method, "flat", ", ".join(sizes))]


def costs() -> list[Figure]:
    each = (f"{name} {cpu:.4f} ({assumed:.4f})" for name, (cpu, assumed) in measure_costs().items())
    method = "CPU seconds per call-second added to a `speakerphone` call. In brackets, what admission assumes"
    return [Figure("Dearer calls", method, "in the ratios assumed", ", ".join(each))]


PARTS: dict[str, Callable[[], list[Figure]]] = {
    "start-up": start_up,
    "run": run,
    "costs": costs,
    "memory": memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--calls", type=int, help="for run and memory")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    print("| Measure | Method | Target | Result |\n|---|---|---|---|")
    for name in args.parts or PARTS:
        options = {"calls": args.calls} if args.calls and name in ("run", "memory") else {}
        for figure in PARTS[name](**options):
            print(f"| {' | '.join(figure)} |", flush=True)


if __name__ == "__main__":
    main()
