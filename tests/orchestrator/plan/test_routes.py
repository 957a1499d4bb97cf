import json
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import InputError
from orchestrator.plan.placeholders import fill_route, secret_names
from orchestrator.plan.planner import plan_matrix

URL = "ws://127.0.0.1:8765/ws"
PHONE = "agent.routes.phone"


def dialled(route, **secrets):
    return fill_route(route, call_id="c1", secrets=secrets.__getitem__)


def test_axes_are_filled_in_at_planning(matrix, calls):
    axes = {"endpointing_ms": 1250, "bargein": False, "settings.lang": "en &/?", "snr_db": 20}
    parameters = {
        "seconds": "{endpointing_s}",
        "mixed": "{persona}:{bargein}:{snr_db}",
        "mapped": {"axis": "bargein", "values": {"true": "on", "false": "off after {endpointing_ms}"}},
        "json": '{"vad":{"ms":{endpointing_ms}}}',
        "escaped": "{{persona}}",
        "number": 7,
    }

    (call,) = calls(matrix(axes, {"url": URL + "?lang={settings.lang}", "parameters": parameters}))

    assert call.route.url == URL + "?lang=en%20%26%2F%3F"
    assert json.loads(call.route.parameters.pop("json")) == {"vad": {"ms": 1250}}
    assert call.route.parameters == {
        "seconds": "1.25",
        "mixed": "calm:false:20",
        "mapped": "off after 1250",
        "escaped": "{persona}",
        "number": "7",
    }


def test_secrets_and_the_call_id_wait_until_dialling(matrix):
    written = {
        "url": "wss://me:{secret.PASS}@127.0.0.1/{call_id}?token={secret.KEY}",
        "headers": {"Authorization": "Bearer {secret.KEY}"},
    }
    plan = plan_matrix(matrix(route=written))
    route = next(plan.calls()).route

    filled = dialled(route, PASS="p@ss/", KEY="{call_id}&")

    assert (route.url, route.headers) == (written["url"], written["headers"])
    assert plan.secret_names == secret_names(route) == {"PASS", "KEY"}
    assert filled.url == "wss://me:p%40ss%2F@127.0.0.1/c1?token=%7Bcall_id%7D%26"
    assert filled.headers == {"Authorization": "Bearer {call_id}&"}


TRICKY = st.lists(st.sampled_from(["{", "}", "secret.X", "call_id", "{secret.X}", "{{", "persona", " "]))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(TRICKY.map("".join), TRICKY.map("".join))
def test_values_that_look_like_placeholders_stay_text(first, second):
    both = "{settings.a}{settings.b}"
    written = {"url": f"{URL}?v={both}", "headers": {"H": both}, "parameters": {"p": both + " {call_id}"}}
    mapping = {
        "agent": {"name": "bot", "routes": {"r": {"protocol": "twilio"} | written}},
        "matrix": {"scenario": "interrupt", "settings.a": first, "settings.b": second},
    }
    route = next(plan_matrix(mapping).calls()).route

    filled = dialled(route)

    assert secret_names(route) == set()
    assert (filled.headers["H"], filled.parameters["p"]) == (first + second, first + second + " c1")
    assert parse_qs(urlsplit(filled.url).query, keep_blank_values=True) == {"v": [first + second]}


