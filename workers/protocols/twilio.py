"""Twilio Media Streams, from the carrier's side."""

import hashlib
from binascii import a2b_base64, b2a_base64
from collections.abc import Mapping, Sequence

import numpy as np
import orjson

from presets.g711 import decode_ulaw, encode_ulaw
from presets.model import FRAME_MS
from scenarios.recording import Samples
from workers.protocols.base import Audio, Clear, Dialect, FromAgent, Malformed, Mark, Setup

MAX_MARK_NAME = 1000
_MEDIA = (
    b'{"event":"media","sequenceNumber":"%d","streamSid":"%s",'
    b'"media":{"track":"inbound","chunk":"%d","timestamp":"%d","payload":"%s"}}'
)


class Twilio(Dialect):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        digits = hashlib.sha256(setup.id.encode()).hexdigest()
        self._stream_sid = f"MZ{digits[:32]}"
        self._stream_sid_bytes = self._stream_sid.encode()
        self._call = {"accountSid": f"AC{'0' * 32}", "callSid": f"CA{digits[32:]}"}
        self._parameters = setup.route.parameters
        self._sequence = 0
        self._chunk = 0

    def encode(self, frames: Samples) -> Sequence[bytes]:
        return [b2a_base64(row.data, newline=False) for row in encode_ulaw(frames)]

    def opening(self) -> Sequence[bytes]:
        start = {
            "streamSid": self._stream_sid,
            **self._call,
            "tracks": ["inbound"],
            "customParameters": self._parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        }
        connected = orjson.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"})
        return [connected, self._message("start", start)]

    def audio(self, payload: bytes) -> Sequence[bytes]:
        timestamp_ms = self._chunk * FRAME_MS
        self._sequence += 1
        self._chunk += 1
        return [_MEDIA % (self._sequence, self._stream_sid_bytes, self._chunk, timestamp_ms, payload)]

    def key(self, key: str) -> Sequence[bytes]:
        return [self._message("dtmf", {"track": "inbound_track", "digit": key})]

    def mark(self, name: str) -> Sequence[bytes]:
        return [self._message("mark", {"name": name})]

    def closing(self) -> Sequence[bytes]:
        return [self._message("stop", self._call)]

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if not is_text:
            return [Malformed("the agent sent a binary frame, and Twilio takes only JSON text")]
        try:
            body = orjson.loads(message)
            event = _read(body)
        except ValueError as error:  # broken JSON or broken base64
            return [Malformed(f"the agent sent a message that cannot be decoded: {error}")]
        if isinstance(event, Malformed) or body.get("streamSid") == self._stream_sid:
            return [event]
        return [Malformed(f"the agent's {body['event']} message lacks this stream's streamSid")]

    def _message(self, event: str, body: Mapping[str, object]) -> bytes:
        self._sequence += 1
        envelope = {"event": event, "sequenceNumber": str(self._sequence), "streamSid": self._stream_sid}
        return orjson.dumps({**envelope, event: body})


def _read(body: object) -> FromAgent:
    match body:
        case {"event": "media", "media": {"payload": str(payload)}}:
            data = a2b_base64(payload, strict_mode=True)
            if data.startswith(b"RIFF") and data[8:12] == b"WAVE":
                return Malformed("the agent's audio has a WAV header, and Twilio takes bare mu-law")
            return Audio(decode_ulaw(np.frombuffer(data, np.uint8)))
        case {"event": "mark", "mark": {"name": str(name)}} if len(name) <= MAX_MARK_NAME:
            return Mark(name)
        case {"event": "clear"}:
            return Clear()
        case {"event": "media" | "mark" as event}:
            field = "media.payload" if event == "media" else "mark.name"
            return Malformed(f"the agent's {event} message has no valid {field}")
        case {"event": str(event)}:
            return Malformed(
                f"the agent sent the event {event[:40]!r}, and Twilio takes media, mark and clear"
            )
    return Malformed("the agent sent JSON that names no event")
