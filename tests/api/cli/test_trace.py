"""An agent on a real socket, whose clock is 30 s off, posts its trace with the manual's example."""

import asyncio
import json
import re
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from tests.support.cli import talkover, write_matrix
from tests.support.server import serve
from tests.support.sockets import Served, serving
from tests.support.stopwatch import Stopwatch, utterance
from tests.support.stored import rows

MANUAL = (Path(__file__).parents[3] / "docs" / "trace.md").read_text()
EXAMPLE = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
TRACED = {"parameters": {"trace_url": "{trace_url}"}}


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


@pytest.mark.parametrize("on_server", [False, True], ids=["local", "service"])
def test_a_posted_trace_is_stored_on_the_streams_clock_and_its_late_event_is_scored(
    tmp_path, db_url, db, on_server
):
    agent, env = Tracing(), {"TALKOVER_DATABASE_URL": db_url, "TALKOVER_TOKEN": "a-token-of-some-length"}
    with serving(agent) as url:
        file = write_matrix(tmp_path, url, route=TRACED)
        if on_server:
            with serve(tmp_path, env) as server:
                _, output = talkover(tmp_path, "run", file, "--server", server.url, env=env)
                ((call_id,),) = rows(db, "SELECT call_id FROM call_results")
                headers = {"Authorization": f"Bearer {env['TALKOVER_TOKEN']}"}
                log = httpx.get(f"{server.url}/v1/calls/{call_id}/events.json", headers=headers).json()
            assert [event["type"] for event in log["trace"]] == ["state", "transcript", "config"]
            output += server.log.read_text()
        else:
            _, output = talkover(tmp_path, "run", file, env=env)

    assert rows(db, "SELECT DISTINCT applied_endpointing_ms FROM all_calls") == [(700,)], output
    times_ms = [at_ms for (at_ms,) in rows(db, "SELECT at_ms FROM call_traces WHERE text = 'one second in'")]
    assert times_ms == pytest.approx([1000] * len(rows(db, "SELECT 1 FROM all_calls")), abs=500)
    assert len(set(agent.urls)) == len(agent.urls) > 1
    kept = output.encode() + b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert [url for url in agent.urls if url[-32:].encode() in kept] == []


@pytest.mark.parametrize(
    ("route", "fields", "told"),
    [
        (TRACED, None, r"ok +trace +events came: 1 state, 1 transcript, 1 config"),
        (TRACED, {"words": "a"}, r"FIX trace .*\[0\]\.text: a transcript event needs this field"),
        ({"parameters": {"other": "{trace_url}"}}, None, r"FIX trace +no event"),
    ],
    ids=["good", "bad", "none"],
)
def test_check_tells_whether_trace_events_came(tmp_path, route, fields, told):
    with serving(Tracing(fields)) as url:
        _, output = talkover(tmp_path, "check", write_matrix(tmp_path, url, route=route))

    assert re.search(told, output), output
