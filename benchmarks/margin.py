"""The Pipecat bot's echo edge, by `talkover margin` and a fine sweep: `uv run python -m benchmarks.margin`.

The sweep's range comes from a coarse sweep, and owes nothing to the search. Exits 1 if the two edges are more
than 1 dB apart, or the search placed more than 30 calls with its control calls.

In 23 calls the search put the edge at 31.75 dB, as did the sweep in steps of 0.5 dB.
"""

import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from tests.support.cli import rows, talkover, wait_for
from tests.support.sockets import free_port

BOT = Path(__file__).parents[1] / "examples" / "pipecat_bot.py"
TARGET_DB, MOST_CALLS, CONTROL_CALLS = 1, 30, 2


@contextmanager
def pipecat_bot(folder: Path) -> Iterator[str]:
    def listening() -> bool:
        assert bot.poll() is None, (folder / "bot.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    command = ["uv", "run", "--script", str(BOT), "--port", str(port)]
    with (folder / "bot.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as bot:
        try:
            wait_for(listening, timeout_s=400)
            yield f"ws://127.0.0.1:{port}/ws"
        finally:
            bot.terminate()


def write_matrix(folder: Path, url: str, losses_db: list[float], repeats: int = 1) -> str:
    routes = {"phone": {"protocol": "twilio", "url": url}}
    matrix = {
        "agent": {"name": "pipecat-bot", "max_concurrent_calls": 3, "routes": routes},
        "matrix": {"scenario": "silent-caller", "echo_delay_ms": 120, "echo_loss_db": losses_db},
        "repeats": repeats,
        "seed": 1,
        "limits": {"lateness_ms": 300},
    }
    (folder / "matrix.json").write_text(json.dumps(matrix))
    return "matrix.json"


def sweep(folder: Path, url: str, losses_db: list[float], repeats: int) -> float:
    """The threshold that the fewest calls contradict; of several, their mean."""
    talkover(folder, "run", write_matrix(folder, url, losses_db, repeats))
    last = "(SELECT run_id FROM run_results ORDER BY created_at DESC LIMIT 1)"
    ended = "CASE failure_kind WHEN 'never-spoke' THEN failure_kind ELSE outcome END"  # It then had no echo.
    calls = rows(folder, f"SELECT echo_loss_db, {ended} FROM call_results WHERE run_id = {last} ORDER BY 1")
    for each_db in losses_db:
        print(
            f"  {each_db:g} dB: {' '.join(str(outcome) for db, outcome in calls if db == each_db)}",
            flush=True,
        )
    wrong = {
        (low + high) / 2: sum(outcome == ("pass" if db <= low else "fail") for db, outcome in calls)
        for low, high in pairwise(losses_db)
    }
    if not {"pass", "fail"} <= {outcome for _, outcome in calls}:
        sys.exit("The sweep did not cross an edge.")
    return fmean(db for db, count in wrong.items() if count == min(wrong.values()))


def main() -> int:
    with tempfile.TemporaryDirectory() as name, pipecat_bot(folder := Path(name)) as url:
        file, probes = write_matrix(folder, url, [0]), MOST_CALLS - CONTROL_CALLS
        print(talkover(folder, "margin", file, "--calls", probes, "--json", "margin.json")[1], flush=True)
        (found,) = json.loads((folder / "margin.json").read_text())["margins"]
        print("Probes:", ", ".join(f"{probe['value']:g} {probe['outcome']}" for probe in found["probes"]))
        ((placed,),) = rows(folder, "SELECT count(*) FROM call_attempts")
        if (edge_db := found["result"]["edge"]) is None:
            return 1
        rough_db = sweep(folder, url, [20, 24, 28, 32, 36, 40], 1)
        swept_db = sweep(folder, url, [rough_db + step / 2 for step in range(-6, 7)], 2)
    print(f"Search: {edge_db:.2f} dB in {placed} calls. Fine sweep: {swept_db:.2f} dB.")
    return int(abs(edge_db - swept_db) > TARGET_DB or placed > MOST_CALLS)


if __name__ == "__main__":
    sys.exit(main())
