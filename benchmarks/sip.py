"""Accuracy, capacity and verdicts of SIP calls: `uv run python -m benchmarks.sip [--only PART]`.

For the first two, `talkover run` dials an agent that this process serves on loopback, so the machine must be
quiet. Verdicts are compared on virtual time, which takes several minutes, and only with `--only verdicts`.

On two cores:

- accuracy: in 100 calls, 50 at once, to an agent that stops after 333 ms, stop_ms is off by 1.0 ms at p50,
  1.5 ms at p95 and 4.5 ms at worst.
- capacity: in 200 speakerphone calls, 100 at once, packets reach the agent 0.6 ms late at p50 and 2.3 ms at
  p99, for 0.0033 CPU seconds per call-second.
- verdicts: 63 of 63 faults and 94 of 94 fault-free calls get the same verdict as over WebSocket. Without a
  trace, keeps-queue fails as did-not-stop, and swallows-short-words is inconclusive.
"""

import argparse
import asyncio
import gc
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import uvloop

from reference_agent.sip.answering import Offer
from reference_agent.sip.server import serving_sip
from tests.support.cli import rows, start, write_matrix
from tests.support.conformance import reference_scoring
from tests.support.faults import ROWS, fault_free_cases
from tests.support.sip import Answering, RtpStopwatch, rtp
from tests.support.staged import result
from tests.support.stopwatch import utterance
from tests.support.wires.sip import SipWire

PROMPT = utterance((14_000,)).ljust(60 * 8000, b"\xff")
PACKETS = [rtp(number, at, PROMPT[at : at + 160]) for number, at in enumerate(range(0, len(PROMPT), 160))]


class Talker:
    """Plays a 14 s prompt and then silence. It does not listen, and so leaves the cores to the caller."""

    closed = None

    def __init__(self) -> None:
        self._packets = iter(PACKETS)

    def receive(self, packet: bytes) -> list[bytes]:
        return [next(self._packets)]


async def run(
    folder: Path, make_agent: Callable[[], object], **matrix: object
) -> tuple[list[Answering], float]:
    """Gives the agent's calls, and the CPU seconds of the call process."""
    callees: list[Answering] = []

    def answer(offer: Offer) -> Answering:
        callees.append(Answering(make_agent(), offer))
        return callees[-1]

    cpu_s, calls = 0.0, None
    async with serving_sip(answer) as url:
        file = write_matrix(folder, url, route={"protocol": "sip"}, limits={"lateness_ms": 50}, **matrix)
        with start(folder, "run", file, env={"TALKOVER_CALLS_PER_WORKER": str(matrix["cap"])}) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    family = [] if calls else psutil.Process(process.pid).children()
                    calls = next((child for child in family if "workers.realtime" in child.cmdline()), calls)
                    cpu_s = max(cpu_s, sum(calls.cpu_times()[:2]) if calls else 0)
                await asyncio.sleep(0.25)
    return callees, cpu_s


async def accuracy(folder: Path, stop_ms: float = 333) -> None:
    # loud=0: on a clean path the agent counts from the first sample that is not silence.
    agent = partial(RtpStopwatch, stop_ms=stop_ms, loud=0)
    await run(folder, agent, cap=50, repeats=25, scenario="interrupt", persona=["calm", "impatient"])
    query = "SELECT value FROM check_results WHERE check_name = 'stop' AND value IS NOT NULL"
    errors_ms = np.abs(np.array(rows(folder, query)) - stop_ms)
    p50, p95 = np.percentile(errors_ms, [50, 95])
    print(
        f"stop_ms error: p50 {p50:.2f}, p95 {p95:.2f}, max {errors_ms.max():.2f} ms ({len(errors_ms)} stops)"
    )


async def capacity(folder: Path, calls: int) -> None:
    axes = {"scenario": "silent-caller", "preset": "speakerphone"}
    callees, cpu_s = await run(folder, Talker, cap=calls, repeats=2 * calls, **axes)
    # Against a perfect 20 ms clock, set by the frame that came earliest.
    offsets_ms = [np.array(each.arrivals_s) * 1000 - 20 * np.arange(len(each.arrivals_s)) for each in callees]
    lateness_ms = np.concatenate([each - each.min() for each in offsets_ms if len(each)])
    p50, p99 = np.percentile(lateness_ms, [50, 99])
    ((peak,),) = rows(folder, "SELECT max(concurrent_calls) FROM call_results")
    outcomes = dict(rows(folder, "SELECT outcome, count(*) FROM call_attempts GROUP BY 1"))
    print(
        f"{peak} calls at once with echo and noise: frame lateness p50 {p50:.2f}, p99 {p99:.2f}, "
        f"max {lateness_ms.max():.1f} ms ({len(lateness_ms)} frames); "
        f"{cpu_s / (len(lateness_ms) * 0.02):.4f} CPU s per call-second in the call process; {outcomes}"
    )


def verdicts() -> None:
    """Against what the same calls must get over WebSocket."""
    wire, planted = SipWire(), [(row.case, row.kinds) for row in ROWS]
    for name, cases in (
        ("planted faults", planted),
        ("fault-free calls", [(c, ("pass",)) for c in fault_free_cases()]),
    ):
        same = 0
        for case, kinds in cases:
            scoring = reference_scoring(wire, case)
            same += result(scoring) in kinds
            if result(scoring) not in kinds:
                print(f"{case}: {result(scoring)}, not {' or '.join(kinds)}: {scoring.reason}", flush=True)
        print(f"{same} of {len(cases)} {name} get the same verdict as over WebSocket", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--only", choices=["accuracy", "capacity", "verdicts"])
    arguments = parser.parse_args()
    gc.freeze()  # A full collection here would be counted as the caller's lateness.
    for name, part in (("accuracy", accuracy), ("capacity", partial(capacity, calls=arguments.calls))):
        if arguments.only in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                uvloop.run(part(Path(folder)))
    if arguments.only == "verdicts":
        verdicts()


if __name__ == "__main__":
    main()
