import asyncio
import base64
import json
from http import HTTPStatus
from time import monotonic

import numpy as np
import pytest

from orchestrator.spec import Route
from scenarios.record.recording import HungUp, Violation
from scenarios.script.model import Limits, Rules
from tests.support.cli import wait_for
from tests.support.scripts import script_of
from tests.support.sockets import Served, dead_port, serving
from tests.support.stopwatch import Stopwatch
from tests.support.virtual import plain_stems
from workers.realtime.messages import Connected, Dial, Drop, Dropped, Failed
from workers.realtime.process import CallProcess


@pytest.fixture(scope="module")
def process():
    with CallProcess() as process:
        yield process


def dial(process, url, *, max_call_s=2, lease_s=600):
    script = script_of("silent-caller")
    route = Route(name="r", protocol="twilio", wire_codec="g711-ulaw", rate_hz=8000, url=url)
    rules = Rules(Limits(max_call_s=max_call_s, lateness_ms=1000, connect_s=4))
    process.send(Dial("a", route, script, rules, plain_stems(script), monotonic() + lease_s))


def outcome(process):
    while isinstance(report := process.receive(60), Connected):
        pass
    return report


async def stream_sid(websocket):
    await websocket.recv()
    return json.loads(await websocket.recv())["streamSid"]


def test_a_message_in_fragments_is_played_whole(process):
    async def agent(websocket):
        media = {"payload": base64.b64encode(b"\x90" * 800).decode()}
        message = json.dumps({"event": "media", "streamSid": await stream_sid(websocket), "media": media})
        await websocket.send([message[:50], message[50:70], message[70:]])
        async for _ in websocket:
            pass

    with serving(agent) as url:
        dial(process, url)
        assert np.count_nonzero(outcome(process).recording.agent) == 800


@pytest.mark.parametrize(
    ("message", "named"),
    [(b"\0", "binary frame"), ("x" * 5_000_000, "over 2 MiB"), ("x" * 50_000_000, "over 2 MiB")],
    ids=["binary", "large", "huge"],
)
def test_a_frame_that_twilio_would_not_take_is_a_violation(process, message, named):
    async def agent(websocket):
        await stream_sid(websocket)
        await websocket.send(message)
        async for _ in websocket:
            pass

    with serving(agent) as url:
        dial(process, url)
        events = outcome(process).recording.events

    (detail,) = (event.detail for event in events if isinstance(event, Violation))
    assert named in detail


def test_an_agent_that_vanishes_ends_its_call_with_that_reason(process):
    async def agent(websocket):
        media = {"payload": "kJCQ"}
        await websocket.send(
            json.dumps({"event": "media", "streamSid": await stream_sid(websocket), "media": media})
        )
        await asyncio.sleep(0.3)
        websocket.transport.abort()

    with serving(agent) as url:
        dial(process, url, max_call_s=60)
        ending = outcome(process).recording.events[-1]

    assert ending == HungUp(ending.at_ms, "agent", "the connection was lost")


def test_closing_at_once_is_a_refusal_that_quotes_the_agents_reason(process):
    async def agent(websocket):
        await stream_sid(websocket)
        await websocket.close(1008, "bad parameter")

    with serving(agent) as url:
        dial(process, url)
        report = outcome(process)

    assert isinstance(report, Failed)
    assert "close code 1008: 'bad parameter'" in report.reason


@pytest.mark.parametrize(("status", "named"), [(401, "credentials"), (404, "HTTP 404"), (302, "HTTP 302")])
def test_an_http_answer_is_named_and_a_redirect_is_not_followed(process, status, named):
    def answer(connection, _request):
        response = connection.respond(HTTPStatus(status), "")
        response.headers["Location"] = url + "/elsewhere"
        asked.append(status)
        return response

    asked = []
    with serving(None, process_request=answer) as url:
        dial(process, url)
        report = outcome(process)

    assert (report.unreachable, len(asked)) == (True, 1)
    assert named in report.reason


@pytest.mark.parametrize(("listening", "named"), [(False, "connection refused"), (True, "no answer within")])
def test_a_dead_port_is_unreachable(process, listening, named):
    with dead_port(listening=listening) as port:
        dial(process, f"ws://127.0.0.1:{port}/ws")
        report = outcome(process)

    assert report.unreachable
    assert named in report.reason


@pytest.mark.parametrize("how", ["dropped", "not renewed", "orphaned"])
def test_a_call_does_not_outlive_its_workers_hold_on_it(how):
    agent = Served(Stopwatch)
    with serving(agent) as url, CallProcess() as process:
        assert process.is_ready(60)
        dial(process, url, max_call_s=600, lease_s=2 if how == "not renewed" else 600)
        assert isinstance(process.receive(60), Connected)
        if how == "orphaned":
            process.close()
        else:
            process.send(Drop(frozenset({"a"} if how == "dropped" else ())))
            assert outcome(process) == Dropped("a")
        wait_for(lambda: agent.requests and not agent.live)
