"""Plain PCM over WebSocket: binary frames are audio, and text frames are optional JSON."""

from collections.abc import Sequence

import numpy as np
import orjson
from pydantic import ValidationError

from orchestrator.plan.protocols.pcm import PcmOptions
from scenarios.record.recording import Cleared, Samples
from scenarios.record.trace import EVENT_TYPES, TRACE_EVENT
from workers.protocols.base import Audio, Binary, Clear, Dialect, FromAgent, Malformed, Mark, Setup, Traced
from workers.protocols.carriers import MAX_MARK_NAME
from workers.protocols.resampling import Resampler

MAX_TEXT_BYTES = 256 * 1024
MAX_DEPTH = 20


class Pcm(Dialect):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._options = options = PcmOptions.model_validate(setup.route.options)
        rate_hz = setup.route.rate_hz
        self._to_agent = Resampler(rate_hz, options.rate_hz) if options.rate_hz != rate_hz else None
        self._from_agent = Resampler(options.agent_rate_hz, rate_hz)
        self._half_sample = b""

    def encode(self, frames: Samples) -> Sequence[bytes]:
        return [Binary(row.data) for row in np.ascontiguousarray(frames, "<i2")]

    def opening(self) -> Sequence[bytes]:
        rates = {"rate_hz": self._options.rate_hz, "output_rate_hz": self._options.agent_rate_hz}
        return self._text("start", call_id=self.setup.id, **rates, parameters=self.setup.route.parameters)

    def audio(self, payload: bytes) -> Sequence[bytes]:
        if self._to_agent is None:
            return [payload]
        return [Binary(self._to_agent.process(np.frombuffer(payload, "<i2")).astype("<i2").data)]

    def key(self, key: str) -> Sequence[bytes]:
        return self._text("dtmf", digit=key)

    def mark(self, name: str) -> Sequence[bytes]:
        return self._text("mark", name=name)

    def cleared(self, cleared: Cleared) -> Sequence[bytes]:
        return self._text("cleared", dropped_ms=cleared.dropped_ms)

    def closing(self) -> Sequence[bytes]:
        return self._text("stop")

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if not is_text:
            return self._sound(message)
        if len(message) > MAX_TEXT_BYTES:
            return [Malformed(f"the agent sent a text frame of over {MAX_TEXT_BYTES >> 10} KiB")]
        try:
            body = orjson.loads(message)
        except ValueError as error:
            return [Malformed(f"the agent sent a text frame that is not JSON: {error}")]
        match body:
            case {"type": "clear"}:
                self._half_sample = b""
                self._from_agent = Resampler(self._options.agent_rate_hz, self.setup.route.rate_hz)
                return [Clear(returns_marks=False)]
            case {"type": "mark", "name": str(name)} if len(name) <= MAX_MARK_NAME:
                return [Mark(name)]
            case {"type": "mark"}:
                return [Malformed("the agent's mark message has no valid name")]
            case {"type": str(kind)} if kind in EVENT_TYPES:
                return [_traced(body, at_ms)]
        return []  # The agent's own messages, meant for its own client.

    def _sound(self, data: bytes) -> Sequence[FromAgent]:
        if data.startswith(b"RIFF") and data[8:12] == b"WAVE":
            return [Malformed("the agent's audio has a WAV header, and pcm takes bare samples")]
        # A synthesiser's stream, passed on as it comes, may be cut within a sample.
        data = self._half_sample + data
        count = len(data) // 2
        self._half_sample = data[2 * count :]
        return [Audio(self._from_agent.process(np.frombuffer(data, "<i2", count)))] if count else []

    def _text(self, kind: str, **fields: object) -> Sequence[bytes]:
        return [] if self._options.audio_only else [orjson.dumps({"type": kind, **fields})]


def _traced(body: dict[str, object], at_ms: float) -> Traced | Malformed:
    """A bad event is not just dropped, since a check would misread its absence."""
    if _is_too_deep(body):
        return Malformed(f"the agent's {body['type']} event is more than {MAX_DEPTH} levels deep")
    try:
        return Traced(
            TRACE_EVENT.validate_python(body | {"at_ms": at_ms} if body.get("at_ms") is None else body)
        )
    except ValidationError as error:
        field = ".".join(map(str, error.errors(include_input=False)[0]["loc"][1:]))
        return Malformed(f"the agent's {body['type']} event has no valid {field[:80]}")


def _is_too_deep(value: object, depth: int = 1) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return depth > MAX_DEPTH or any(_is_too_deep(each, depth + 1) for each in inner)


OVER_WEBSOCKET = {"pcm": Pcm}
