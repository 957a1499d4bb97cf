"""talkover beside streamdouble, against one agent: `uv run python -m benchmarks.speed`.

Run it on a quiet machine. This process is the agent. It takes about five minutes.
"""

import argparse
import asyncio
import gc
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import picows
import psutil
import soundfile
import uvloop

from benchmarks.speed_agent import FRAME_MS, STOP_MS, Connection
from tests.support.cli import rows, start, write_matrix

CUT_IN_MS, LINE_MS, CALL_MS = 10_000, 2000, 13_000
PACED_MS = 100
WAVES, CONTROL_CALLS = 2, 2
_LINE_FILE, _PARTS_FILE = "line.wav", "parts.json"
_CPU, _OF_PEER, _KERNEL = "CPU s per call-second", "Of the peer's", "In the kernel"
_SITECUSTOMIZE = f"""
import pathlib, sys
if "workers.realtime" in sys.orig_argv:
    from benchmarks.speed_parts import watch
    watch(pathlib.Path(__file__).with_name("{_PARTS_FILE}"))
"""


class Sample(NamedTuple):
    cpu_s: float
    kernel_s: float
    rss_bytes: int
    live_calls: int
    live_frames: int


@dataclass
class Run:
    """One tool's calls, as the agent and the operating system saw them."""

    folder: Path
    ahead_ms: int
    calls_to_skip: int = 0
    connections: list[Connection] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    """From the last one before any call that counts, so that start-up is left out."""

    def answer(self, _: object) -> Connection:
        connection, self.calls_to_skip = Connection(self.ahead_ms), self.calls_to_skip - 1
        if self.calls_to_skip < 0:
            self.connections.append(connection)
        return connection

    async def watch(self, tool: subprocess.Popen[str], find: Callable[[], psutil.Process | None]) -> None:
        caller = None
        while tool.poll() is None:
            with suppress(psutil.Error):
                if caller := caller or find():
                    self._sample(caller)
            await asyncio.sleep(0.1)
        if not self.connections:
            sys.exit(f"no call was placed: {tool.args} ended with code {tool.returncode}")

    def figures(self, recorded_bytes_per_frame: int) -> dict[str, str]:
        lateness_ms = np.concatenate(
            [connection.lateness_ms() for connection in self.connections if connection.arrivals_s]
        )
        idle, most = self.samples[0], max(sample.live_calls for sample in self.samples)
        cpu_s = max(sample.cpu_s for sample in self.samples) - idle.cpu_s
        kernel_s = max(sample.kernel_s for sample in self.samples) - idle.kernel_s
        # Calls that have ended may leave memory behind, so the worst sample near full load is taken.
        memory_bytes = max(
            (rss_bytes - idle.rss_bytes - frames * recorded_bytes_per_frame) / calls
            for *_, rss_bytes, calls, frames in self.samples
            if calls >= 0.95 * most
        )
        return {
            "Calls at once": str(most),
            _CPU: f"{cpu_s / (len(lateness_ms) * FRAME_MS / 1000):.5f}",
            _OF_PEER: "",
            _KERNEL: f"{kernel_s / cpu_s:.0%}",
            "Lateness, p50 / p99 ms": "{:.1f} / {:.1f}".format(*np.percentile(lateness_ms, [50, 99])),
            "MB per live call": f"{memory_bytes / 1e6:.2f}",
        }

    def _sample(self, caller: psutil.Process) -> None:
        if not self.connections:
            self.samples.clear()
        frames = [len(connection.arrivals_s) for connection in self.connections if connection.is_live]
        (user_s, kernel_s, *_), rss_bytes = caller.cpu_times(), caller.memory_info().rss
        self.samples.append(Sample(user_s + kernel_s, kernel_s, rss_bytes, len(frames), sum(frames)))


