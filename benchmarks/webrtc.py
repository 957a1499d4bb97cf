"""Accuracy and capacity of calls over WebRTC and LiveKit: `uv run python -m benchmarks.webrtc [--only PART]`.

`talkover run` dials an agent that this process serves on loopback, so the machine must be quiet.
"""

import argparse
import asyncio
import gc
import tempfile
from contextlib import suppress
from pathlib import Path
from time import monotonic

import numpy as np
import psutil
import uvloop

from presets.g711 import decode_ulaw
from reference_agent.sessions.webrtc import Data, OpusEnd
from tests.support.cli import rows, start, write_matrix
from tests.support.stopwatch import utterance
from tests.support.webrtc import OpusStopwatch, answering, working

SERVERS = {"webrtc": (answering, "/api/offer"), "livekit": (working, "")}


class Talker(OpusStopwatch):
    """Plays a 14 s prompt and then silence. It does not listen, and so leaves the cores to the caller."""

    def __init__(self, packets: list[bytes]) -> None:
        self._packets = iter(packets)
        self.arrivals_s: list[float] = []

    def receive(self, message: str | bytes) -> list[bytes]:
        if isinstance(message, str | Data):
            return []
        self.arrivals_s.append(monotonic())
        return [next(self._packets)]


async def run(folder: Path, protocol: str, make_agent, route=(), **matrix) -> list[tuple[float, float]]:
    """Gives the time and the call process's CPU seconds, four times a second."""
    serve, path = SERVERS[protocol]
    cpu_s, calls = [], None
    async with serve(make_agent) as origin:
        limits = {"lateness_ms": 50, "max_call_s": 20}
        file = write_matrix(
            folder, origin + path, route=dict(route, protocol=protocol), limits=limits, **matrix
        )
        with start(folder, "run", file, env={"TALKOVER_CALLS_PER_WORKER": str(matrix["cap"])}) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    family = [] if calls else psutil.Process(process.pid).children()
                    calls = next((child for child in family if "workers.realtime" in child.cmdline()), calls)
                    cpu_s += [(monotonic(), sum(calls.cpu_times()[:2]))] if calls else []
                await asyncio.sleep(0.25)
    return cpu_s


async def accuracy(folder: Path, protocol: str, repeats: int) -> None:
    def make_agent(settings: dict[str, str]) -> OpusStopwatch:
        # On a clean path the agent counts from the first sample that its codec's noise cannot be.
        return OpusStopwatch(stop_ms=float(settings["stop_ms"]), loud=30, replies=(utterance((500,)),))

    route = {"parameters": {"stop_ms": "{settings.stop_ms}"}}
    axes = {"settings.stop_ms": [147, 333, 612], "persona": ["calm", "impatient"]}
    await run(folder, protocol, make_agent, cap=10, repeats=repeats, route=route, **axes)
    query = (
        "SELECT stop_ms - number_value FROM call_results JOIN call_factors f USING (call_id) WHERE f.name = "
    )
    errors_ms = [error for (error,) in rows(folder, f"{query} 'settings.stop_ms'")]
    measured_ms = np.array([error for error in errors_ms if error is not None])
    p50, p95 = np.percentile(np.abs(measured_ms), [50, 95])
    print(
        f"{protocol}: stop_ms error p50 {p50:.1f}, p95 {p95:.1f}, max {np.abs(measured_ms).max():.1f}, "
        f"mean {measured_ms.mean():+.1f} ms ({len(measured_ms)} of {len(errors_ms)} calls measured)"
    )


async def capacity(folder: Path, protocol: str, calls: int) -> None:
    frames = decode_ulaw(np.frombuffer(utterance((14_000,)).ljust(30 * 8000, b"\xff"), np.uint8))
    packets, agents = list(map(OpusEnd().packet, frames.reshape(-1, 160))), []

    def make_agent(settings: dict[str, str]) -> Talker:
        agents.append(Talker(packets))
        return agents[-1]

    axes = {"scenario": "silent-caller", "preset": "speakerphone"}
    times_s, cpu_s = np.transpose(
        await run(folder, protocol, make_agent, cap=calls, repeats=2 * calls, **axes)
    )
    # Against a perfect 20 ms clock, set by the frame that came earliest.
    offsets_ms = [np.array(each.arrivals_s) * 1000 - 20 * np.arange(len(each.arrivals_s)) for each in agents]
    lateness_ms = np.concatenate([each - each.min() for each in offsets_ms if len(each)])
    p50, p99 = np.percentile(lateness_ms, [50, 99])
    spent_s = cpu_s[-1] - np.interp(agents[0].arrivals_s[0], times_s, cpu_s)
    ((peak,),) = rows(folder, "SELECT max(concurrent_calls) FROM call_results")
    outcomes = dict(rows(folder, "SELECT outcome, count(*) FROM call_attempts GROUP BY 1"))
    print(
        f"{protocol}: {peak} calls at once with echo and noise: frame lateness p50 {p50:.2f}, p99 {p99:.2f}, "
        f"max {lateness_ms.max():.1f} ms ({len(lateness_ms)} frames); "
        f"{spent_s / (len(lateness_ms) * 0.02):.4f} CPU s per call-second in the call process; {outcomes}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=20, help="at once, for capacity")
    parser.add_argument("--repeats", type=int, default=5, help="of six kinds of call, for accuracy")
    parser.add_argument("--protocol", action="append", choices=list(SERVERS), help="both by default")
    parser.add_argument("--only", choices=["accuracy", "capacity"])
    arguments = parser.parse_args()
    gc.freeze()  # A full collection here would be counted as the caller's lateness.
    for part, size in (accuracy, arguments.repeats), (capacity, arguments.calls):
        for protocol in arguments.protocol or SERVERS if arguments.only in (None, part.__name__) else ():
            with tempfile.TemporaryDirectory() as folder:
                uvloop.run(part(Path(folder), protocol, size))


if __name__ == "__main__":
    main()