@pytest.mark.parametrize(
    ("section", "secret"), [("headers", "hunter2\r\nX: y"), ("parameters", "hunter2" * 80)]
)
def test_a_secret_that_does_not_fit_is_refused_without_being_shown(matrix, calls, section, secret):
    (call,) = calls(matrix(route={section: {"key": "{secret.KEY}"}}))

    with pytest.raises(InputError, match=rf"phone\.{section}\.key") as caught:
        dialled(call.route, KEY=secret)

    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url", ["ws://me:hunter2@127.0.0.1/", "ws://hunter2@127.0.0.1/", URL + "?a=1&access_token=hunter2"]
)
def test_a_credential_in_a_url_is_refused_without_being_shown_even_on_an_unused_route(matrix, problems, url):
    routes = {"a": {"protocol": "twilio", "url": URL}, "b": {"protocol": "twilio", "url": url}}

    message = problems(matrix({"route": "a"}, agent={"routes": routes}))["agent.routes.b.url"]

    assert "{secret.NAME}" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("axes", "route", "field", "words"),
    [
        ({}, {"protocol": "twillio"}, "protocol", "use twilio"),
        ({}, {"url": "ftp://127.0.0.1/"}, "url", "ws:// or wss://"),
        ({}, {"url": "ws://127.0.0.1:99999/"}, "url", "host and port"),
        ({}, {"url": "ws:///ws"}, "url", "host and port"),
        ({}, {"url": "ws://{secret.HOST}/"}, "url", "no secret"),
        ({"settings.port": [80, "x"]}, {"url": "ws://127.0.0.1:{settings.port}/"}, "url", "host and port"),
        ({"settings.host": "me:pw@127.0.0.1"}, {"url": "ws://{settings.host}/"}, "url", "no valid host"),
        ({}, {"url": "ws://{trace_url}/ws"}, "url", "no valid host"),
        ({}, {"parameters": {"t": "x" * 299 + "{trace_url}"}}, "parameters.t", "500 characters"),
        ({}, {"url": URL + "/${HOME}"}, "url", "only by the command line"),
        ({}, {"parameters": {"p": "{endpointing_s}"}}, "parameters.p", "add endpointing_ms"),
        ({}, {"parameters": {"p": "{personna}"}}, "parameters.p", "use persona"),
        ({}, {"parameters": {"p": "{secret.a-b}"}}, "parameters.p", "cannot name a secret"),
        ({}, {"parameters": {"p": {"persona": None}}}, "parameters.p", "in quotes"),
        ({"snr_db": [5, None]}, {"parameters": {"p": "{snr_db}"}}, "parameters.p", "no value to send"),
        ({"settings.s": ["a", "b" * 499]}, {"parameters": {"p": "{settings.s}"}}, "parameters.p", "500 char"),
        ({}, {"parameters": {"p": {"axis": "persona", "values": {"x": 1}}}}, "parameters.p.values", "'calm'"),
        ({"settings.s": ["a", "b\nc"]}, {"headers": {"H": "{settings.s}"}}, "headers.H", "line break"),
        ({}, {"headers": {"H: x": "y"}}, "headers.H: x", "not a header's name"),
    ],
)
def test_a_route_that_cannot_be_dialled_is_refused(matrix, problems, axes, route, field, words):
    assert words in problems(matrix(axes, route))[f"{PHONE}.{field}"]


def test_a_parameter_just_under_the_protocols_limit_is_accepted(matrix, calls):
    assert calls(matrix(route={"parameters": {"p": "x" * 498}}))[0].route.parameters == {"p": "x" * 498}


@pytest.mark.parametrize(
    ("axis", "values"), [("endpointing_ms", [300, 700]), ("bargein", [True, False]), ("settings.x", [1, 2])]
)
def test_a_setting_that_is_sent_nowhere_may_be_declared_but_not_varied(matrix, calls, problems, axis, values):
    assert len(calls(matrix({axis: values[0]}))) == 1
    assert "'phone' sends it nowhere" in problems(matrix({axis: values}))[f"matrix.{axis}"]


def test_a_map_that_sends_two_values_alike_does_not_vary_them(matrix, problems):
    route = {"parameters": {"p": {"axis": "endpointing_ms", "values": {300: "fast", 400: "fast"}}}}

    assert (
        "the same for two" in problems(matrix({"endpointing_ms": [300, 400]}, route))["matrix.endpointing_ms"]
    )


def test_a_route_need_not_send_a_setting_that_exclusions_hold_still(matrix, calls):
    fixed = {"protocol": "twilio", "url": URL}
    routes = {"fixed": fixed, "tuned": fixed | {"parameters": {"ms": "{endpointing_ms}"}}}
    axes = {"endpointing_ms": [300, 700], "exclude": [{"route": "fixed", "endpointing_ms": 300}]}

    placed = {
        (c.route.name, c.settings.endpointing_ms) for c in calls(matrix(axes, agent={"routes": routes}))
    }

    assert placed == {("fixed", 700), ("tuned", 300), ("tuned", 700)}
