"""The example matrices against a real Pipecat pipeline, which we did not write."""

import json
import shutil
import socket
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from math import inf
from pathlib import Path
from statistics import median

import numpy as np
import pytest
from ruamel.yaml import YAML

from orchestrator.store.files.archive import Archive
from scenarios.record.recording import Said
from tests.support.cli import PATIENT, rows, talkover, wait_for
from tests.support.sockets import free_port

pytestmark = pytest.mark.alone

EXAMPLES = Path(__file__).parents[2] / "examples"
GREETING_S, REPLY_S, BOT_DBFS = 7.7, 3.8, -20


@contextmanager
def running_bot(folder):
    log_file, port = folder / "bot.log", free_port()

    def listening():
        assert bot.poll() is None, log_file.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["uv", "run", "--script", EXAMPLES / "pipecat_bot.py", "--port", str(port)]
    with log_file.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as bot:
        try:
            wait_for(listening, timeout_s=400)
            yield port
        finally:
            bot.terminate()


def example(name, *excluded, **changes):
    matrix = YAML(typ="safe").load(EXAMPLES / name)
    matrix["matrix"]["exclude"] = [*matrix["matrix"].get("exclude", ()), *excluded]
    return matrix | {"seed": 1, "limits": {"lateness_ms": 300}} | changes


def only_the_extremes():
    middles = [
        {"scenario": "interrupt", "settings.start_secs": 0.2},
        {"scenario": "pause-700", "endpointing_ms": 500},
    ]
    return example("pipecat.yaml", *middles, {"scenario": "pause-300"}, repeats=2)


def with_min_words():
    matrix = example("pipecat-modes.yaml", limits=PATIENT | {"max_call_s": 12})
    words = [
        {"do": "cut-in", "say": "Yeah", "backchannel": True, "at": {"into_ms": 2800}, "prompt": "greeting"},
        {"do": "cut-in", "say": "Okay", "backchannel": True, "at": {"into_ms": 5200}, "prompt": "same"},
    ]
    matrix["agent"]["max_concurrent_calls"] = 2  # The start of each such call stalls the others.
    # The bot's rough recogniser can make three words of one, but not eight.
    matrix["agent"]["routes"]["phone"]["parameters"] = {"min_words": "8"}
    scenario = {"name": "words", "check": "ignores", "steps": words}
    return matrix | {"matrix": {"scenario": scenario, "persona": matrix["matrix"]["persona"]}}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Where each matrix was run. Two bots share the work, since one process bears few calls."""
    if not shutil.which("uv"):
        pytest.skip("uv, which installs the Pipecat bot, is not on PATH")
    every_route = example("pipecat-routes.yaml", limits=PATIENT | {"max_call_s": 11})
    lanes = [
        {"results": only_the_extremes(), "routes": every_route},
        {"modes": example("pipecat-modes.yaml"), "words": with_min_words()},
    ]
    found = {name: tmp_path_factory.mktemp(name) for lane in lanes for name in lane}

    def run(lane):
        with running_bot(found[next(iter(lane))]) as port:
            for name, matrix in lane.items():
                (found[name] / "m.json").write_text(json.dumps(matrix).replace(":8765", f":{port}"))
                code, output = talkover(found[name], "run", "m.json")
                # The first two examples fail their gates on purpose.
                assert code in ((1,) if name in ("results", "modes") else (0, 1, 3)), output

    with ThreadPoolExecutor(len(lanes)) as pool:
        list(pool.map(run, lanes))
    return found


@pytest.fixture(scope="module")
def modes(folders):
    return folders["modes"]


@pytest.fixture(scope="module")
def results(folders):
    folder = folders["results"]

    def select(column, where):
        factor = "call_factors f ON f.call_id = c.call_id AND f.name = 'settings.start_secs'"
        query = f"SELECT {column} FROM call_results c JOIN {factor} WHERE {where} AND {column} IS NOT NULL"
        return [value for (value,) in rows(folder, query)]

    return select


def test_stop_latency_rises_with_start_secs(results):
    quick, slow = (median(results("stop_ms", f"number_value = {secs}")) for secs in (0.1, 0.5))

    assert slow - quick > 150


def test_the_bot_interrupts_itself_at_20_db_echo_loss_and_not_at_45(results):
    assert results("failure_kind", "echo_loss_db = 20") == ["self-interrupted"] * 2
    assert results("outcome", "echo_loss_db = 45") == ["pass"] * 2


def test_a_longer_threshold_trades_cut_offs_for_reply_latency(results):
    hasty, patient = (results("failure_kind", f"endpointing_ms = {ms}") for ms in (200, 1400))
    soon, late = (median(results("reply_ms", f"endpointing_ms = {ms}")) for ms in (200, 1400))

    assert (hasty, patient) == (["cut-off-caller"] * 2, [])
    assert late - soon > 600


def findings(folder, check, where):
    """For each call that had any, the check's verdicts in order: the kind of failure, or else the outcome."""
    found = defaultdict(list)
    for call_id, verdict in rows(
        folder,
        "SELECT call_id, coalesce(k.failure_kind, k.outcome) FROM check_results k JOIN call_results "
        f"USING (call_id) WHERE check_name = '{check}' AND {where} ORDER BY occurrence",
    ):
        found[call_id].append(verdict)
    return list(found.values())


