"""An agent on a real socket, whose clock is 30 s off, posts its trace with the manual's example."""

import asyncio
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from orchestrator.store.db.database import open_database
from tests.support.cli import talkover, write_matrix
from tests.support.cluster import running_cluster
from tests.support.server import serve
from tests.support.sockets import Served, free_port, serving
from tests.support.stopwatch import Stopwatch, utterance
from tests.support.stored import rows

MANUAL = (Path(__file__).parents[3] / "docs" / "reference" / "trace.md").read_text()
EXAMPLE = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
TRACED = {"parameters": {"trace_url": "{trace_url}"}}
TOKEN = "a-token-of-some-length"


class Tracing(Served):
    def __init__(self, fields=None):
        super().__init__(lambda: Agent(self))
        self.fields, self.example = fields or {"text": "one second in"}, {}
        self.starts = {}
        exec(EXAMPLE, self.example)
        self.example["time"] = SimpleNamespace(time=lambda: time.time() - 30)

    async def __call__(self, websocket):
        await super().__call__(websocket)
        await asyncio.sleep(0.3)
        self.example["trace"](self.starts[asyncio.current_task()], "config", endpointing_ms=700)

    @property
    def urls(self):
        return [json.loads(each)["start"]["customParameters"]["trace_url"] for each in self.first_messages]


class Agent(Stopwatch):
    def __init__(self, served):
        super().__init__(utterance((3500,)), (utterance((600,)),), ahead_ms=4000)
        self.served = served

    def receive(self, message):
        body = json.loads(message)
        if body["event"] == "start":
            self.start = self.served.starts[asyncio.current_task()] = body
            self.served.example["trace"](body, "state", state="speaking")
            quoted = {"name": str(body["start"]["customParameters"])}
            return [*super().receive(message), self._message("mark", mark=quoted)]
        if body["event"] == "media" and body["media"]["timestamp"] == "980":
            self.served.example["trace"](self.start, "transcript", **self.served.fields)
        return super().receive(message)


@pytest.mark.parametrize("placed_by", ["command", "server", "celery"])
def test_a_posted_trace_is_stored_on_the_streams_clock_and_its_late_event_is_scored(tmp_path, placed_by):
    agent, port = Tracing(), free_port()
    env = {"TALKOVER_DATABASE_URL": f"sqlite:///{tmp_path}/talkover.db", "TALKOVER_TOKEN": TOKEN}
    with ExitStack() as stack:
        url = stack.enter_context(serving(agent))
        file = write_matrix(tmp_path, url, route=TRACED, limits={"max_call_s": 2}, endpointing_ms=300)
        if placed_by == "celery":
            cluster = stack.enter_context(
                running_cluster({"TALKOVER_PUBLIC_URL": f"http://127.0.0.1:{port}"})
            )
            cluster.staff(1)
            env |= cluster.env
        db = stack.enter_context(closing(open_database(env["TALKOVER_DATABASE_URL"])))
        if placed_by == "command":
            _, output = talkover(tmp_path, "run", file, env=env)
        else:
            server = stack.enter_context(serve(tmp_path, env, args=("--port", port)))
            _, output = talkover(tmp_path, "run", file, "--server", server.url, env=env)
            ((run_id, call_id),) = rows(db, "SELECT run_id, call_id FROM call_results")
            run, log = (
                httpx.get(f"{server.url}/v1/{path}", headers={"Authorization": f"Bearer {TOKEN}"}).json()
                for path in (f"runs/{run_id}", f"calls/{call_id}/events.json")
            )
            assert [event["type"] for event in log["trace"]] == ["state", "transcript", "config"]
            flags = [(flag["setting"], flag["source"]) for flag in run["configuration_flags"]]
            assert flags == [("endpointing_ms", "reported")]
            output += server.log.read_text()
        applied = rows(db, "SELECT applied_endpointing_ms FROM all_calls")
        times = rows(db, "SELECT at_ms FROM call_traces WHERE text = 'one second in'")

    assert applied == [(700,)] * 3, output
    assert "Asked for endpointing_ms 300, the agent reported 700" in output
    assert [at_ms for (at_ms,) in times] == pytest.approx([1000] * 3, abs=500)
    assert len(set(agent.urls)) == len(agent.urls) > 1
    kept = output.encode() + b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert [url for url in agent.urls if url[-32:].encode() in kept] == []


def test_check_tells_whether_trace_events_came(tmp_path):
    def check(name, route, fields=None):
        (folder := tmp_path / name).mkdir()
        with serving(Tracing(fields)) as url:
            return talkover(
                folder, "check", write_matrix(folder, url, route=route, limits={"max_call_s": 3})
            )[1]

    with ThreadPoolExecutor() as pool:
        good = pool.submit(check, "good", TRACED)
        bad = pool.submit(check, "bad", TRACED, {"words": "a"})
        none = pool.submit(check, "none", {"parameters": {"other": "{trace_url}"}})

    assert re.search(r"ok +trace +events came: 1 state, 1 transcript, 1 config", good.result())
    assert re.search(r"FIX trace .*\[0\]\.text: a transcript event needs this field", bad.result())
    assert re.search(r"FIX trace +no event", none.result())
