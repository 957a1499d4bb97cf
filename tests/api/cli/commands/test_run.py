import json
import signal
import time
from functools import partial

import psutil
import pytest
import soundfile
from junitparser import JUnitXml

from tests.support.cli import TALKOVER, rows, start, talkover, wait_for, write_matrix
from tests.support.sockets import Served, dead_port, serving
from tests.support.stopwatch import Stopwatch, utterance


def test_a_matrix_is_dialled_up_to_the_cap_and_stored_with_its_tracks(tmp_path):
    for name in ("api", "workers"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    agent = Served(partial(Stopwatch, ahead_ms=4000))
    with serving(agent) as url:
        route = {"parameters": {"wait": "{endpointing_s}"}}
        file = write_matrix(tmp_path, url, cap=3, route=route, repeats=4, endpointing_ms=700)
        reports = "--json", "out/r.json", "--junit", "r.xml"
        code, output = talkover(tmp_path, "run", file, *reports, program=TALKOVER)

    assert code == 0, output
    assert agent.peak == 3
    assert {json.loads(m)["start"]["customParameters"]["wait"] for m in agent.first_messages} == {"0.7"}
    stored = rows(tmp_path, "SELECT endpointing_ms, outcome, route, wire_codec FROM call_results ORDER BY 1")
    assert stored == [(700, "pass", "phone", "g711-ulaw")] * 4
    report = json.loads((tmp_path / "out/r.json").read_text())
    assert (report["gate"]["status"], len(report["calls"])) == ("passed", 4)
    assert JUnitXml.fromfile(str(tmp_path / "r.xml")).failures == 0
    tracks, rate_hz = soundfile.read(tmp_path / ".talkover" / report["calls"][0]["recording"])
    caller_onset, agent_onset = (abs(tracks) > 0.005).argmax(axis=0) / rate_hz
    assert caller_onset - agent_onset == pytest.approx(1.2, abs=0.5)


def test_an_agent_that_never_stops_fails_the_gate_and_its_failure_is_shown_with_the_recording(tmp_path):
    with serving(Served(partial(Stopwatch, stop_ms=None, ahead_ms=9000))) as url:
        code, output = talkover(tmp_path, "run", write_matrix(tmp_path, url))

    assert code == 1, output
    assert rows(tmp_path, "SELECT failure_kind, stop_ms, attempts FROM call_results") == [
        ("did-not-stop", None, 1)
    ]
    ((reason, recording),) = rows(tmp_path, "SELECT reason, recording FROM call_results")
    _, shown = output.partition("\nPass rate")[0].split("\nFirst failure\n")
    file = (tmp_path / ".talkover" / recording).resolve()
    assert f"did-not-stop: {reason}" in shown
    assert f"Listen to {file}\n" in shown
    assert soundfile.info(file).duration > 1


@pytest.mark.parametrize(("listening", "cause"), [(False, "connection refused"), (True, "no answer")])
def test_an_unreachable_agent_ends_the_run_with_the_cause_after_a_few_tries(tmp_path, listening, cause):
    with dead_port(listening=listening) as port:
        file = write_matrix(
            tmp_path, f"ws://127.0.0.1:{port}/ws", cap=2, repeats=1000, limits={"connect_s": 2}
        )
        code, output = talkover(tmp_path, "run", file)

    assert code == 3
    assert cause in output
    assert rows(tmp_path, "SELECT outcome, count(*) FROM call_results GROUP BY 1") == [("error", 1000)]
    assert rows(tmp_path, "SELECT count(*) FROM call_attempts")[0][0] < 10


@pytest.mark.parametrize(
    ("options", "arguments", "named"),
    [
        ({"preset": "speakerphon"}, [], "speakerphone"),
        ({"route": {"headers": {"Authorization": "{secret.KEY}"}}}, [], "TALKOVER_SECRET_KEY"),
        ({}, ["--json", "matrix.json/report.json"], "--json"),
        ({}, ["--junit", "matrix.json"], "the matrix itself"),
    ],
)
def test_bad_input_is_exit_2_and_nothing_is_dialled(tmp_path, options, arguments, named):
    agent = Served(Stopwatch)
    with serving(agent) as url:
        code, output = talkover(tmp_path, "run", write_matrix(tmp_path, url, **options), *arguments)

    assert (code, agent.requests) == (2, [])
    assert named in output


def test_a_secret_reaches_the_agent_and_is_never_kept_even_if_the_agent_quotes_it(tmp_path):
    async def quoting(websocket):
        seen.append(websocket.request.headers["Authorization"])
        await websocket.close(1008, f"bad key {seen[-1]}")

    seen = []
    with serving(quoting) as url:
        file = write_matrix(tmp_path, url, route={"headers": {"Authorization": "Bearer {secret.KEY}"}})
        code, output = talkover(
            tmp_path, "run", file, "--json", "r.json", env={"TALKOVER_SECRET_KEY": "hunter2"}
        )

    assert (code, set(seen)) == (3, {"Bearer hunter2"})
    assert "bad key Bearer {secret.KEY}" in output
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]


def test_ctrl_c_hangs_up_and_keeps_every_finished_call(tmp_path):
    agent = Served(partial(Stopwatch, utterance((4000,)), ahead_ms=4000))
    with serving(agent) as url:
        file = write_matrix(tmp_path, url, repeats=200)
        with start(tmp_path, "run", file, "--json", "r.json") as process:
            wait_for(lambda: len(agent.requests) > 8)
            family = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGINT)
            output = process.communicate(timeout=60)[0]

        assert (process.returncode, agent.live) == (3, 0), output
    assert "Traceback" not in output
    assert not any(child.is_running() for child in family)
    assert rows(tmp_path, "SELECT status FROM run_results") == [("cancelled",)]
    assert 2 <= rows(tmp_path, "SELECT count(*) FROM call_results WHERE outcome = 'pass'")[0][0] < 200
    assert json.loads((tmp_path / "r.json").read_text())["gate"]["status"] == "undecided"


def test_a_worker_stalled_mid_call_gives_an_error_that_is_retried_and_never_a_failure(tmp_path):
    agent = Served(partial(Stopwatch, ahead_ms=4000))
    with serving(agent) as url, start(tmp_path, "run", write_matrix(tmp_path, url)) as process:
        wait_for(lambda: len(agent.first_messages) == 3)
        children = psutil.Process(process.pid).children()
        (calls,) = (child for child in children if "workers.realtime" in child.cmdline())
        time.sleep(1.2)
        calls.suspend()
        time.sleep(2)
        calls.resume()
        output = process.communicate(timeout=120)[0]

    assert process.returncode == 0, output
    query = "SELECT outcome, reason FROM call_attempts WHERE call_id IN (SELECT call_id FROM call_results)"
    attempts = dict(rows(tmp_path, query))
    assert attempts.keys() == {"error", "pass"}
    assert "late" in attempts["error"]
