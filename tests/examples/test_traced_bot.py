"""Spans from the real OpenTelemetry exporter, and the client's trace, in a real Pipecat pipeline."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from websockets.sync.client import connect

from tests.support.cli import matrix, posted, rows, talkover, wait_for
from tests.support.sockets import free_port

EXAMPLES = Path(__file__).parents[2] / "examples"
TOLERANCE_MS = 20
LLM_MS, TTS_MS = 700, 250
HEARD = "I would like to book an appointment"  # The bot's recogniser hears nothing else.
SENTENCES = ["Of course.", "I can offer you Monday at ten in the morning with one of our advisers."]


def one_line_matrix(port):
    """The caller cuts into the second sentence. With no `call_id`, the bot's spans play no part."""
    cut_in = {"at": {"into_ms": 1500}, "expect": {"heard": True, "reply_has": "Monday"}}
    steps = [{"do": "take-turn", "say": HEARD}, {"do": "cut-in", "say": HEARD, **cut_in}]
    return matrix(
        f"ws://127.0.0.1:{port}/ws",
        route={"parameters": {"trace_url": "{trace_url}", "reply": " ".join(SENTENCES)}},
        limits={"audible_dbfs": -45, "max_call_s": 25},
        scenario={"name": "cut", "check": "history", "also": ["state"], "steps": steps},
    )


def warm_up(port):
    """Pipecat loads much in its first call, which on a busy machine would use up a short one."""
    with connect(f"ws://127.0.0.1:{port}/ws", proxy=None) as line:
        line.send(json.dumps({"event": "start", "start": {"streamSid": "warm-up"}}))
        line.recv(timeout=200)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if not shutil.which("uv"):
        pytest.skip("uv, which installs the Pipecat bot, is not on PATH")
    folder, port, receiver = tmp_path_factory.mktemp("spans"), free_port(), f"127.0.0.1:{free_port()}"
    out, err = folder / "bot.out", folder / "bot.err"
    spans = (EXAMPLES / "spans.yaml").read_text().replace("8765", str(port))
    (folder / "m.yaml").write_text(
        spans.replace("limits:", "seed: 1\nlimits:\n  lateness_ms: 1000\n  max_call_s: 20")
    )

    (one_line := folder / "one-line").mkdir()
    (one_line / "m.json").write_text(json.dumps(one_line_matrix(port)))

    def listening():
        assert bot.poll() is None, err.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["uv", "run", "--script", EXAMPLES / "traced_bot.py", "--port", str(port)]
    env = os.environ | {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{receiver}",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
    }
    with (
        out.open("w") as stdout,
        err.open("w") as stderr,
        subprocess.Popen(command, env=env, stdout=stdout, stderr=stderr) as bot,
    ):
        try:
            wait_for(listening, timeout_s=400)
            warm_up(port)
            code, output = talkover(
                folder, "run", "m.yaml", "--json", "r.json", env={"TALKOVER_TRACE_LISTEN": receiver}
            )
            _, traced = talkover(one_line, "run", "m.json", env={"TALKOVER_TRACE_LISTEN": receiver})
        finally:
            bot.terminate()
    log = [json.loads(line) for line in out.read_text().splitlines()]
    traced = SimpleNamespace(folder=one_line, output=traced + err.read_text())
    return SimpleNamespace(folder=folder, code=code, output=output + err.read_text(), log=log, traced=traced)


