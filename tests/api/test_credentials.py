"""Credentials that are written out: refused in a new matrix, and masked in one that is stored."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.placeholders import fill_route
from orchestrator.plan.planner import plan_matrix
from orchestrator.store.service.schedules import add_schedule, get_schedule
from tests.support.cli import talkover
from tests.support.housekeeping import MATRIX, YEARLY, context_on, make_due
from tests.support.rest import client_on
from tests.support.stored import rows
from workers.housekeeping.loop import fire_due
from workers.jobs.orders import fit_to_keep
from workers.realtime.messages import Failed

KEY = "Zx81mQv7Lp02"
URL = "ws://127.0.0.1:8765/ws"


def with_route(**route):
    return MATRIX | {"agent": {"name": "bot", "routes": {"a": {"protocol": "twilio", "url": URL} | route}}}


def with_tool(authorization):
    tools = [{"type": "mcp", "headers": {"Authorization": authorization}}]
    return {"protocol": "openai-realtime", "options": {"session": {"tools": tools}}}


WRITTEN_OUT = [
    ({"headers": {"Authorization": f"Bearer {KEY}"}}, 'Authorization: "Bearer {secret.NAME}"'),
    ({"headers": {"X-Api-Key": KEY}}, 'X-Api-Key: "{secret.NAME}"'),
    ({"headers": {"Ocp-Apim-Subscription-Key": KEY}}, "{secret.NAME}"),
    ({"headers": {"Cookie": f"session={KEY}"}}, 'Cookie: "{secret.NAME}"'),
    ({"headers": {"X-Tenant": f"sk-proj-{KEY}{KEY}"}}, "{secret.NAME}"),
    ({"parameters": {"authToken": KEY}}, 'authToken: "{secret.NAME}"'),
    ({"parameters": {"token": {"axis": "scenario", "values": {"interrupt": KEY}}}}, "{secret.NAME}"),
    ({"parameters": {"config": json.dumps({"api_key": KEY})}}, "{secret.NAME}"),
    ({"parameters": {"callback": f"https://me:{KEY}@crm.example/"}}, "{secret.NAME}"),
    ({"url": f"{URL}?v=1&key={KEY}"}, "key={secret.NAME}"),
    ({"url": f"{URL}?X-Amz-Signature={KEY}"}, "X-Amz-Signature={secret.NAME}"),
    ({"url": f"{URL}?code={3 * KEY}"}, "code={secret.NAME}"),
    (with_tool(f"Bearer {KEY}"), 'Authorization: "Bearer {secret.NAME}"'),
]


@pytest.mark.parametrize(("route", "line"), WRITTEN_OUT)
def test_a_credential_is_refused_with_the_line_to_write(route, line):
    with pytest.raises(InputError) as refused:
        plan_matrix(with_route(**route))

    (problem,) = refused.value.problems
    assert problem.field.startswith("agent.routes.a.")
    assert line in problem.fix
    assert KEY not in str(refused.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "hunter") for name in ("X-API-Key-V2", "api_key_prod", "token_value", "X-Auth-Header")),
        *((name, "hunter") for name in ("xapikey", "pass")),
        *((name, KEY) for name in ("SECRET_KEY_BASE", "api_keys", "voice_key")),
        ("callback", f"https://crm.example/?hapikey={KEY}"),
        ("Sec-WebSocket-Protocol", f"token, {KEY}"),
        ("Cookie", "a={secret.A}; sid=hunter"),
        ("Cookie", f"a={{secret.A}}; b={KEY}"),
    ],
)
def test_a_credential_is_known_under_a_longer_name_and_beside_other_values(name, value):
    with pytest.raises(InputError, match="a credential is written out"):
        plan_matrix(with_route(headers={name: value}))


def test_a_choice_or_a_pointer_is_no_credential():
    parameters = {"voice_key": "alloy", "prompt_key": "greeting", "api_key_id": KEY, "high_pass": 300}
    headers = {"Cookie": "s={secret.S}; lang=en", "Sec-WebSocket-Protocol": "token, {secret.S}"}

    assert plan_matrix(with_route(parameters=parameters, headers=headers)).secret_names == {"S"}


def test_what_only_sounds_like_one_is_accepted():
    parameters = {"max_tokens": 200, "skip_auth": True, "keyword": "stop", "code": "en-US", "monkey": "yes!"}
    headers = {"Idempotency-Key": "abc-123", "X-Session-Token": "{call_id}", "Cookie": "s={secret.S}"}

    assert plan_matrix(with_route(parameters=parameters, headers=headers)).secret_names == {"S"}


def test_a_secret_deep_in_an_option_is_filled_in_and_held_to_its_hosts():
    plan = plan_matrix(with_route(**with_tool("Bearer {secret.MCP}")))

    route = fill_route(next(plan.calls()).route, call_id="c", secrets={"MCP": KEY}.__getitem__)

    assert route.options["session"]["tools"][0]["headers"] == {"Authorization": f"Bearer {KEY}"}
    assert plan.secret_names == plan.destinations[0].secret_names == {"MCP"}


@pytest.mark.parametrize("route", [route for route, _ in WRITTEN_OUT])
def test_a_stored_schedule_keeps_running_and_its_credential_is_shown_nowhere(lite_db, tmp_path, route):
    matrix = with_route(**route) | {"webhook": {"url": f"http://127.0.0.1/hook?sig={KEY}", "secret": "HOOK"}}
    stored = add_schedule(lite_db, name="old", cron=YEARLY, timezone="UTC", matrix=matrix, paused=False)
    make_due(lite_db)

    fire_due(context_on(lite_db, tmp_path), lambda: None)

    run_id = get_schedule(lite_db, stored.id)[0].last_run_id
    assert any(KEY in body for (body,) in rows(lite_db, "SELECT body FROM spec_parts"))
    with client_on(lite_db, tmp_path) as client:
        for path in (f"/v1/schedules/{stored.id}", f"/v1/calls/{run_id}-1", f"/calls/{run_id}-1"):
            shown = client.get(path).raise_for_status().text
            assert KEY not in shown
            assert "***" in shown


def test_a_stored_credential_that_the_agent_quotes_is_masked():
    spec = next(plan_matrix(MATRIX).calls())
    route = spec.route.model_copy(update={"headers": {"Authorization": f"Bearer {KEY}"}})

    kept = fit_to_keep(Failed("a", f"no such key: {KEY}", False), spec.model_copy(update={"route": route}))

    assert kept.reason == "no such key: ***"


@contextmanager
def quoting_its_request():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            body = f"unauthorised: {self.path} or {self.path.partition('=')[2]}".encode()
            self.send_response(401)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/text"
        finally:
            server.shutdown()


def test_an_agent_that_quotes_its_request_leaks_neither_secret_nor_query(tmp_path):
    reports = [f"--{kind}=report.{kind}" for kind in ("json", "junit", "markdown", "html")]
    with quoting_its_request() as url:
        route = {"protocol": "text", "url": url + "?token={secret.K}&tenant=acme"}
        matrix = with_route(**route) | {"matrix": {"scenario": "speakable-reply"}}
        (tmp_path / "m.yaml").write_text(json.dumps(matrix))
        code, output = talkover(
            tmp_path, "run", "m.yaml", *reports, env={"TALKOVER_SECRET_K": "aB3/x+Yz9Qw7Lm=="}
        )

    assert code == 3, output
    assert "unauthorised: /text or {secret.K}" in output
    for shown in (output, *(file.read_text() for file in tmp_path.glob("report.*"))):
        assert "?token" not in shown
    for content in (output.encode(), *(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())):
        assert b"Yz9Qw7Lm" not in content
