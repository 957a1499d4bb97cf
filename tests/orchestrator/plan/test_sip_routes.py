import pytest

from orchestrator.errors import InputError
from orchestrator.plan.placeholders import fill_route
from orchestrator.service.hosts import require_route_allowed
from orchestrator.settings import Settings
from tests.support.conformance import planned


def route(**fields):
    return planned({"protocol": "sip", "url": "sip:agent@127.0.0.1"} | fields)[1].route


@pytest.mark.parametrize(
    "url",
    ["sip:pbx.example", "sip:+1555;ext=2@pbx.example:5080;user=phone", "SIP:a@[::1]:5060;transport=TCP"],
)
def test_a_sip_uri_is_a_routes_url(url):
    assert route(url=url).url == url


@pytest.mark.parametrize("url", ["sips:a@pbx.example", "sip:a@pbx.example;transport=TLS"])
def test_tls_is_on_port_5061_unless_another_is_given(url):
    require_route_allowed(route(url=url), Settings(allowed_hosts="pbx.example:5061"))
    with pytest.raises(InputError, match="may not connect"):
        require_route_allowed(route(url=url), Settings(allowed_hosts="pbx.example:5060"))


def test_g722_makes_a_wideband_call():
    wide = route(options={"codec": "g722"})

    assert (wide.wire_codec, wide.rate_hz) == ("g722", 16000)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"url": "sips:a@pbx.example", "protocol": "mrcp"}, "TLS is not supported"),
        ({"url": "sips:a@pbx.example;transport=udp"}, "can only be TLS"),
        ({"url": "sips:a:hunter2@pbx.example"}, "holds a credential"),
        ({"url": "sips:a@pbx.example", "options": {"proxy": "sip:edge.example"}}, "reached without it"),
        ({"options": {"srtp": True}}, "keys travel in the signalling"),
        ({"url": "sip://pbx.example"}, "no slashes"),
        ({"url": "ws://pbx.example"}, "sip:agent@127.0.0.1:5060"),
        ({"url": "sip:a@pbx.example:99999"}, "port from 1 to 65535"),
        ({"url": "sip:a:hunter2@pbx.example"}, "holds a credential"),
        ({"url": "sip:a@{secret.HOST}"}, "host"),
        ({"url": "sip:a@pbx.example;transport=sctp"}, "not udp, tcp or tls"),
        ({"url": "sip:a@pbx.example;maddr=other.example"}, "options.proxy"),
        ({"options": {"proxy": "edge.example"}}, "options.proxy"),
        ({"options": {"username": "a", "password": "hunter2"}}, "{secret.NAME}"),
        ({"options": {"username": "a"}}, "give both"),
        ({"options": {"caller_id": 15550100}}, "in quotes"),
        ({"options": {"codec": "opus"}}, "g722"),
        ({"headers": {"Via": "x"}}, "writes this header itself"),
        ({"parameters": {"a b": "x"}}, "cannot name a SIP header"),
        ({"parameters": {"a": "x", "X-A": "y"}}, "names the same one"),
        ({"parameters": {"a": "x\r\nVia: y"}}, "line break"),
        ({"parameters": {"a": "x" * 5000, "b": "x" * 5000}}, "SIP takes 8,000"),
    ],
)
def test_a_route_that_sip_cannot_carry_is_refused_with_its_fix(fields, words):
    with pytest.raises(InputError) as refused:
        route(**fields)

    assert words in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_a_secret_cannot_add_a_header():
    with pytest.raises(InputError, match="line break"):
        fill_route(route(parameters={"key": "{secret.K}"}), call_id="c", secrets=lambda _: "a\r\nVia: b")


def test_the_service_must_be_allowed_both_the_proxy_and_the_host_behind_it():
    through = route(url="sip:a@pbx.example", options={"proxy": "sip:edge.example:5080"})

    require_route_allowed(through, Settings(allowed_hosts="pbx.example:5060, edge.example:5080"))
    for listed in ("pbx.example", "edge.example"):
        with pytest.raises(InputError, match="may not connect"):
            require_route_allowed(through, Settings(allowed_hosts=listed))


@pytest.mark.parametrize(
    "setting",
    [
        {"sip_ports": "20000"},
        {"sip_ports": "30000-20000"},
        {"sip_address": "0.0.0.0"},
        {"sip_address": "a b"},
    ],
)
def test_a_bad_address_or_range_of_ports_names_its_variable(setting):
    with pytest.raises(InputError, match=f"TALKOVER_{next(iter(setting)).upper()}"):
        Settings(**setting)
