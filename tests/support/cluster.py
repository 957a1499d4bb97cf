"""Real `talkover worker` processes on their own PostgreSQL and Redis, and an agent for them to call."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import psutil
import pytest

from orchestrator.plan.planner import plan_matrix
from orchestrator.store.calls.runs import create_run, progress
from orchestrator.store.db.database import open_database
from tests.support.broker import running_redis
from tests.support.cli import matrix, start, wait_for
from tests.support.postgres import find_binaries, running_postgres
from tests.support.sockets import Served, serving
from tests.support.stopwatch import Stopwatch, utterance
from tests.support.stored import rows

QUEUES = ("render", "call", "score")


def talkative_agent() -> Served:
    """It talks until it is interrupted, so a call lasts as long as its `max_call_s`."""
    return Served(partial(Stopwatch, utterance((60_000,)), ahead_ms=1000))


def short_plan(url, calls, *, cap, call_s=2, name="bot"):
    """With no control calls, so that all may be dialled at once."""
    route = {"parameters": {"call": "{call_id}"}}
    limits = {"max_call_s": call_s}
    plan = plan_matrix(matrix(url, cap=cap, repeats=calls, limits=limits, route=route, name=name))
    return replace(plan, calls=lambda: islice(plan.calls(), plan.control_count, None), control_count=0)


def calls_heard(agent: Served) -> list[str]:
    return [json.loads(message)["start"]["customParameters"]["call"] for message in agent.first_messages]


def finish(db, *run_ids):
    """Waits for the runs, and shows that each of their calls has exactly one result, and not an error."""
    for run_id in run_ids:
        wait_for(lambda: progress(db, run_id).unfinished == 0)  # noqa: B023
        of_run = f"run_id = '{run_id}'"
        calls = dict(rows(db, f"SELECT id, outcome FROM calls WHERE {of_run}"))
        results = rows(
            db,
            "SELECT call_id, s.outcome FROM scorings s JOIN attempts a ON a.id = s.attempt_id "
            f"WHERE {of_run} AND s.outcome <> 'error'",
        )
        assert sorted(results) == sorted(calls.items())
        assert progress(db, run_id).done == progress(db, run_id).total


def is_gone(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class Worker:
    def __init__(self, folder: Path, queues, env) -> None:
        self.folder, self.queues = folder, queues
        options = [] if queues == QUEUES else [f"--queue={queue}" for queue in queues]
        with (folder / "log").open("w") as log:
            self.process = start(folder, "worker", *options, env=env, stdout=log)

    def log(self) -> list[dict]:
        return [json.loads(line) for line in (self.folder / "log").read_text().split("\n")[:-1]]

    def pids(self) -> dict[str, int]:
        """Of the latest process to be ready for each queue."""
        return {line["queue"]: line["process"] for line in self.log() if line["event"] == "ready"}

    def family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]


class Cluster:
    def __init__(self, stack: ExitStack, env: dict[str, str]) -> None:
        if not (binaries := find_binaries()):
            pytest.skip("PostgreSQL's initdb and pg_ctl are neither on PATH nor under /usr/lib/postgresql")
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.postgres = stack.enter_context(running_postgres(binaries))
        self.redis = stack.enter_context(running_redis())
        self.db = open_database(self.postgres.url("postgres"))
        stack.callback(self.db.close)
        self.agent = talkative_agent()
        self.url = stack.enter_context(serving(self.agent))
        self.env = {
            "TALKOVER_DATABASE_URL": self.postgres.url("postgres"),
            "TALKOVER_BROKER_URL": self.redis.url,
            "TALKOVER_HOME": str(self.folder / "home"),
            **env,
        }
        self.workers: list[Worker] = []

    def staff(self, count: int) -> list[Worker]:
        """The first worker does everything. The others only dial, and have no voice to synthesise with."""
        self.workers = [worker for worker in self.workers if worker.process.poll() is None]
        while len(self.workers) < count:
            self.workers.append(self._start(("call",) if self.workers else QUEUES))
        wait_for(lambda: all(worker.pids().keys() == set(worker.queues) for worker in self.workers))
        return self.workers

    def submit(self, calls: int, **options) -> str:
        return create_run(self.db, short_plan(options.pop("url", self.url), calls, **options))

    def talking(self, worker: Worker) -> list[str]:
        """The calls that this worker has connected and not ended."""
        mine = f"worker LIKE '%-{worker.pids()['call']}'"
        query = f"SELECT call_id FROM attempts WHERE status = 'live' AND connected AND {mine}"
        return [call_id for (call_id,) in rows(self.db, query)]

    def _start(self, queues) -> Worker:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for name in ("api", "workers", "orchestrator"):
            (folder / name).mkdir()
            (folder / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
        bare = {"TALKOVER_CACHE_DIR": "cache", "HF_HUB_CACHE": "voices", "HF_HUB_OFFLINE": "1"}
        worker = Worker(folder, queues, self.env | ({} if "render" in queues else bare))
        self._stack.callback(worker.process.wait)
        self._stack.callback(worker.process.kill)
        return worker


@contextmanager
def running_cluster(env: dict[str, str]) -> Iterator[Cluster]:
    with ExitStack() as stack:
        yield Cluster(stack, env)
