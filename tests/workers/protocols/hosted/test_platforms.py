"""Calls through the platforms' APIs, as servers on loopback play them. No hosted service is called."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from math import inf
from pathlib import Path

import pytest

from reference_agent.sessions.hosted import VapiSession
from scenarios.record.trace import Transcript
from tests.support.bench import equipment
from tests.support.cli import PATIENT, start
from tests.support.conformance import dialled, order, place_together, planned
from tests.support.platform_api import platform_api
from tests.support.sockets import dead_port
from workers.jobs.orders import dial_order
from workers.protocols.base import Setup
from workers.protocols.hosted import elevenlabs, retell, vapi
from workers.realtime.messages import Finished
from workers.realtime.process import CallProcess

PLATFORMS = ("elevenlabs", "vapi", "retell")
STEP = {
    "do": "cut-in",
    "say": "Sorry, I need to stop you there",
    "prompt": "greeting",
    "at": {"into_ms": 500},
}
ANSWERS = {
    "wrong key": (401, {"detail": {"message": "Invalid API key"}}),
    "bad field": (400, {"message": ["assistantId must be a UUID"]}),
    "full": (400, {"message": "Over Concurrency Limit"}),
    "not the api": (200, b"<html>"),
    "bad address": (200, {"signed_url": "ftp://127.0.0.1/", "call_id": "a@127.0.0.1\r\nVia: x"}),
}


def route(protocol, url, sip_url="sip:127.0.0.1", **more):
    options = {"assistant_id" if protocol == "vapi" else "agent_id": "a", "api_key": "{secret.KEY}"}
    options |= {"sip_url": sip_url} if protocol == "retell" else {}
    return {"protocol": protocol, "url": url, "options": options | more}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The reference agent's API and its SIP server."""
    with start(tmp_path_factory.mktemp("agent"), "agent", "--port", "0", "--sip-port", "0") as process:
        try:
            stream, sip = (process.stdout.readline().split()[-1] for _ in range(2))
            yield stream.replace("ws", "http", 1).removesuffix("/ws"), sip.replace("agent@", "")
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def calls(reference):
    """Each call's report, and what the API that refused the key was asked."""
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TALKOVER_SECRET_KEY", "key")
        apis = {name: stack.enter_context(platform_api(lambda _, a=a: a)) for name, a in ANSWERS.items()}
        closed = stack.enter_context(dead_port())
        stream = f"ws://127.0.0.1:{closed}/?token=t"
        handed = {"signed_url": stream, "transport": {"websocketCallUrl": stream}}
        apis["unlisted"] = stack.enter_context(platform_api(lambda _: (200, handed)))
        patch.setenv("TALKOVER_ALLOWED_HOSTS", f"127.0.0.1:{apis['unlisted'].server_port}")
        orders = [
            order(f"{name} {protocol}", route(protocol, api.url, f"sip:127.0.0.1:{closed}"), guarded=True)
            for name, api in apis.items()
            for protocol in PLATFORMS
        ]
        scenario = {"name": "quick", "check": "stop", "steps": [STEP]}
        routes = {protocol: route(protocol, *reference) for protocol in PLATFORMS}
        routes["public"] = route("elevenlabs", reference[0]) | {"options": {"agent_id": "a"}}
        for name, each in routes.items():
            _, spec = planned(each, scenario, limits=PATIENT | {"max_call_s": 2 if name == "public" else 9})
            dial = dial_order(spec, equipment()[1], id_=name, call_id=name, until_s=inf)
            orders.append(
                replace(dial, rules=order("", each, limits={"max_call_s": spec.limits.max_call_s}).rules)
            )
        with CallProcess() as process:
            return place_together(process, orders), apis["wrong key"].asked


@pytest.mark.parametrize("protocol", PLATFORMS)
def test_a_call_is_opened_by_the_api_and_the_agents_words_for_ours_become_the_trace(calls, protocol):
    report = calls[0][protocol]
    assert isinstance(report, Finished), report

    assert report.recording.agent.any()
    assert any(each.text for each in report.recording.trace if isinstance(each, Transcript))


def test_a_public_agent_of_elevenlabs_needs_no_key(calls):
    assert isinstance(calls[0]["public"], Finished), calls[0]["public"]


def test_each_platform_is_asked_at_its_own_path_with_the_key_in_its_own_header(calls):
    asked = {each.path: each.headers.get("xi-api-key") or each.headers["authorization"] for each in calls[1]}

    assert asked == {
        "/v1/convai/conversation/get-signed-url?agent_id=a": "KEY",
        "/call": "Bearer KEY",
        "/v2/register-phone-call": "Bearer KEY",
    }


