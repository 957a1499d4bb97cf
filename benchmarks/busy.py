"""Runs beside two busy loops, as on a shared CI runner: `uv run python -m benchmarks.busy [PART ...]`."""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import picows
import uvloop

from benchmarks.pipeline import StopwatchConnection
from tests.support.cli import rows, start, write_matrix
from tests.support.sockets import free_port
from tests.support.stopwatch import Stopwatch

_ATTEMPTS = """SELECT count(*), max(a.concurrent_calls), round(avg(a.cpu_pressure), 2)
    FROM call_attempts a JOIN call_results USING (call_id)"""
_VOIDED = (
    "SELECT count(*), min(reason) FROM call_attempts WHERE outcome = 'error' GROUP BY substr(reason, 1, 14)"
)
_OUTCOMES = "SELECT coalesce(failure_kind, outcome), count(*) FROM call_results GROUP BY 1"
# The tests' matrices are more patient than these, which are the defaults.
_LIMITS = {"lateness_ms": 50, "stop_ms": 800, "max_call_s": 180}


@contextmanager
def _running(*command: str) -> Iterator[None]:
    with subprocess.Popen([sys.executable, *command]) as process:
        try:
            yield
        finally:
            process.kill()


def _report(folder: Path, file: str, env: dict[str, str] | None = None) -> str:
    began_s = time.monotonic()
    with start(folder, "run", file, env=env, stdout=sys.stderr, stderr=sys.stderr):
        pass
    for count, reason in rows(folder, _VOIDED):
        print(f"{count} attempts ended in errors such as: {reason}", file=sys.stderr)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in rows(folder, _OUTCOMES))
    ((attempts, most, pressure),) = rows(folder, _ATTEMPTS)
    took_s = time.monotonic() - began_s
    return (
        f"{outcomes}, in {attempts} attempts and {took_s:.0f} s; at most {most} at once; pressure {pressure}"
    )


def many(folder: Path) -> str:
    """120 calls with a cap of 200, half of them through Opus, to an agent that costs little."""
    port = free_port()
    url, axes = f"ws://127.0.0.1:{port}/ws", {"preset": "clean", "codec": ["g711-ulaw", "opus"]}
    file = write_matrix(folder, url, cap=200, repeats=60, limits=_LIMITS, scenario="interrupt", **axes)
    with _running("-m", "benchmarks.busy", "--serve", str(port)):
        return _report(folder, file)


def cold(folder: Path) -> str:
    """Eight calls to the reference agent, with nothing cached: no voice, no model and no stem."""
    port = free_port()
    axes = {"scenario": ["interrupt", "silent-caller"], "codec": ["g722", "opus"]}
    file = write_matrix(folder, f"ws://127.0.0.1:{port}/ws", cap=8, repeats=2, limits=_LIMITS, **axes)
    with start(folder, "agent", "--port", port) as agent:
        try:
            assert agent.stdout
            agent.stdout.readline()
            return _report(folder, file, {"TALKOVER_CACHE_DIR": str(folder / "empty")})
        finally:
            agent.kill()


async def _serve(port: int) -> None:
    async with await picows.ws_create_server(
        lambda _: StopwatchConnection(Stopwatch(ahead_ms=4000)), "127.0.0.1", port
    ):
        await asyncio.Future()


PARTS: dict[str, Callable[[Path], str]] = {"many": many, "cold": cold}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--loops", type=int, default=2)
    parser.add_argument("--serve", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        uvloop.run(_serve(options.serve))
    with ExitStack() as stack:
        for _ in range(options.loops):
            stack.enter_context(_running("-c", "while True: pass"))
        for name in options.parts or PARTS:
            with tempfile.TemporaryDirectory() as folder:
                print(f"{name}: {PARTS[name](Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
