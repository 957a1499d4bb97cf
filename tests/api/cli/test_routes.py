"""Matrices whose routes have different protocols."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.cli import matrix, rows, start, talkover
from tests.support.stopwatch import utterance
from tests.support.wires.base import all_wires
from workers.protocols.twiml import Stream, read_stream

WIRES = {wire.name: wire for wire in all_wires() if wire.is_websocket and not wire.is_variant}
CHEAP = {"understands": "false"}


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    with start(tmp_path_factory.mktemp("agent"), "agent", "--port", "0") as process:
        try:
            yield process.stdout.readline().split()[-1].removesuffix("/ws")
        finally:
            process.terminate()


def write(folder, routes, **options):
    written = matrix("", **options)
    written["agent"]["routes"] = routes
    (folder / "matrix.json").write_text(json.dumps(written))
    return "matrix.json"


@pytest.fixture(scope="module")
def checking(origin, tmp_path_factory):
    """Started early, since it waits for an idle prompt."""
    folder = tmp_path_factory.mktemp("check")
    text = {"protocol": "text", "url": origin.replace("ws", "http", 1) + "/text"}
    written = matrix("", scenario=["interrupt", "misheard-request"], limits={"max_call_s": 30})
    written["agent"]["routes"] = {"web": WIRES["pcm"].route(origin, **CHEAP), "chat": text}
    written["matrix"]["exclude"] = [{"route": "chat", "scenario": "interrupt"}]
    written["cases"] = [{"transcript": "What are your opening hours?"}]
    (folder / "matrix.json").write_text(json.dumps(written))
    with ThreadPoolExecutor() as pool:
        yield pool.submit(talkover, folder, "check", "matrix.json")


def test_a_fault_on_one_of_three_routes_has_explain_name_that_route(tmp_path, checking):
    times = {"greeting": utterance((4000,)), "replies": (utterance((300,), seed=1),), "ahead_ms": 4000}
    with (
        WIRES["twilio"].live_stopwatch(**times) as phone,
        WIRES["plivo"].live_stopwatch(**times, stop_ms=None) as india,
        WIRES["pcm"].live_stopwatch(**times) as web,
    ):
        routes = {"phone": phone, "india": india, "web": web}
        code, output = talkover(tmp_path, "run", write(tmp_path, routes, cap=30, repeats=8))

    assert code == 1, output
    assert rows(tmp_path, "select distinct route, protocol, failure_kind from call_results order by 1") == [
        ("india", "plivo", "did-not-stop"),
        ("phone", "twilio", None),
        ("web", "pcm", None),
    ], output
    causes = json.loads(talkover(tmp_path, "explain", "--json", "-")[1])["causes"]
    assert [cause["factors"] for cause in causes] == [{"route": ["india"]}]


def test_check_tells_of_an_in_band_trace_and_tries_a_text_route(checking):
    code, output = checking.result()

    assert code == 0, output
    assert "events came in-band: 1 config" in output
    assert "its speech sounds right" in output
    assert "ok  replies" in output.partition("Route chat")[2]


def test_the_reference_agents_webhook_leads_to_its_stream_with_the_settings_of_the_query(origin):
    answer = httpx.post(origin.replace("ws", "http", 1) + "/voice", params={"style": "<&>"}, trust_env=False)

    assert read_stream(answer.content) == Stream(f"{origin}/ws", {"style": "<&>"})