@pytest.mark.parametrize("protocol", PLATFORMS)
@pytest.mark.parametrize(
    ("name", "told", "unreachable", "is_waited_out"),
    [
        ("wrong key", "refused the key (HTTP 401, 'Invalid API key')", True, False),
        ("bad field", "assistantId must be a UUID", False, False),
        ("full", "too many calls at once", False, True),
        ("not the api", "its answer has no", True, False),
        ("bad address", "check that the url is", True, False),
    ],
)
def test_a_refusal_is_named(calls, protocol, name, told, unreachable, is_waited_out):
    report = calls[0][f"{name} {protocol}"]

    assert told in report.reason
    assert (report.unreachable, report.retry_after_s is not None) == (unreachable, is_waited_out)


@pytest.mark.parametrize("protocol", ["elevenlabs", "vapi"])
def test_a_stream_that_the_operator_has_not_listed_is_not_dialled(calls, protocol):
    reason = calls[0][f"unlisted {protocol}"].reason

    assert "the service may not connect to 127.0.0.1" in reason
    assert "token" not in reason


def setup_of(protocol, axes, **options):
    written = route(protocol, "http://127.0.0.1", **options) | {"parameters": {"name": "Ann"}}
    _, spec = planned(written, **axes)
    return Setup("test", dialled(written, **axes), spec.settings, spec.script)


def ours():
    """Each with the name of its type, and with every option in use."""
    wait = {"endpointing_ms": 300}
    eleven = setup_of("elevenlabs", {}, overrides={"agent": {"first_message": "Hi"}})
    yield (
        "elevenlabs.ConversationInitiationClientDataRequestInput",
        json.loads(*elevenlabs.ElevenLabs(eleven).opening()),
    )
    setup = setup_of("vapi", wait, num_words=0, voice_seconds=0.3, backoff_seconds=2, wait_seconds=1)
    body = vapi.opening_request(setup).body
    yield "vapi.AssistantOverrides", body["assistantOverrides"]
    yield "vapi.CreateCallDtoTransport", body["transport"]
    yield "vapi.ClientInboundMessageMessage", json.loads(*vapi.Vapi(setup).closing())
    options = {
        "responsiveness": 0.5,
        "denoising_mode": "no-denoise",
        "stt_provider": "azure",
        "agent_version": "3",
    }
    yield "retell.", retell.opening_request(setup_of("retell", wait | {"bargein": False}, **options)).body


def the_test_servers():
    session = VapiSession(None)
    events = {
        "SpeechUpdate": {"type": "prompt_started"},
        "Transcript": {"type": "transcript", "text": "Hi", "final": True},
        "ToolCalls": {"type": "tool_call", "name": "book", "arguments": {}},
    }
    return [(f"vapi.ClientMessage{name}", json.loads(*session._tell(each))) for name, each in events.items()]


SPOILT = [
    ("elevenlabs.ConversationInitiationClientDataRequestInput", {"dynamic_variable": {}}),
    ("vapi.AssistantOverrides", {"stopSpeakingPlan": {"voiceSecond": 0.3}}),
    ("retell.", {"agent_id": "a", "agent_override": {"agent": {"endpointing_ms": 300}}}),
]


@pytest.fixture(scope="module")
def sdks(reference):
    if not shutil.which("uv"):
        pytest.skip("uv, which installs the platforms' SDKs, is not on PATH")
    asked = json.dumps({"url": reference[0], "messages": [*SPOILT, *ours(), *the_test_servers()]})
    command = ["uv", "run", "--script", Path(__file__).with_name("official_sdks.py")]
    ended = subprocess.run(command, input=asked, capture_output=True, text=True, timeout=400)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def test_our_messages_pass_the_official_types_and_misspelt_ones_do_not(sdks):
    assert sdks["faults"][len(SPOILT) :] == [[]] * 8
    assert sdks["faults"][: len(SPOILT)] == [
        ["dynamic_variable"],
        ["voiceSecond"],
        ["agent_override.agent.endpointing_ms"],
    ]


def test_the_official_clients_work_against_the_same_server_as_ours(sdks):
    assert sdks["elevenlabs"]["heard_bytes"] > 0
    assert sdks["elevenlabs"]["said"]
    assert sdks["vapi"]["websocketCallUrl"].startswith("ws://127.0.0.1")
    assert sdks["retell"] == "registered"
