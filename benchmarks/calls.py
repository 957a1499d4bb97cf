"""Accuracy and capacity of real calls: `uv run python -m benchmarks.calls [--calls 100]`.

`talkover run` dials an agent that this process serves on loopback. Run it on a quiet machine.
"""

import argparse
import asyncio
import base64
import gc
import json
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import picows
import psutil
import uvloop

from tests.support.cli import rows, start, write_matrix
from tests.support.stopwatch import Stopwatch, utterance

TEXT = picows.WSMsgType.TEXT
PROMPT = utterance((14_000,))
PAYLOADS = [base64.b64encode(PROMPT[at : at + 160]).decode() for at in range(0, len(PROMPT), 160)]


class Talker:
    """Plays a 14 s prompt in real time and does not listen, so that it leaves the cores to the caller."""

    def __init__(self) -> None:
        self._sid = ""
        self._payloads = iter(PAYLOADS)

    def receive(self, message: str) -> list[str]:
        if not self._sid:
            self._sid = json.loads(message).get("streamSid", "")
        payloads = islice(self._payloads, 2 if message.startswith('{"event":"start"') else bool(self._sid))
        return [
            f'{{"event":"media","streamSid":"{self._sid}","media":{{"payload":"{p}"}}}}' for p in payloads
        ]


class Line(picows.WSListener):
    """One call at the agent's end. It notes when each frame arrives."""

    def __init__(self, make_agent: Callable[[], Stopwatch | Talker], lines: list["Line"]) -> None:
        self.agent = make_agent()
        self.arrivals_s: list[float] = []
        lines.append(self)

    def on_ws_frame(self, transport: picows.WSTransport, frame: picows.WSFrame) -> None:
        if frame.msg_type != TEXT:
            transport.send_close(picows.WSCloseCode.OK)
            transport.disconnect()
            return
        now_s, message = time.monotonic(), frame.get_payload_as_utf8_text()
        if message.startswith('{"event":"media"'):
            self.arrivals_s.append(now_s)
        for answer in self.agent.receive(message):
            if isinstance(answer, tuple):
                asyncio.get_running_loop().call_later(answer[0] / 1000, transport.send, TEXT, answer[1])
            else:
                transport.send(TEXT, answer)

    def lateness_ms(self) -> np.ndarray:
        """Against a perfect 20 ms clock, set by the frame that came earliest."""
        offsets_ms = np.array(self.arrivals_s) * 1000 - 20 * np.arange(len(self.arrivals_s))
        return offsets_ms - offsets_ms.min()


async def run(
    folder: Path, make_agent: Callable[[], Stopwatch | Talker], **matrix: object
) -> tuple[list[Line], float]:
    """Gives the agent's calls, and the CPU seconds of the call process."""
    lines: list[Line] = []
    cpu_s = 0.0
    async with await picows.ws_create_server(lambda _: Line(make_agent, lines), "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/ws"
        env = {"TALKOVER_CALLS_PER_WORKER": str(matrix["cap"])}
        with start(folder, "run", write_matrix(folder, url, **matrix), env=env) as process:
            calls = None
            while process.poll() is None:
                with suppress(psutil.Error):
                    family = [] if calls else psutil.Process(process.pid).children()
                    calls = next((child for child in family if "workers.realtime" in child.cmdline()), calls)
                    cpu_s = max(cpu_s, sum(calls.cpu_times()[:2]) if calls else 0)
                await asyncio.sleep(0.25)
    return lines, cpu_s


async def accuracy(folder: Path, ahead_ms: int, stop_ms: float) -> None:
    # loud=0: on a clean line the agent counts from the first sample that is not silence.
    agent = partial(Stopwatch, stop_ms=stop_ms, ahead_ms=ahead_ms, loud=0)
    axes = {"scenario": "interrupt", "persona": ["calm", "impatient"], "limits": {"lateness_ms": 50}}
    await run(folder, agent, cap=26, repeats=25, **axes)
    query = "SELECT value FROM check_results WHERE check_name = 'stop' AND value IS NOT NULL"
    errors_ms = np.abs(np.array(rows(folder, query)) - stop_ms)
    p50, p95 = np.percentile(errors_ms, [50, 95])
    print(
        f"stop_ms error, agent {ahead_ms} ms ahead: p50 {p50:.2f}, p95 {p95:.2f}, "
        f"max {errors_ms.max():.2f} ms ({len(errors_ms)} stops)"
    )


async def capacity(folder: Path, calls: int) -> None:
    axes = {"scenario": "silent-caller", "preset": "speakerphone", "limits": {"lateness_ms": 50}}
    lines, cpu_s = await run(folder, Talker, cap=calls, repeats=2 * calls, **axes)
    lateness_ms = np.concatenate([line.lateness_ms() for line in lines])
    p50, p99 = np.percentile(lateness_ms, [50, 99])
    ((peak,),) = rows(folder, "SELECT max(concurrent_calls) FROM call_results")
    outcomes = dict(rows(folder, "SELECT outcome, count(*) FROM call_attempts GROUP BY 1"))
    print(
        f"{peak} calls at once with echo and noise: frame lateness p50 {p50:.2f}, p99 {p99:.2f}, "
        f"max {lateness_ms.max():.1f} ms ({len(lateness_ms)} frames); "
        f"{cpu_s / (len(lateness_ms) * 0.02):.4f} CPU s per call-second in the call process; {outcomes}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--only", choices=["accuracy", "capacity"])
    arguments = parser.parse_args()
    gc.freeze()  # A full collection here would be counted as the caller's lateness.
    parts = {
        "accuracy": [
            partial(accuracy, ahead_ms=40, stop_ms=333),
            partial(accuracy, ahead_ms=5000, stop_ms=517),
        ],
        "capacity": [partial(capacity, calls=arguments.calls)],
    }
    for name in [arguments.only] if arguments.only else parts:
        for part in parts[name]:
            with tempfile.TemporaryDirectory() as folder:
                uvloop.run(part(Path(folder)))


if __name__ == "__main__":
    main()
