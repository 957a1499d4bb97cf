"""As much of ElevenLabs', Vapi's and Retell's APIs as opens a call. Any key and any agent's id will do."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from aiohttp import web

from reference_agent.sessions.hosted import ELEVENLABS_PATH, VAPI_PATH, RegisteredCall

REGISTERED: dict[str, RegisteredCall] = {}
"""Retell's calls by id, the newest last."""
_MAX_REGISTERED = 2000
_NOT_LIVE = 4004


def vapi_settings(body: Any) -> dict[str, object]:
    overrides = body.get("assistantOverrides", {})
    waits = overrides.get("startSpeakingPlan", {}).get("transcriptionEndpointingPlan", {})
    seconds = {
        "endpointing_ms": waits.get("onNoPunctuationSeconds"),
        "commit_ms": overrides.get("stopSpeakingPlan", {}).get("voiceSeconds"),
    }
    rate_hz = int(body["transport"].get("audioFormat", {}).get("sampleRate", 16000))
    own = {name: round(value * 1000) for name, value in seconds.items() if value is not None}
    return {**overrides.get("variableValues", {}), **own, "sample_rate": rate_hz}


def retell_settings(body: Any) -> dict[str, object]:
    agent = body.get("agent_override", {}).get("agent", {})
    settings = dict(body.get("retell_llm_dynamic_variables", {}))
    if agent.get("stt_mode") == "custom":
        settings["endpointing_ms"] = agent["custom_stt_config"]["endpointing_ms"]
    return settings | ({"bargein": False} if agent.get("interruption_sensitivity") == 0 else {})


async def _settings(request: web.Request, read: Callable[[Any], dict[str, object]]) -> dict[str, object]:
    try:
        return read(await request.json())
    except (ValueError, TypeError, KeyError, AttributeError):
        text = '{"message": "the body is not a request for a call"}'
        raise web.HTTPBadRequest(text=text, content_type="application/json") from None


def _socket_url(request: web.Request, path: str, query: dict[str, Any]) -> str:
    return str(
        request.url.with_scheme("ws").with_path(path).with_query({k: str(v) for k, v in query.items()})
    )


async def _signed_url(request: web.Request) -> web.Response:
    return web.json_response({"signed_url": _socket_url(request, ELEVENLABS_PATH, dict(request.query))})


async def _create_call(request: web.Request) -> web.Response:
    url = _socket_url(request, VAPI_PATH, await _settings(request, vapi_settings))
    times = dict.fromkeys(("createdAt", "updatedAt"), datetime.now(UTC).isoformat())
    transport = {"provider": "vapi.websocket", "websocketCallUrl": url}
    return web.json_response(
        {"id": str(uuid4()), "orgId": "reference", **times, "transport": transport}, status=201
    )


async def _register_call(request: web.Request) -> web.Response:
    REGISTERED[id_ := f"call_{uuid4().hex}"] = RegisteredCall(await _settings(request, retell_settings))
    if len(REGISTERED) > _MAX_REGISTERED:
        del REGISTERED[next(iter(REGISTERED))]
    call = {"call_id": id_, "call_type": "phone_call", "call_status": "registered", "direction": "inbound"}
    agent = {"agent_id": "reference", "agent_version": 0, "from_number": "", "to_number": ""}
    return web.json_response(call | agent, status=201)


async def _monitor(request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(protocols=["bearer"], compress=False, timeout=1)
    await socket.prepare(request)
    call = REGISTERED.get(request.match_info["id"])
    if not call or not call.is_live:
        await socket.close(code=_NOT_LIVE)
        return socket

    async def tell() -> None:
        with suppress(ConnectionError):
            await socket.send_str('{"type":"transcript_snapshot","transcripts":[]}')
            while message := await call.told.get():
                await socket.send_str(message)
            await socket.send_str('{"type":"call_ended"}')
            await socket.close()

    telling = asyncio.create_task(tell())
    try:
        async for _ in socket:
            pass
    finally:
        telling.cancel()
    return socket


ROUTES = [
    web.get(f"{ELEVENLABS_PATH}/get-signed-url", _signed_url),
    web.post("/call", _create_call),
    web.post("/v2/register-phone-call", _register_call),
    web.get("/v2/monitor-call/{id}", _monitor),
]
