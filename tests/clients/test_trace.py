"""What a trace promises the agent that it is in. tests/examples has it on real frameworks."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from talkover_client import Trace, trace_livekit, trace_pipecat
from talkover_client._turns import Turns

from tests.support.cli import wait_for
from tests.support.manual import ROOT
from tests.support.sockets import dead_port


@pytest.fixture
def intake(monkeypatch):
    """Answers with each of `statuses`, and then with 200, but only while `is_open`."""
    monkeypatch.delenv("TALKOVER_TRACE_HOSTS", raising=False)
    seen = SimpleNamespace(bodies=[], taken=[], statuses=[], is_open=threading.Event())
    seen.is_open.set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.bodies.append(body := self.rfile.read(int(self.headers["Content-Length"])))
            seen.is_open.wait()
            self.send_response(status := seen.statuses.pop(0) if seen.statuses else 200)
            if status == 200:
                seen.taken += [each for each in json.loads(body) if each["type"] != "clock"]
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        seen.call = {"trace_url": f"http://127.0.0.1:{server.server_port}/v1/traces/s3cret"}
        yield seen
        seen.is_open.set()
        server.shutdown()


@pytest.mark.parametrize("line", [trace_pipecat, trace_livekit])
@pytest.mark.parametrize("parameters", [None, "", "not JSON", "[1]", {}, {"from": "555"}, {"trace_url": ""}])
def test_a_call_that_is_not_talkovers_is_left_alone(line, parameters, caplog):
    threads = threading.active_count()

    trace = line(object(), parameters)
    trace.send("no_match")

    assert not trace.is_on
    assert threading.active_count() <= threads
    assert caplog.text == ""


@pytest.mark.parametrize("line", [trace_pipecat, trace_livekit])
def test_a_framework_that_does_not_fit_is_logged_and_never_raised(line, intake, caplog):
    assert not line(object(), intake.call).is_on
    assert "This call's trace is off" in caplog.text


@pytest.mark.parametrize(
    ("hosts", "url", "is_on"),
    [
        (None, "http://127.0.0.1:8000/v1/traces/a-B_9", True),
        (None, "http://[::1]:8000/v1/traces/t", True),
        (None, "http://localhost/behind/a/proxy/v1/traces/t", True),
        (None, "https://talkover.test/v1/traces/t", False),
        (None, "http://127.0.0.1.talkover.test/v1/traces/t", False),
        (None, "http://127.0.0.1@talkover.test/v1/traces/t", False),
        (None, "http://127.0.0.1/admin", False),
        (None, "http://127.0.0.1/admin?/v1/traces/t", False),
        (None, "http://127.0.0.1/v1/traces/..", False),
        (None, "ftp://127.0.0.1/v1/traces/t", False),
        (None, 7, False),
        ("other.test, Talkover.test", "https://talkover.test/v1/traces/t", True),
        ("talkover.test", "https://not-talkover.test/v1/traces/t", False),
        ("talkover.test", "http://127.0.0.1/v1/traces/t", False),
        ("", "http://127.0.0.1/v1/traces/t", False),
    ],
)
def test_only_a_trace_url_on_an_allowed_host_turns_it_on(hosts, url, is_on, monkeypatch, caplog):
    monkeypatch.delenv("TALKOVER_TRACE_HOSTS", raising=False)
    if hosts is not None:
        monkeypatch.setenv("TALKOVER_TRACE_HOSTS", hosts)

    assert Trace(json.dumps({"trace_url": url})).is_on == is_on  # With no event, nothing is dialled.
    assert bool(caplog.text) != is_on


def test_events_queue_behind_a_stalled_server_and_come_in_order_within_its_limits(intake):
    intake.is_open.clear()
    trace, texts = Trace(intake.call), [f"{n} {'word ' * (n // 50)}" for n in range(3000)]

    for text in texts:
        trace.send("transcript", text=text)
    intake.is_open.set()
    wait_for(lambda: len({each["text"] for each in intake.taken}) == len(texts))

    assert [*dict.fromkeys(each["text"] for each in intake.taken)] == texts
    for body in intake.bodies:
        *events, clock = json.loads(body)
        assert len(body) <= 256 * 1024
        assert len(events) < 2000
        assert clock["type"] == "clock"
        assert clock["unix_ms"] >= events[-1]["unix_ms"]


def test_a_batch_is_posted_again_after_an_outage_and_never_through_a_proxy(intake, monkeypatch):
    intake.statuses += [503, 503]
    with dead_port() as port:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{port}")
        Trace(intake.call).send("no_match")

        assert wait_for(lambda: intake.taken)[0]["type"] == "no_match"


@pytest.mark.parametrize("status", [307, 404, 413])
def test_a_lost_batch_ends_the_trace_so_that_it_has_no_hole(intake, status, caplog):
    caplog.set_level("INFO")
    intake.statuses.append(status)
    trace = Trace(intake.call)

    trace.send("speech_started")
    wait_for(lambda: f"HTTP {status}" in caplog.text)
    trace.send("speech_ended")

    assert not trace.is_on
    assert len(intake.bodies) == 1
    assert "s3cret" not in caplog.text


def test_events_outlive_an_agent_that_exits_at_once(intake):
    code = f"from talkover_client import Trace; Trace({intake.call}).send('no_match')"

    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "clients" / "python", check=True)

    assert [each["type"] for each in intake.taken] == ["no_match"]


def test_a_stop_is_a_barge_in_only_if_the_caller_came_in_on_that_prompt(intake):
    turns = Turns(trace := Trace(intake.call))
    turns.caller_speaks(True, 1)
    turns.caller_speaks(False, 2)
    turns.state("speaking", 3)
    turns.stops(4)
    turns.caller_speaks(True, 5)
    turns.stops(6)
    trace.send("no_match")

    wait_for(lambda: any(each["type"] == "no_match" for each in intake.taken))
    assert [each["unix_ms"] for each in intake.taken if each["type"] == "barge_in"] == [6]
