import io
import json
import socket
from functools import partial

import httpx
import pytest
import soundfile

from tests.support.cli import matrix, rows, talkover, wait_for
from tests.support.server import serve
from tests.support.sockets import Served, dead_port, serving
from tests.support.stopwatch import Stopwatch, utterance

QUICK = partial(Stopwatch, utterance((4000,)), ahead_ms=4000)


def ended(url, run_id):
    """The run, as its event stream last told of it."""
    events = httpx.get(f"{url}/v1/runs/{run_id}/events", timeout=60).text
    assert "event: end" in events
    return json.loads(events.rpartition("data: ")[2])


def answer_to_unfinished_body(url, rest):
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30) as client:
        client.sendall(b"POST /v1/runs HTTP/1.1\r\nHost: localhost\r\n" + rest)
        return client.recv(12)


def test_with_no_settings_it_refuses_endless_bodies_runs_a_matrix_and_drains_on_sigterm(tmp_path):
    agent = Served(QUICK)
    with serving(agent) as agent_url, serve(tmp_path) as server, httpx.Client(base_url=server.url) as api:
        chunk = b"%x\r\n%s\r\n" % (300_000, b" " * 300_000)
        for rest in (b"Content-Length: 9999999999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n" + chunk):
            assert answer_to_unfinished_body(server.url, rest) == b"HTTP/1.1 413"

        run = ended(server.url, api.post("/v1/runs", json=matrix(agent_url, repeats=2)).json()["id"])
        calls = api.get("/v1/runs/latest/calls").json()["items"]
        audio = api.get(f"/v1/calls/{calls[0]['call_id']}/audio.flac").content

        assert (run["status"], run["gate"]["status"]) == ("finished", "passed")
        assert [call["outcome"] for call in calls] == ["pass", "pass"]
        assert soundfile.info(io.BytesIO(audio)).channels == 2

        api.post("/v1/runs", json=matrix(agent_url, repeats=500))
        with api.stream("GET", "/v1/runs/latest/events") as stream:
            wait_for(lambda: agent.live)
            server.process.terminate()
            assert b"event: end" not in stream.read()
        assert server.process.wait(60) == 0
        assert server.stdout.read() == ""

    assert {status for (status,) in rows(tmp_path, "SELECT status FROM call_attempts")} <= {
        "recorded",
        "scored",
    }
    logged = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert ("/v1/runs", 201) in [(line.get("route"), line.get("status")) for line in logged]


def test_after_kill_9_and_a_restart_each_call_has_exactly_one_result(tmp_path):
    agent, env = Served(QUICK), {"TALKOVER_LEASE_S": "4"}
    with serving(agent) as agent_url:
        with serve(tmp_path, env) as server:
            run_id = httpx.post(f"{server.url}/v1/runs", json=matrix(agent_url, repeats=6)).json()["id"]
            wait_for(lambda: len(agent.requests) > 4 and agent.live)
            server.process.kill()
        with serve(tmp_path, env) as server:
            run = ended(server.url, run_id)

    assert (run["status"], run["progress"]["outcomes"]["pass"]) == ("finished", 6)
    assert rows(tmp_path, "SELECT count(*) FROM call_attempts WHERE status = 'lost'") > [(0,)]
    results = (
        "SELECT count(*) FROM call_attempts WHERE status = 'scored' AND outcome <> 'error' GROUP BY call_id"
    )
    assert rows(tmp_path, results) == [(1,)] * 8  # Two are control calls.
    assert agent.peak <= 4


@pytest.mark.parametrize(
    ("host", "env", "words"),
    [
        ("0.0.0.0", {}, "talkover token create"),
        ("127.0.0.1", {"TALKOVER_TOKEN": "too-short"}, "at least 16"),
        ("127.0.0.1", {}, "already in use"),
    ],
)
def test_it_refuses_to_start_with_the_fix(tmp_path, host, env, words):
    # The port is taken, so that it cannot listen even if a guard is broken.
    with dead_port(listening=True) as port:
        code, output = talkover(tmp_path, "serve", "--host", host, "--port", port, env=env)

    assert (code, words in output) == (2, True), output
