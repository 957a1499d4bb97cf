"""OpenAI's Realtime API over WebSocket, where talkover is the client."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field, JsonValue, field_validator

from orchestrator.plan.protocols.base import AnyProtocol, Options, Protocol, Wire
from orchestrator.problems import child, refusal
from presets.model import BadValue

OPENAI_REALTIME = "openai-realtime"

_TURNS = ("audio", "input", "turn_detection")
_SECTIONS: tuple[tuple[str, ...], ...] = (("audio",), ("audio", "input"), ("audio", "output"), _TURNS)
_FORMAT = "talkover sets the audio's format", "remove it, and set options.audio_format"
# Each place in a session that talkover relies on, its allowed values, and the cause and fix for any other.
_RELIED_ON: tuple[tuple[tuple[str, ...], tuple[JsonValue, ...], str, str], ...] = (
    (("type",), ("realtime",), "only a realtime session speaks", "remove it"),
    (("output_modalities",), (["audio"],), "the agent would not speak", "remove it"),
    (("audio", "input", "format"), (), *_FORMAT),
    (("audio", "output", "format"), (), *_FORMAT),
    ((*_TURNS, "type"), ("server_vad", "semantic_vad"), "unknown", "write server_vad or semantic_vad"),
    ((*_TURNS, "create_response"), (True,), "the agent would never reply", "remove it"),
    (
        (*_TURNS, "interrupt_response"),
        (True,),
        "the matrix sets this",
        "remove it, and give the matrix bargein: false or kill_on_barge_in: false",
    ),
)
_BETA_FIELDS = {
    "turn_detection": "audio.input.turn_detection",
    "input_audio_transcription": "audio.input.transcription",
    "input_audio_format": "options.audio_format",
    "output_audio_format": "options.audio_format",
    "voice": "audio.output.voice",
    "modalities": "output_modalities",
}


class RealtimeOptions(Options):
    audio_format: Literal["pcm", "pcmu", "pcma"] = Field("pcm", description="The audio's format.")
    instructions: str | None = Field(None, description="The system prompt.")
    """Apart from `session`, so that it can take placeholders."""
    session: dict[str, JsonValue] = Field({}, description="More fields of `session.update`.")
    tool_results: dict[str, JsonValue] = Field(
        {}, description='Each tool\'s result, by name, in place of `{"status": "ok"}`. No tool is run.'
    )

    @field_validator("session")
    @classmethod
    def _can_be_tested(cls, session: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in sorted(session.keys() & _BETA_FIELDS.keys()):
            raise BadValue(f"{name} is a field of the beta API", f"use {_BETA_FIELDS[name]}")
        for path in _SECTIONS:
            if any(not isinstance(value, dict) for value in _found(session, path)):
                raise BadValue(f"{'.'.join(path)} is not a mapping", "give its fields, or leave it out")
        for path, allowed, cause, fix in _RELIED_ON:
            if any(value not in allowed for value in _found(session, path)):
                raise BadValue(f"{'.'.join(path)}: {cause}", fix)
        return session


def _found(value: JsonValue, path: tuple[str, ...]) -> list[JsonValue]:
    """The value at a path, or nothing. It may be null, which differs from leaving it out."""
    for name in path:
        if not isinstance(value, dict) or name not in value:
            return []
        value = value[name]
    return [value]


class _Realtime(Protocol[RealtimeOptions]):
    options = RealtimeOptions
    native_settings = frozenset(("endpointing_ms", "bargein", "kill_on_barge_in", "bargeintype"))
    max_parameter_chars = 2000

    def wire(self, options: RealtimeOptions) -> Wire:
        wires = {
            "pcm": Wire("pcm16", 16000),
            "pcmu": Wire("g711-ulaw", 8000),
            "pcma": Wire("g711-alaw", 8000),
        }
        return wires[options.audio_format]

    def check_settings(self, options: RealtimeOptions, settings: Mapping[str, object], field: str) -> None:
        if settings.get("bargeintype") == "hotword":
            cause = "the matrix asks for bargeintype hotword, and the Realtime API stops for any speech"
            raise refusal(field, cause, "remove hotword, or exclude it on this route with matrix.exclude")
        semantic = _found(options.session, (*_TURNS, "type")) == ["semantic_vad"]
        if semantic and settings.get("endpointing_ms") is not None:
            cause = "the matrix sets endpointing_ms, and semantic_vad has no threshold of silence"
            fix = "use server_vad, or remove endpointing_ms"
            raise refusal(child(field, "options", "session", *_TURNS, "type"), cause, fix)

    def why_no_keys(self, options: RealtimeOptions) -> str:
        return "the Realtime API takes no keys over WebSocket"


PROTOCOLS: dict[str, AnyProtocol] = {OPENAI_REALTIME: _Realtime()}
