"""What the platforms' dialects share."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson

from presets.g711 import decode_ulaw, encode_ulaw
from scenarios.record.recording import Samples
from workers.protocols.base import USUAL_WAIT_S, Malformed, Refused, provider_trouble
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


FULL = re.compile("concurren", re.IGNORECASE)
_CLEAN_CLOSE = re.compile(r"close code (?:1000|0)\b")


def cut_off(why: str) -> Refused:
    """The platform, and not the agent that it runs, ended the call."""
    if FULL.search(why):
        fix = "lower agent.max_concurrent_calls, or raise the limit"
        return Refused(f"the account has too many calls at once. Fix: {fix}", USUAL_WAIT_S)
    fix = "look the call up in the platform's log, and check the account and the agent's id"
    return provider_trouble(why) or Refused(f"the platform ended the call ({why[:300]}). Fix: {fix}")


def unless_clean(detail: str) -> Refused | None:
    """An agent cannot break the platform's socket. When it hangs up, that closes with no error."""
    return None if _CLEAN_CLOSE.match(detail) else cut_off(detail)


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