async def streamdouble(run: Run, url: str, calls: int) -> dict[str, str]:
    after_ms = CALL_MS - CUT_IN_MS - LINE_MS
    steps = [{"wait": CUT_IN_MS / 1000}, {"say": _LINE_FILE}, {"wait": after_ms / 1000}]
    (file := run.folder / "scenario.yaml").write_text(json.dumps({"steps": steps}))
    script = Path(__file__).with_name("speed_peer.py")
    command = ["uv", "run", "--quiet", "--python", sys.executable, "--script", script, url, file, str(calls)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as tool:
        caller = psutil.Process(int(tool.stdout.readline()))
        print(file=tool.stdin, flush=True)
        await run.watch(tool, lambda: caller)
    return run.figures(recorded_bytes_per_frame=160)  # The agent's side, in mu-law.


async def talkover(run: Run, url: str, calls: int) -> dict[str, str]:
    step = {"do": "cut-in", "say": "A tone", "recording": _LINE_FILE, "at": {"into_ms": CUT_IN_MS}}
    step["prompt"] = "greeting"
    axes = {"scenario": {"name": "speed", "check": "stop", "steps": [step]}, "preset": "speakerphone"}
    file = write_matrix(run.folder, url, cap=calls, repeats=WAVES * calls, limits={"max_call_s": 14}, **axes)
    run.calls_to_skip = CONTROL_CALLS  # A run has these however many calls it has.
    (run.folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    path = os.pathsep.join(map(str, (run.folder, Path(__file__).parents[1])))
    env = {"TALKOVER_CALLS_PER_WORKER": str(calls), "PYTHONPATH": path}
    with start(run.folder, "run", file, env=env, stdout=subprocess.DEVNULL, stderr=None) as tool:
        children = psutil.Process(tool.pid).children
        await run.watch(
            tool, lambda: next((c for c in children() if "workers.realtime" in c.cmdline()), None)
        )
    stops_ms = np.array(rows(run.folder, "SELECT stop_ms FROM call_results WHERE stop_ms IS NOT NULL"))
    p50, p95 = np.percentile(np.abs(stops_ms - STOP_MS), [50, 95])
    parts = json.loads((run.folder / _PARTS_FILE).read_text())
    return run.figures(recorded_bytes_per_frame=640) | {  # Both sides, in 16 bits.
        "`stop_ms` error, p50 / p95 ms": f"{p50:.1f} / {p95:.1f}",
        "Stops measured": f"{len(stops_ms)} of {WAVES * calls}",
        **{part: f"{share:.0%}" for part, share in parts.items()},
    }


TOOLS = {"streamdouble": streamdouble, "talkover": talkover}


async def measure(tool: str, calls: int, ahead_ms: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        run = Run(Path(folder), ahead_ms)
        # Its first sample is loud, so that the agent finds the onset through echo and noise.
        tone = 0.14 * np.cos(np.arange(LINE_MS * 8) * 2 * np.pi * 1010 / 8000)
        soundfile.write(run.folder / _LINE_FILE, tone, 8000)
        async with await picows.ws_create_server(run.answer, "127.0.0.1", 0) as server:
            url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/ws"
            figures = await TOOLS[tool](run, url, calls)
    return {"Tool": tool, "Calls asked for": str(calls), "Agent ahead, ms": str(ahead_ms), **figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, help="one load, in place of 50 and 200")
    parser.add_argument("--only", choices=TOOLS)
    arguments = parser.parse_args()
    gc.disable()  # A collection here would be counted as the caller's lateness.
    loads = [arguments.calls] if arguments.calls else [50, 200]
    runs = [(tool, calls, PACED_MS) for calls in loads for tool in TOOLS]
    if not arguments.calls:
        runs.append(("talkover", 50, 5000))
    table = [uvloop.run(measure(*run)) for run in runs if arguments.only in (None, run[0])]
    for peer, ours in pairwise(table):
        if (peer["Tool"], ours["Tool"]) == tuple(TOOLS):
            ours[_OF_PEER] = f"{float(ours[_CPU]) / float(peer[_CPU]):.0%}"
    # A run to a column, as there are more measures than runs.
    lines = [[name, *(run.get(name, "") for run in table)] for name in max(table, key=len)]
    for cells in (lines[0], ["---"] * len(lines[0]), *lines[1:]):
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
