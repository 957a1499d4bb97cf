"""The voice webhook, against an agent that writes its TwiML and checks signatures with Twilio's own SDK."""

import asyncio
import json
import ssl
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
import trustme
from aiohttp import web
from twilio.request_validator import RequestValidator
from twilio.twiml.voice_response import Connect, VoiceResponse

from orchestrator.plan.placeholders import fill_route, secret_names
from tests.support.conformance import order, place_together, planned
from tests.support.stopwatch import Stopwatch
from workers.realtime.messages import Finished
from workers.realtime.process import CallProcess

SECRETS = {"TWILIO": "the auth token", "KEY": "the key"}
SIGNED = {"auth_token": "{secret.TWILIO}"}
KEYED = {"headers": {"X-Key": "{secret.KEY}"}}
CA = trustme.CA()


class Agent:
    """Answers 403 to a bad signature, on the webhook and on the upgrade."""

    def __init__(self, *, token=None, public=None, stream=None, answer=None):
        self.token, self.public, self.stream, self.answer = token, public, stream, answer
        self.forms, self.upgrades, self.starts = [], [], []

    def _require_signature(self, request, url, form):
        signature = request.headers.get("X-Twilio-Signature", "")
        if self.token and not RequestValidator(self.token).validate(url, form, signature):
            raise web.HTTPForbidden

    def _stream_url(self):
        return self.stream or f"{self.public or self.origin}/ws/7".replace("http", "ws", 1)

    async def voice(self, request):
        self.forms.append(form := await request.post())
        self._require_signature(request, (self.public or self.origin) + request.raw_path, form)
        if self.answer:
            return web.Response(**self.answer)
        twiml, connect = VoiceResponse(), Connect()
        twiml.say("One moment")
        stream = connect.stream(url=self._stream_url())
        stream.parameter(name="from", value="<é & ü>")
        stream.parameter(name="mode", value="the agent's")
        twiml.append(connect)
        return web.Response(text=str(twiml), content_type="text/xml")

    async def ws(self, request):
        self.upgrades.append(request.headers)
        self._require_signature(request, self._stream_url(), {})
        socket, stopwatch = web.WebSocketResponse(), Stopwatch()
        await socket.prepare(request)
        async for message in socket:
            if "start" in (body := json.loads(message.data)):
                self.starts.append(body["start"])
            for answer in stopwatch.receive(message.data):
                await socket.send_str(answer)
        return socket


