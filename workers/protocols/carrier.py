"""What the carriers' media streams share: numbered JSON messages, with audio in base64."""

import hashlib
from abc import abstractmethod
from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import orjson

from presets.g711 import decode_alaw, decode_ulaw, encode_alaw, encode_ulaw
from presets.model import FRAME_MS
from scenarios.recording import STRAY, Samples, Signalled
from workers.protocols.base import Audio, Clear, Dialect, FromAgent, Malformed, Mark, Setup
from workers.protocols.resampling import Resampler

MAX_MARK_NAME = 1000
_MAX_NOTED_STRAYS = 20
_G711 = {"g711-ulaw": (encode_ulaw, decode_ulaw), "g711-alaw": (encode_alaw, decode_alaw)}


class Carrier(Dialect):
    title: ClassVar[str]
    stream_key: ClassVar[str]
    sequence_key: ClassVar[str] = "sequence_number"
    stream_id: str

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._digits = hashlib.sha256(setup.id.encode()).hexdigest()
        self._g711 = _G711.get(setup.route.wire_codec)
        self._wire_hz = setup.route.rate_hz
        self._inbound = Resampler(self._wire_hz, setup.route.rate_hz)
        self._sequence = self._chunk = 0
        self._strays: set[str] = set()
        self._media = b""
        """A template, since this message is made 50 times a second."""

    @abstractmethod
    def _start(self) -> Sequence[bytes]: ...

    def encode(self, frames: Samples) -> Sequence[bytes]:
        rows = self._g711[0](frames) if self._g711 else np.ascontiguousarray(frames, "<i2")
        data, size = rows.tobytes(), rows[0].nbytes
        return [b2a_base64(data[at : at + size], newline=False) for at in range(0, len(data), size)]

    def opening(self) -> Sequence[bytes]:
        self._media = (
            f'{{"event":"media","{self.sequence_key}":"%d","{self.stream_key}":"{self.stream_id}",'
            '"media":{"track":"inbound","chunk":"%d","timestamp":"%d","payload":"%s"}}'
        ).encode()
        return self._start()

    def audio(self, payload: bytes) -> Sequence[bytes]:
        timestamp_ms = self._chunk * FRAME_MS
        self._sequence += 1
        self._chunk += 1
        return [self._media % (self._sequence, self._chunk, timestamp_ms, payload)]

    def mark(self, name: str) -> Sequence[bytes]:
        return [self._message("mark", mark={"name": name})]

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if not is_text:
            return [Malformed(f"the agent sent a binary frame, and {self.title} takes only JSON text")]
        try:
            body = orjson.loads(message)
            event = self._read(body, at_ms)
        except ValueError as error:  # broken JSON or broken base64
            return [Malformed(f"the agent sent a message that cannot be decoded: {error}")]
        if event is None:
            return []
        if isinstance(event, Malformed | Signalled) or self._is_ours(body.get(self.stream_key)):
            return [event]
        return [Malformed(f"the agent's {body['event']} message lacks this stream's {self.stream_key}")]

    def _is_ours(self, stream_id: object) -> bool:
        """An agent is not failed for leaving it out, unless the carrier is known to insist."""
        return stream_id is None or stream_id == self.stream_id

    def _read(self, body: object, at_ms: float) -> FromAgent | None:
        # Nearly every message is this one, and a mapping pattern costs as much as decoding it.
        media = body.get("media") if type(body) is dict and body.get("event") == "media" else None
        if type(media) is dict and type(payload := media.get("payload")) is str:
            return self._sound(a2b_base64(payload, strict_mode=True))
        match body:
            case {"event": "mark", "mark": {"name": str(name)}} if len(name) <= MAX_MARK_NAME:
                return Mark(name)
            case {"event": "clear"}:
                return Clear()
            case {"event": "media" | "mark" as event}:
                field = "media.payload" if event == "media" else "mark.name"
                return Malformed(f"the agent's {event} message has no valid {field}")
        return self._unknown(body, "media, mark and clear", at_ms)

    def _unknown(self, body: object, known: str, at_ms: float) -> Malformed | Signalled | None:
        """A carrier ignores it and the call goes on, so it is a fault only if audio is lost with it."""
        fields = body if isinstance(body, dict) else {}
        event = fields.get("event")
        sent = f"the event {event[:40]!r}" if isinstance(event, str) else "JSON that names no event"
        if fields.keys() & {"media", "payload", "audio"}:
            return Malformed(f"the agent sent audio in {sent}, and {self.title} takes {known}")
        if sent in self._strays or len(self._strays) >= _MAX_NOTED_STRAYS:
            return None
        self._strays.add(sent)
        detail = f"the agent sent {sent}, which was ignored, as {self.title} takes {known}"
        return Signalled(at_ms, "agent", STRAY, {"detail": detail})

    def _sound(self, data: bytes) -> FromAgent:
        if data.startswith(b"RIFF") and data[8:12] == b"WAVE":
            return Malformed(f"the agent's audio has a WAV header, and {self.title} takes bare samples")
        if self._g711:
            return Audio(self._g711[1](np.frombuffer(data, np.uint8)))
        return self._linear(data, self._wire_hz)

    def _linear(self, data: bytes, rate_hz: int) -> FromAgent:
        if len(data) % 2:
            return Malformed(
                f"the agent's audio has an odd number of bytes, and {self.title} takes 16-bit PCM"
            )
        if self._inbound.from_hz != rate_hz:
            self._inbound = Resampler(rate_hz, self.setup.route.rate_hz)
        return Audio(self._inbound.process(np.frombuffer(data, "<i2")))

    def _message(self, event: str, **fields: object) -> bytes:
        self._sequence += 1
        return orjson.dumps({"event": event, **self._envelope(), **fields})

    def _envelope(self) -> dict[str, object]:
        return {self.sequence_key: str(self._sequence), self.stream_key: self.stream_id}
