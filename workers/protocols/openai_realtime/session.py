"""The session that a call asks for, and what the server says that it got."""

from copy import deepcopy
from typing import Any

from pydantic import ValidationError

from orchestrator.plan.protocols.openai_realtime import RealtimeOptions
from orchestrator.plan.spec import AgentSettings
from scenarios.trace import Config

PCM_HZ = 24000
TRANSCRIBER = "gpt-transcribe"


def interrupts(settings: AgentSettings) -> bool:
    return settings.bargein is not False and settings.kill_on_barge_in is not False


def session_for(options: RealtimeOptions, settings: AgentSettings) -> dict[str, Any]:
    session: dict[str, Any] = {"type": "realtime", **deepcopy(options.session)}
    if options.instructions is not None:
        session["instructions"] = options.instructions
    audio, rate = session.setdefault("audio", {}), {"rate": PCM_HZ} if options.audio_format == "pcm" else {}
    for direction in ("input", "output"):
        audio.setdefault(direction, {})["format"] = {"type": f"audio/{options.audio_format}", **rate}
    audio["input"].setdefault("transcription", {"model": TRANSCRIBER})
    turns = audio["input"].setdefault("turn_detection", {})
    turns.setdefault("type", "server_vad")
    turns |= {"create_response": True, "interrupt_response": interrupts(settings)}
    if settings.endpointing_ms is not None:
        turns["silence_duration_ms"] = settings.endpointing_ms
    return session


def other_format(session: object, options: RealtimeOptions) -> str | None:
    """A format in force that is not the one asked for, and would turn the call to noise."""
    for direction in ("input", "output"):
        kind, rate_hz = (_at(session, "audio", direction, "format", name) for name in ("type", "rate"))
        if kind not in (None, f"audio/{options.audio_format}"):
            return f"{kind!s:.40} for {direction}"
        if options.audio_format == "pcm" and rate_hz not in (None, PCM_HZ):
            return f"{rate_hz!s:.40} Hz for {direction}"
    return None


def config_of(session: object, at_ms: float) -> Config | None:
    """None if the server's values make no sense."""
    turns = _at(session, "audio", "input", "turn_detection")
    more = {
        "model": _at(session, "model"),
        "turn_detection": _at(turns, "type"),
        **{name: _at(turns, name) for name in ("interrupt_response", "threshold", "eagerness")},
    }
    known = {
        "at_ms": at_ms,
        "bargeintype": "speech" if turns else None,
        "supported_bargeintypes": ["speech"],
        "endpointing_ms": _at(turns, "silence_duration_ms"),
    }
    try:
        return Config.model_validate(
            known | {name: value for name, value in more.items() if isinstance(value, str | int | float)}
        )
    except ValidationError:
        return None


def _at(value: object, *path: str) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value