def spoken_s(folder, where):
    """For each call, the seconds of speech before the caller's next question, by the bot's energy.

    Gaps from starvation add nothing.
    """
    for (key,) in rows(folder, f"SELECT recording FROM call_results WHERE outcome = 'pass' AND {where}"):
        call = Archive(str(folder / ".talkover")).load(key)
        asked_ms = (each.start_ms for each in call.events if isinstance(each, Said) and each.intent == "ask")
        samples = call.agent[: int(next(asked_ms, call.duration_ms)) * call.rate_hz // 1000] / 32768
        yield np.sum(samples**2) / call.rate_hz / 10 ** (BOT_DBFS / 10)


@pytest.mark.parametrize("word", ["yeah", "okay"])
def test_a_backchannel_stops_the_bot(modes, word):
    assert findings(modes, "ignores", f"scenario = '{word}'") == [["stopped-for-backchannel"]] * 2


def test_with_min_words_it_talks_through_backchannels(folders):
    assert findings(folders["words"], "ignores", "true") == [["pass", "pass"]] * 2


def test_a_bark_a_door_and_a_key_never_stop_it(modes):
    assert findings(modes, "ignores", "scenario = 'noises'") == [["pass", "pass"]] * 2
    assert findings(modes, "stop", "scenario = 'dtmf'") == [["did-not-stop"]] * 2


def test_muted_it_finishes_its_greeting_and_does_not_reply(modes):
    assert findings(modes, "stop", "NOT bargein") == [["pass"]] * 2
    assert max(spoken_s(modes, "NOT bargein")) < GREETING_S + REPLY_S / 2


def test_muted_for_the_greeting_alone_it_stops_in_the_next_prompt(modes):
    calls = findings(modes, "stop", "scenario = 'protected-greeting'")

    assert [greeting for greeting, *_ in calls] == ["pass"] * 2
    assert {reply for *_, reply in calls} <= {"pass", "stopped-late"}


def test_without_interruptions_it_finishes_its_greeting_and_then_replies(modes):
    assert findings(modes, "stop", "NOT kill_on_barge_in") == [["pass"]] * 2
    assert min(spoken_s(modes, "NOT kill_on_barge_in")) > GREETING_S + REPLY_S / 2


def over(folders, protocol, purpose):
    """The stop time, the reply time and the recording of each such call."""
    where = f"protocol = '{protocol}' AND purpose = '{purpose}' AND recording IS NOT NULL"
    found = rows(folders["routes"], f"SELECT stop_ms, reply_ms, recording FROM all_calls WHERE {where}")
    archive = Archive(str(folders["routes"] / ".talkover"))
    return [(stop_ms or inf, reply_ms or 0, archive.load(key)) for stop_ms, reply_ms, key in found]


@pytest.mark.parametrize("protocol", ["twilio", "telnyx", "plivo", "exotel", "pipecat"])
def test_the_bot_hears_the_caller_flushes_and_replies_over_each_protocol(folders, protocol):
    [(stop_ms, reply_ms, recording)] = over(folders, protocol, "test")
    kinds = {event.type for event in recording.events}

    # It takes 200 ms of voice to stop, and 800 ms of silence to reply.
    assert 200 <= stop_ms <= 1500
    assert reply_ms >= 700
    assert "cleared" in kinds
    assert not kinds & {"violation", "signalled"}


def test_rtvi_tells_the_interruption(folders):
    events = [event for *_, recording in over(folders, "pipecat", "test") for event in recording.trace]

    assert {"speech_started", "barge_in", "speech_ended", "state"} <= {event.type for event in events}
    assert any(event.type == "prompt_ended" and event.interrupted for event in events)


def test_a_greeting_that_plays_out_at_24_khz_has_its_text_and_its_length(folders):
    heard = []
    for *_, recording in over(folders, "pipecat", "control"):
        started, *rest = [event for event in recording.trace if event.type.startswith("prompt_")]
        if rest:
            samples = recording.agent[: int(rest[0].at_ms + 200) * recording.rate_hz // 1000] / 32768
            heard.append((started.text, np.sum(samples**2) / recording.rate_hz / 10 ** (BOT_DBFS / 10)))

    assert heard
    for text, length_s in heard:
        assert text.startswith("Thank you for calling")
        assert text.endswith("opening hours.")
        assert length_s == pytest.approx(GREETING_S, rel=0.1)
