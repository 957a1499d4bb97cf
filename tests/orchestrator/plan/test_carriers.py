import pytest

from orchestrator.errors import InputError
from orchestrator.plan.planner import plan_matrix
from orchestrator.service.hosts import require_route_allowed
from orchestrator.settings import Settings

WEBHOOK = "http://127.0.0.1:8765/voice"
TOKEN = {"auth_token": "{secret.TWILIO}"}


@pytest.mark.parametrize(
    ("route", "field", "named"),
    [
        ({"options": {"auth_token": "abc"}}, "options.auth_token", "would be stored"),
        ({"options": {"stream_url": "ws://a"}}, "options.stream_url", "for a webhook"),
        ({"url": WEBHOOK, "options": {"stream_url": "http://a"}}, "options.stream_url", "ws://"),
        ({"url": WEBHOOK, "options": {"stream_url": "ws://u:pw@a"}}, "options.stream_url", "would be stored"),
        ({"options": TOKEN | {"public_url": "wss://a/?token=1"}}, "options.public_url", "would be stored"),
        ({"options": {"public_url": "wss://a"}}, "options.public_url", "add auth_token"),
        ({"protocol": "telnyx", "url": WEBHOOK}, "url", "ws://"),
        ({"protocol": "telnyx", "options": {"codec": "opus"}}, "options.codec", "g711-alaw"),
        ({"protocol": "plivo", "parameters": {"a": "b;c"}}, "parameters.a", "';'"),
        ({"protocol": "plivo", "parameters": {"a": "é" * 200, "b": "x" * 200}}, "parameters", "takes 512"),
        ({"protocol": "exotel", "parameters": dict.fromkeys("abcd", 1)}, "parameters", "takes 3"),
        ({"protocol": "exotel", "parameters": dict.fromkeys("ab", "x" * 128)}, "parameters", "of 256"),
        ({"protocol": "exotel", "url": "ws://a?sample-rate=44100"}, "url", "8000, 16000, 24000"),
        (
            {"protocol": "exotel", "url": "ws://a?sample-rate=16000", "options": {"rate_hz": 8000}},
            "options.rate_hz",
            "sample-rate is 16000",
        ),
        ({"protocol": "plivo", "options": {"rate_hz": 16000}}, "options.rate_hz", "codec: pcm16"),
        ({"protocol": "pcm", "options": {"rate_hz": 44100}}, "options.rate_hz", "48000"),
        ({"protocol": "pcm", "options": {"audio_only": True}, "parameters": {"a": 1}}, "parameters", "query"),
    ],
)
def test_what_a_protocol_cannot_express_is_refused_when_planning(matrix, problems, route, field, named):
    assert named in problems(matrix(route=route))[f"agent.routes.phone.{field}"]


def test_a_scenario_with_a_key_is_refused_where_only_audio_is_sent(matrix, problems):
    found = problems(matrix({"scenario": "dtmf"}, {"protocol": "pcm", "options": {"audio_only": True}}))

    assert "presses a key" in found["agent.routes.phone"]


def test_a_rate_may_be_an_axis(matrix, calls):
    route = {"protocol": "pcm", "options": {"rate_hz": "{settings.rate}"}}

    planned = calls(matrix({"settings.rate": [8000, 24000]}, route))

    assert {(call.route.options["rate_hz"], call.route.rate_hz) for call in planned} == {
        (8000, 8000),
        (24000, 16000),
    }


def test_the_service_checks_the_stream_that_a_route_names(matrix, calls):
    (call,) = calls(matrix(route={"url": WEBHOOK, "options": {"stream_url": "wss://agent.example"}}))

    with pytest.raises(InputError, match=r"options\.stream_url: the service may not connect"):
        require_route_allowed(call.route, Settings(allowed_hosts="127.0.0.1"))


def test_a_rate_of_calls_reaches_the_plan_and_its_estimate(matrix, problems):
    plan = plan_matrix(matrix(agent={"max_calls_per_s": 0.01}, repeats=8))

    assert (plan.max_calls_per_s, plan.estimated_wall_s) == (0.01, (8 + plan.control_count) * 100)
    assert "agent.max_calls_per_s" in problems(matrix(agent={"max_calls_per_s": 0}))