def replies(run):
    """For each timed reply, the measures and when the bot logged each step of it."""
    for call_id, start_ms, to_token_ms, to_audio_ms in rows(
        run.folder,
        "SELECT a.call_id, a.start_ms, a.value, b.value FROM check_results a JOIN check_results b "
        "ON b.call_id = a.call_id AND b.start_ms = a.end_ms "
        "WHERE a.check_name = 'endpoint-to-token' AND b.check_name = 'token-to-audio'",
    ):
        ((endpoint,),) = rows(
            run.folder,
            f"SELECT event FROM call_traces WHERE call_id = '{call_id}' AND type = 'endpoint' "
            f"AND abs(at_ms - {start_ms}) < 0.01",
        )
        own = [each for each in run.log if each["call_id"] == call_id]
        ends = [each for each in own if each["what"] == "turn ended"]
        end = min(ends, key=lambda each: abs(each["unix_ms"] - json.loads(endpoint)["unix_ms"]))
        before, after = own[: own.index(end)], own[own.index(end) :]
        logged = {each["what"]: each["unix_ms"] for each in reversed(after)}
        logged |= {each["what"]: each["unix_ms"] for each in before if each["what"].startswith("transcript")}
        yield call_id, to_token_ms, to_audio_ms, logged


def test_each_reply_matches_the_delays_that_the_bot_really_took(run):
    found = [*replies(run)]

    # A call for each voice, and the control calls besides.
    each_voice = {call_id for (call_id,) in rows(run.folder, "SELECT call_id FROM call_results")}
    assert each_voice <= {call_id for call_id, *_ in found}, run.output
    for _, to_token_ms, to_audio_ms, at in found:
        # The bot logs on both sides of each moment, so a stall there widens the truth and nothing else.
        stalls_ms = at["model asked"] - at["turn ended"] + at["transcript sent"] - at["transcript made"]
        least_ms, most_ms = at["token made"] - at["model asked"], at["token sent"] - at["turn ended"]
        assert LLM_MS - TOLERANCE_MS <= least_ms - TOLERANCE_MS <= to_token_ms <= most_ms + TOLERANCE_MS
        least_ms, most_ms = at["audio made"] - at["token sent"], at["audio playing"] - at["token made"]
        assert least_ms >= TTS_MS
        assert least_ms - TOLERANCE_MS <= to_audio_ms <= most_ms + stalls_ms + TOLERANCE_MS


def test_the_gate_holds_the_slow_model_to_its_limit(run):
    assert run.code == 1, run.output
    assert "p50 of endpoint_to_token_ms is" in run.output


def test_the_reports_give_each_part_and_the_whole_silence(run):
    parts = json.loads((run.folder / "r.json").read_text())["summary"]["reply_parts_ms"]
    to_token, to_audio, total = (
        parts[name] for name in ("endpoint_to_token", "token_to_audio", "total_silence")
    )

    assert LLM_MS <= to_token["p50"] <= to_token["p95"]
    assert TTS_MS <= to_audio["p50"] <= to_audio["p95"]
    assert total["p50"] > LLM_MS + TTS_MS
    assert "endpoint to token" in run.output


def test_what_the_bot_heard_said_and_remembered_is_in_the_trace(run):
    found = set(rows(run.folder, "SELECT type, text FROM call_traces"))

    assert {("transcript", "I would like to book an appointment"), ("prompt_started", "Of course.")} <= found
    assert ("history", None) in found


def test_one_line_gets_verdicts_on_what_the_bot_heard_said_remembered_and_was_doing(run):
    verdicts = set(rows(run.traced.folder, "SELECT check_name, outcome FROM check_results"))
    judged = ("heard", "recovers", "history", "state", "endpoint-to-token", "token-to-audio")

    assert {(name, "pass") for name in judged} <= verdicts, run.traced.output


def test_one_line_tells_the_call_as_the_bot_was_scripted_to_have_it(run):
    events = posted(run.traced.folder, "cut")

    assert [each["text"] for each in events["prompt_text"]][:3] == ["Hello.", *SENTENCES]
    assert [each["interrupted"] for each in events["prompt_ended"]][:2] == [False, True]
    assert [each["text"] for each in events["transcript"]] == [HEARD, HEARD]
    assert len(events["barge_in"]) == 1
    assert [(each["text"], each["interrupted"]) for each in events["history"][-1]["messages"]][:4] == [
        ("Hello.", False),
        (HEARD, False),
        (SENTENCES[0], True),
        (HEARD, False),
    ]
