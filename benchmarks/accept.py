"""How quickly the service accepts a large matrix: `uv run python -m benchmarks.accept [--calls 100000]`.

Each matrix goes to a fresh `talkover serve`, on SQLite and on a throwaway PostgreSQL (which runs without
fsync). Its route is a loopback port that this process holds and never listens on. Run it on a quiet machine.
"""

import argparse
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import httpx
import psutil

from tests.support.postgres import find_binaries, running_postgres
from tests.support.server import serve

CELLS = 40


def matrices(port: int, calls: int) -> dict[str, tuple[dict[str, Any], int]]:
    """Each with the status that it should get."""

    def matrix(repeats: int, **axes: object) -> dict[str, Any]:
        parameters = {"silence_ms": "{endpointing_ms}"}
        route = {"protocol": "twilio", "url": f"ws://127.0.0.1:{port}/ws", "parameters": parameters}
        usual = {
            "scenario": ["interrupt", "hesitation"],
            "persona": ["calm", "impatient"],
            "preset": ["clean", "car"],
            "endpointing_ms": [100, 200, 300, 400, 500],
        }
        agent = {"name": "bot", "metadata": {"model": "m"}, "routes": {"phone": route}}
        return {"agent": agent, "matrix": usual | axes, "repeats": repeats}

    ranges = {"snr_db": {"min": 0, "max": 40}, "echo_loss_db": {"min": 10, "max": 40}}
    ranged = [{"name": f"drawn-{base}", "extends": base, **ranges} for base in ("office", "car")]
    huge = {"endpointing_ms": list(range(1000)), "snr_db": [step / 20 for step in range(1000)]}
    return {
        "plain": (matrix(calls // CELLS), 201),
        "ranged": (matrix(calls // CELLS, preset=ranged), 201),
        "over the limit": (matrix(1000, **huge), 422),
    }


def measure(matrix: dict[str, Any], status: int, env: dict[str, str]) -> str:
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(folder, env) as server,
        httpx.Client(base_url=server.url, timeout=300, trust_env=False) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        client.get("/healthz")
        # The service's workers are still starting, and would be measured too.
        for _ in range(20):
            if psutil.cpu_percent(1) < 25:
                break
        api, peak_bytes = psutil.Process(server.process.pid), 0
        cpu_before_s, started_s = sum(api.cpu_times()[:2]), time.perf_counter()
        posting = pool.submit(client.post, "/v1/runs", json=matrix)
        while wait([posting], timeout=0.02).not_done or not peak_bytes:
            peak_bytes = max(peak_bytes, api.memory_info().rss)
        wall_s, cpu_s = time.perf_counter() - started_s, sum(api.cpu_times()[:2]) - cpu_before_s
        response = posting.result()
        if response.status_code != status:
            raise SystemExit(f"expected {status}, got {response.status_code}: {response.text}")
        outcome = "refused"
        if response.is_success:
            run = response.json()
            client.post(f"/v1/runs/{run['id']}/cancel").raise_for_status()
            outcome = f"{run['progress']['total']:,} calls accepted"
    return (
        f"{outcome} in {wall_s:.2f} s; the API used {cpu_s:.2f} CPU s and at most {peak_bytes / 1e6:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, help=f"a multiple of {CELLS}")
    calls = parser.parse_args().calls
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        cases = matrices(dead.getsockname()[1], calls)
        for name, case in cases.items():
            print(f"SQLite, {name}: {measure(*case, {})}", flush=True)
        binaries = find_binaries()
        if binaries is None:
            raise SystemExit("PostgreSQL is not measured: its initdb and pg_ctl were not found")
        with running_postgres(binaries) as postgres:
            for name, case in cases.items():
                with postgres.database() as database:
                    env = {"TALKOVER_DATABASE_URL": postgres.url(database)}
                    print(f"PostgreSQL, {name}: {measure(*case, env)}", flush=True)


if __name__ == "__main__":
    main()
