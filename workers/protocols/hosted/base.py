"""What the platforms' dialects share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson

from presets.g711 import decode_ulaw, encode_ulaw
from scenarios.record.recording import Samples
from workers.protocols.base import Malformed
from workers.protocols.resampling import Resampler


@dataclass(frozen=True)
class Request:
    """To the platform's API. With a body it is a POST."""

    path: str
    headers: dict[str, str]
    query: dict[str, str] = field(default_factory=dict)
    body: dict[str, Any] | None = None


def bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def given(**fields: Any) -> dict[str, Any]:
    """Those that say something. Even an empty section could replace what the agent has stored."""
    return {name: value for name, value in fields.items() if value is not None and value != {}}


def read_json(message: bytes) -> dict[str, Any] | Malformed:
    try:
        body = orjson.loads(message)
    except ValueError:
        return Malformed("the platform sent a text frame that is not JSON")
    return body if isinstance(body, dict) else Malformed("the platform sent JSON that is not an object")


def arguments_in(value: object) -> object:
    """A tool's arguments, which may come as JSON in a text. A model may write broken JSON."""
    try:
        return orjson.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


class Line:
    """Audio between the engine's rate and the wire's format, in one direction."""

    def __init__(self, engine_hz: int, wire_hz: int, *, ulaw: bool = False) -> None:
        self._engine_hz, self._wire_hz, self._ulaw = engine_hz, wire_hz, ulaw
        self.restart()

    def restart(self) -> None:
        self._out = Resampler(self._engine_hz, self._wire_hz)
        self._in = Resampler(self._wire_hz, self._engine_hz)
        self._half_sample = b""

    def encode(self, payload: bytes) -> bytes:
        samples = self._out.process(np.frombuffer(payload, np.int16))
        return (encode_ulaw(samples) if self._ulaw else samples.astype("<i2")).tobytes()

    def decode(self, data: bytes) -> Samples:
        if self._ulaw:
            return self._in.process(decode_ulaw(np.frombuffer(data, np.uint8)))
        # A synthesiser's stream, passed on as it comes, may be cut within a sample.
        data = self._half_sample + data
        count = len(data) // 2
        self._half_sample = data[2 * count :]
        return self._in.process(np.frombuffer(data, "<i2", count))