@contextmanager
def served(agent, ca=None):
    loop, app, tls = asyncio.new_event_loop(), web.Application(), None
    app.add_routes([web.post("/voice", agent.voice), web.get("/ws/7", agent.ws)])
    if ca:
        ca.issue_cert("127.0.0.1").configure_cert(tls := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
    runner = web.AppRunner(app, shutdown_timeout=1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start())
    agent.origin = f"{'https' if ca else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    agent.ws_origin = agent.origin.replace("http", "ws")
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield agent
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture(scope="module")
def call():
    with pytest.MonkeyPatch.context() as patch, CA.cert_pem.tempfile() as ca_file:
        patch.setenv("SSL_CERT_FILE", ca_file)
        patch.setenv("TALKOVER_ALLOWED_HOSTS", "agent.example")
        for name, value in SECRETS.items():
            patch.setenv(f"TALKOVER_SECRET_{name}", value)
        with CallProcess() as process:

            def place(url, *, guarded=False, options=None, **more):
                written = {"protocol": "twilio", "url": url, "options": options or {}, **more}
                route = planned(written)[1].route
                dial = order("a", written, guarded=guarded, secret_names=frozenset(secret_names(route)))
                route = fill_route(route, call_id="a", secrets=SECRETS.get)
                rules = replace(dial.rules, limits=dial.rules.limits.model_copy(update={"max_call_s": 0.2}))
                return place_together(process, [replace(dial, route=route, rules=rules)])["a"]

            yield place


@pytest.mark.parametrize("ca", [None, CA], ids=["plain", "tls"])
def test_twilios_validator_accepts_the_webhook_and_the_upgrade_and_the_twiml_is_followed(call, ca):
    with served(Agent(token=SECRETS["TWILIO"]), ca) as agent:
        options = SIGNED | {"to_number": "+4420 7946 é&="}
        report = call(
            f"{agent.origin}/voice?a=%7E+b&c=%2F", options=options, parameters={"mode": "ours"}, **KEYED
        )

    assert isinstance(report, Finished), report
    [form], [start], [upgrade] = agent.forms, agent.starts, agent.upgrades
    assert (form["CallSid"], form["To"]) == (start["callSid"], options["to_number"])
    assert start["customParameters"] == {"from": "<é & ü>", "mode": "ours"}
    assert (upgrade["X-Key"], upgrade["User-Agent"]) == (SECRETS["KEY"], "talkover")


def test_a_stream_that_is_dialled_directly_is_signed_too(call):
    with served(Agent(token=SECRETS["TWILIO"])) as agent:
        assert isinstance(call(f"{agent.ws_origin}/ws/7", options=SIGNED), Finished)
        assert "HTTP 403" in call(f"{agent.ws_origin}/ws/7").reason


def test_an_agent_behind_a_tunnel_is_dialled_locally_and_signed_for_its_public_address(call):
    with served(Agent(token=SECRETS["TWILIO"], public="https://tunnel.invalid")) as agent:
        options = SIGNED | {"stream_url": agent.ws_origin}
        refused = call(f"{agent.origin}/voice", options=options)
        taken = call(f"{agent.origin}/voice", options=options | {"public_url": f"{agent.public}/voice"})

    assert "HTTP 403. Fix: check options.auth_token, and that options.public_url" in refused.reason
    assert isinstance(taken, Finished), taken


@pytest.mark.parametrize("path", ["https://{}/voice", "wss://{}/ws/7"])
def test_a_certificate_from_another_ca_is_refused(call, path):
    with served(Agent(), trustme.CA()) as agent:
        report = call(path.format(agent.origin.removeprefix("https://")))

    assert "its certificate is not trusted" in report.reason
    assert agent.forms == agent.upgrades == []


def test_a_stream_elsewhere_gets_the_routes_secrets_only_if_the_user_names_it(call):
    with served(Agent()) as other, served(Agent(stream=f"{other.ws_origin}/ws/7")) as agent:
        url, secret = f"{agent.origin}/voice", {"parameters": {"key": "is {secret.KEY}"}}
        assert isinstance(call(url, **KEYED), Finished)
        assert "the route's parameters hold a secret" in call(url, **secret).reason
        assert isinstance(call(url, options={"stream_url": other.ws_origin}, **KEYED, **secret), Finished)

    assert [headers.get("X-Key") for headers in other.upgrades] == [None, SECRETS["KEY"]]


def test_the_service_does_not_follow_twiml_to_a_host_that_it_may_not_reach(call):
    with served(Agent()) as other, served(Agent(stream=f"{other.ws_origin}/ws/7")) as agent:
        report = call(f"{agent.origin}/voice", guarded=True)

    assert "the service may not connect to 127.0.0.1:" in report.reason
    assert other.upgrades == []


@pytest.mark.parametrize(
    ("answer", "named", "unreachable", "wait_s"),
    [
        ({"status": 429, "headers": {"Retry-After": "3"}}, "HTTP 429", False, 3),
        ({"status": 503}, "HTTP 503", False, 0),
        ({"status": 307, "headers": {"Location": "/voice"}}, "HTTP 307", True, None),
        ({"text": "x" * 5_000_000}, "over 64 KiB", True, None),
        ({"text": "<Response><Reject/></Response>"}, "<Reject>", False, None),
        ({"text": "{}"}, "not TwiML", True, None),
    ],
    ids=["busy", "starting", "redirect", "huge", "rejected", "json"],
)
def test_an_answer_that_leads_to_no_stream_is_named(call, answer, named, unreachable, wait_s):
    with served(Agent(answer=answer)) as agent:
        report = call(f"{agent.origin}/voice")

    assert named in report.reason
    assert (report.unreachable, report.retry_after_s, len(agent.forms)) == (unreachable, wait_s, 1)
