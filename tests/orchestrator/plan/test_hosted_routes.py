"""Planning only: nothing here is dialled."""

import pytest

from orchestrator.errors import InputError
from orchestrator.service.hosts import require_route_allowed
from orchestrator.settings import Settings
from tests.support.conformance import planned

ROUTES = {
    "elevenlabs": {"url": "https://api.elevenlabs.io", "options": {"agent_id": "a"}},
    "vapi": {"url": "https://api.vapi.ai", "options": {"assistant_id": "a"}},
    "retell": {"url": "https://api.retellai.com", "options": {"agent_id": "a"}},
}
WAITS, MODES = {"endpointing_ms": [300, 700]}, {"bargeintype": ["speech", "hotword"]}


def route(protocol, axes, **fields):
    options = ROUTES[protocol]["options"] | fields.pop("options", {})
    return planned({"protocol": protocol, **ROUTES[protocol], "options": options, **fields}, **axes)[1].route


@pytest.mark.parametrize(
    ("protocol", "axes", "fields", "words"),
    [
        ("elevenlabs", WAITS, {}, "ElevenLabs cannot set it for one call"),
        ("elevenlabs", WAITS, {"parameters": {"wait": "{endpointing_ms}"}}, "cannot set it for one call"),
        ("elevenlabs", {}, {"options": {"overrides": {"turn": {"turn_eagerness": "eager"}}}}, "on a branch"),
        ("elevenlabs", {}, {"options": {"branch_id": "b"}}, "takes a key"),
        ("elevenlabs", {}, {"url": "wss://api.elevenlabs.io/v1/convai/conversation"}, "the API's address"),
        ("vapi", {"bargein": [True, False]}, {}, "Vapi cannot set it for one call"),
        ("vapi", {"endpointing_ms": 3500}, {}, "at most 3000"),
        ("vapi", {"settings.s": [0.2, 0.9]}, {"options": {"voice_seconds": "{settings.s}"}}, "0.5"),
        ("vapi", {}, {"options": {"voice_seconds": 0.3, "num_words": 2}}, "Vapi ignores it"),
        (
            "vapi",
            WAITS,
            {"options": {"overrides": {"startSpeakingPlan": {"smartEndpointingPlan": {}}}}},
            "its place",
        ),
        ("vapi", {}, {"options": {"overrides": {"stopSpeakingPlan": 1}}}, "not a mapping"),
        ("vapi", {}, {"options": {"api_key": "hunter2"}}, "{secret.NAME}"),
        ("vapi", {"scenario": "dtmf"}, {}, "takes no keys"),
        ("retell", {}, {"options": {"stt_provider": "azure"}}, "only with endpointing_ms"),
        ("retell", MODES, {}, "Retell cannot set it for one call"),
        ("retell", WAITS, {}, "the name of a recogniser"),
        ("retell", WAITS, {"options": {"stt_provider": "soniox"}}, "soniox does not take endpointing_ms 300"),
        ("retell", {}, {"url": "http://127.0.0.1:8765"}, "cannot be at Retell's SIP address"),
        ("retell", {}, {"options": {"sip_url": "sip:me@127.0.0.1"}}, "the host alone"),
    ],
)
def test_what_a_platform_cannot_take_is_refused_when_planning(protocol, axes, fields, words):
    with pytest.raises(InputError) as refused:
        route(protocol, axes, **fields)

    assert words in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_a_setting_of_a_stored_agent_may_be_declared_or_chosen_by_its_branch():
    branches = {"axis": "endpointing_ms", "values": {"300": "eager", "700": "patient"}}

    assert route("elevenlabs", {"endpointing_ms": 700}).options == {"agent_id": "a"}
    chosen = route("elevenlabs", WAITS, options={"branch_id": branches, "api_key": "{secret.KEY}"})
    assert chosen.options["branch_id"] in ("eager", "patient")


def test_the_service_must_be_allowed_both_retells_api_and_its_sip_server():
    require_route_allowed(route("retell", {}), Settings(allowed_hosts="*.retellai.com"))
    with pytest.raises(InputError, match=r"may not connect to sip\.retellai\.com:5060"):
        require_route_allowed(route("retell", {}), Settings(allowed_hosts="api.retellai.com"))
