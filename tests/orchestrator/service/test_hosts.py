"""These check strings. Nothing is resolved or connected to."""

import os
from contextlib import suppress

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from picows.url import parse_url

from orchestrator.errors import InputError
from orchestrator.service.hosts import check_lists, require_allowed, require_route_allowed
from orchestrator.settings import Settings
from tests.support.specs import make_route


@pytest.fixture(autouse=True)
def _no_lists(monkeypatch):
    for name in os.environ:
        if name.startswith(("TALKOVER_HOSTS_FOR_", "TALKOVER_ALLOWED_")):
            monkeypatch.delenv(name)


def refusal(url, listed=None, secrets=()):
    try:
        require_allowed(url, secrets, Settings(allowed_hosts=listed), field="url")
    except InputError as error:
        return str(error)
    return None


@pytest.mark.parametrize("scheme", ["ws", "https"])
@pytest.mark.parametrize(
    ("listed", "admitted", "refused"),
    [
        (None, "localhost LOCALHOST:9 127.8.0.1 [::1]:9", "localhost. a.localhost 0.0.0.0 [::] 192.0.2.1"),
        ("Agent.test", "agent.test AGENT.test:9", "agent.test. a.agent.test myagent.test localhost"),
        ("*.agent.test", "a.agent.test a.b.agent.test", "agent.test myagent.test a.agent.test.other.test"),
        ("agent.test:9, other.test,", "agent.test:9 agent.test:09 other.test", "agent.test agent.test:90"),
        ("192.0.2.7", "192.0.2.7 [::ffff:192.0.2.7] [::ffff:c000:207]", "192.0.2.70 192.0.2.7.test"),
        ("192.0.2.0/25:9", "192.0.2.127:9", "192.0.2.128:9 192.0.2.1 [::c000:201]:9"),
        ("2001:db8::7", "[2001:DB8:0:0:0:0:0:7]:9", "[2001:db8::70]"),
        ("[2001:db8::/32]:9", "[2001:db8:1::1]:9", "[2001:db9::1]:9 [2001:db8::1]"),
        ("::/0", "[2001:db8::1]", "[::ffff:192.0.2.7] agent.test"),
        ("*:9", "agent.test:9 192.0.2.1:9 [::1]:9", "agent.test"),
    ],
)
def test_an_entry_admits_what_it_names_and_no_more(scheme, listed, admitted, refused):
    for host in admitted.split():
        assert refusal(f"{scheme}://{host}/x?y={{call_id}}", listed) is None, host
    for host in refused.split():
        assert "TALKOVER_ALLOWED_HOSTS" in refusal(f"{scheme}://{host}/x", listed), host


@pytest.mark.parametrize(("scheme", "port"), [("ws", 80), ("WSS", 443), ("http", 80), ("HTTPS", 443)])
def test_a_url_with_no_port_has_that_of_its_scheme(scheme, port):
    assert refusal(f"{scheme}://agent.test", f"agent.test:{port}") is None
    assert f"add agent.test:{port} to" in refusal(f"{scheme}://agent.test", "agent.test:9")


@pytest.mark.parametrize("scheme", ["ws", "http"])
@pytest.mark.parametrize(
    "host",
    [
        *("2130706433", "0x7f.1", "0x7f000001", "127.1", "0177.0.0.1", "127.0.0.1.", "127.0.0.256"),
        *("agent.test@other.test", "other.test:{secret.A}@agent.test", "other.test\\@agent.test"),
        *("other.test\\.agent.test", "other.test#.agent.test", "agent%2etest", "agent\t.test", "agent..test"),
        *("{secret.A}.agent.test", "{call_id}.agent.test", "agent.test:{secret.A}", "agent.test:+80"),
        *("agent\u3002test", "\u212a.test", "fa\xdf.test", "agent.test:\u0668\u0660", "agent.test\n"),
        *("[::1%25lo]", "[::1]agent.test", "agent.test[::1]", "[127.0.0.1]", "[v1.agent.test]", "::1"),
        *("", ":80", "agent.test:0", "agent.test:00", "agent.test:65536", "agent.test:", "a" * 64 + ".test"),
    ],
)
def test_a_spelling_that_parsers_may_read_differently_is_refused_even_under_a_star(scheme, host):
    assert "not written in a way" in refusal(f"{scheme}://{host}/", "*")


_PIECES = ["agent.test", "AGENT.test", "other.test", "80", "9", *"@:/\\?#.[]%; \t\n\u3002\uff0f"]
_ONLY_AGENT = Settings(allowed_hosts="agent.test:80")


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(*[st.lists(st.sampled_from(_PIECES), max_size=3).map("".join)] * 2)
def test_whatever_is_admitted_is_the_listed_host_to_the_libraries_that_connect(before, after):
    rest = f"://{before}agent.test{after}"
    with suppress(InputError):
        require_allowed("ws" + rest, (), _ONLY_AGENT, field="")
        dialled = parse_url("ws" + rest)
        assert (dialled.host, dialled.port) == ("agent.test", 80)
        assert dialled.netloc.lower() in ("agent.test", "agent.test:80")  # Sent as the Host header.
    with suppress(InputError):
        require_allowed("http" + rest, (), _ONLY_AGENT, field="")
        assert httpx.URL("http" + rest).netloc == b"agent.test"


def test_a_secret_needs_its_own_list_as_well(monkeypatch):
    monkeypatch.setenv("TALKOVER_HOSTS_FOR_SECRET_A", "agent.test")

    assert refusal("ws://agent.test", "*", ["A"]) is None
    assert refusal("ws://localhost", "*", ["B"]) is None
    assert "TALKOVER_HOSTS_FOR_SECRET_A" in refusal("ws://localhost", "*", ["A"])
    assert "TALKOVER_HOSTS_FOR_SECRET_B" in refusal("ws://agent.test", "*", ["A", "B"])
    assert "TALKOVER_ALLOWED_HOSTS" in refusal("ws://agent.test", None, ["A"])


def test_a_refusal_reads_the_same_whether_or_not_the_secret_exists(monkeypatch):
    without = refusal("ws://agent.test", "*", ["A"])
    monkeypatch.setenv("TALKOVER_SECRET_A", "value")
    monkeypatch.setenv("TALKOVER_HOSTS_FOR_SECRET_A", "other.test")

    assert without is not None
    assert refusal("ws://agent.test", "*", ["A"]) == without


@pytest.mark.parametrize("host", ["other.test", "agent.test/@other.test", "agent.test?", "{secret.A}", ""])
def test_a_routes_host_header_must_be_listed_too(host):
    listed = Settings(allowed_hosts="agent.test, 127.0.0.1")
    require_route_allowed(make_route(url="ws://127.0.0.1/", headers={"hOST": "agent.test"}), listed)

    with pytest.raises(InputError, match=r"phone\.headers\.hOST"):
        require_route_allowed(make_route(url="ws://127.0.0.1/", headers={"hOST": host}), listed)


@pytest.mark.parametrize(
    "entry",
    [
        "ws://a.test",
        "a.test/ws",
        "a.test b.test",
        "a*.test",
        "*.",
        "192.0.2.1/24",
        "192.0.2.*",
        "a:0",
        "127.1",
    ],
)
def test_a_malformed_list_admits_nothing_and_is_named(entry, monkeypatch):
    assert f"TALKOVER_ALLOWED_HOSTS: {entry!r}" in refusal("ws://localhost", f"localhost, {entry}")

    monkeypatch.setenv("TALKOVER_HOSTS_FOR_SECRET_A", entry)
    with pytest.raises(InputError, match="TALKOVER_HOSTS_FOR_SECRET_A"):
        check_lists(Settings())
