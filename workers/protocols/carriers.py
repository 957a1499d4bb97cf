"""The media streams of Twilio, Telnyx, Plivo and Exotel, from the carrier's side."""

import hashlib
from abc import abstractmethod
from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence
from typing import ClassVar
from uuid import UUID

import numpy as np
import orjson

from orchestrator.plan.protocols.carriers import ExotelOptions, TelnyxOptions, extra_headers
from presets.g711 import decode_alaw, decode_ulaw, encode_alaw, encode_ulaw
from presets.model import FRAME_MS
from scenarios.record.recording import STRAY, Cleared, Samples, Signalled
from workers.protocols.base import Audio, Clear, Dialect, FromAgent, Malformed, Mark, Refused, Setup
from workers.protocols.resampling import Resampler

# What the carriers' media streams share: numbered JSON messages, with audio in base64.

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
        if isinstance(event, (Malformed, Signalled)) or self._is_ours(body.get(self.stream_key)):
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


# Twilio Media Streams, from the carrier's side.

ACCOUNT_SID = f"AC{'0' * 32}"


class Twilio(Carrier):
    title, stream_key, sequence_key = "Twilio", "streamSid", "sequenceNumber"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.stream_id, self.call_sid = f"MZ{self._digits[:32]}", f"CA{self._digits[32:]}"
        self._call = {"accountSid": ACCOUNT_SID, "callSid": self.call_sid}

    def key(self, key: str) -> Sequence[bytes]:
        return [self._message("dtmf", dtmf={"track": "inbound_track", "digit": key})]

    def closing(self) -> Sequence[bytes]:
        return [self._message("stop", stop=self._call)]

    def _start(self) -> Sequence[bytes]:
        start = {
            "streamSid": self.stream_id,
            **self._call,
            "tracks": ["inbound"],
            "customParameters": self.setup.route.parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        }
        connected = orjson.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"})
        return [connected, self._message("start", start=start)]

    def _is_ours(self, stream_id: object) -> bool:
        return stream_id == self.stream_id


# Telnyx media streaming in its `rtp` mode, from the carrier's side.

_MP3_TAGS = (b"ID3\x03\x00", b"ID3\x04\x00")
# Of MPEG audio's layer III, by the second byte of a header less its last bit: a frame's samples, then the
# rates in Hz and the bit rates in kbit/s that the third byte chooses from.
_LOW_KBPS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MP3_VERSIONS = {
    0xFA: (1152, (44100, 48000, 32000), (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)),
    0xF2: (576, (22050, 24000, 16000), _LOW_KBPS),
    0xE2: (576, (11025, 12000, 8000), _LOW_KBPS),
}


class Telnyx(Carrier):
    title, stream_key = "Telnyx", "stream_id"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.stream_id = str(UUID(self._digits[:32], version=4))
        self._call = {"user_id": str(UUID(int=0)), "call_control_id": f"v3:{self._digits[32:]}"}
        self._has_spoken = False

    def key(self, key: str) -> Sequence[bytes]:
        return [self._message("dtmf", dtmf={"digit": key})]

    def closing(self) -> Sequence[bytes]:
        return [self._message("stop", stop=self._call)]

    def _start(self) -> Sequence[bytes]:
        options = TelnyxOptions.model_validate(self.setup.route.options)
        encoding = "PCMA" if options.codec == "g711-alaw" else "PCMU"
        start = {
            **self._call,
            "call_session_id": str(UUID(self._digits[32:], version=4)),
            "from": options.from_number,
            "to": options.to_number,
            "custom_parameters": self.setup.route.parameters,
            "media_format": {"encoding": encoding, "sample_rate": 8000, "channels": 1},
        }
        return [orjson.dumps({"event": "connected", "version": "1.0.0"}), self._message("start", start=start)]

    def _sound(self, data: bytes) -> FromAgent:
        is_first, self._has_spoken = not self._has_spoken, True
        if data.startswith(_MP3_TAGS) or (is_first and _is_bare_mp3(data)):
            return Refused(
                "the agent sent MP3, which Telnyx can play and talkover cannot. "
                "Fix: have it send G.711, as in Telnyx's bidirectional mode rtp"
            )
        return super()._sound(data)


def _is_bare_mp3(data: bytes) -> bool:
    """Faint mu-law can look like one frame's header, but not like four in their places."""
    at, kinds = 0, set()
    for _ in range(4):
        sync, version, rates = data[at : at + 3].ljust(3)
        kbps_index, hz_index, padding = (rates >> 4) - 1, rates >> 2 & 3, rates >> 1 & 1
        if sync != 0xFF or version & 0xFE not in _MP3_VERSIONS or kbps_index in (-1, 14) or hz_index == 3:
            return False
        samples, rates_hz, kbps = _MP3_VERSIONS[version & 0xFE]
        at += samples * 125 * kbps[kbps_index] // rates_hz[hz_index] + padding
        kinds.add((version, hz_index))
    return len(kinds) == 1


# Plivo audio streaming, from the carrier's side.

_ULAW, _L16 = "audio/x-mulaw", "audio/x-l16"
_PLAYABLE = {(_ULAW, "8000"), *((kind, rate) for kind in (_L16, "wav") for rate in ("8000", "16000"))}
_WAV_HEADER_BYTES = 44
_MEDIA = (
    b'{"event":"media","sequenceNumber":%d,"streamId":"%s",'
    b'"media":{"track":"inbound","timestamp":"%d","chunk":%d,"payload":"%s"},"extra_headers":%s}'
)


class Plivo(Carrier):
    title, stream_key = "Plivo", "streamId"

    def __init__(self, setup: Setup, start_unix_ms: int = 0) -> None:
        super().__init__(setup)
        self.stream_id = str(UUID(self._digits[:32], version=4))
        self._unix_ms = start_unix_ms
        self._headers = extra_headers(setup.route.parameters)
        self._id_bytes, self._headers_json = self.stream_id.encode(), orjson.dumps(self._headers)

    def audio(self, payload: bytes) -> Sequence[bytes]:
        self._sequence += 1
        self._chunk += 1
        stamp, self._unix_ms = self._unix_ms, self._unix_ms + FRAME_MS
        return [_MEDIA % (self._sequence, self._id_bytes, stamp, self._chunk, payload, self._headers_json)]

    def key(self, key: str) -> Sequence[bytes]:
        dtmf = {"track": "inbound", "digit": key, "timestamp": str(self._unix_ms)}
        return [self._message("dtmf", dtmf=dtmf, extra_headers=self._headers)]

    def mark(self, name: str) -> Sequence[bytes]:
        return [self._message("playedStream", name=name)]

    def cleared(self, cleared: Cleared) -> Sequence[bytes]:
        return [self._message("clearedAudio")]

    def _start(self) -> Sequence[bytes]:
        self._sequence += 1
        start = {
            "callId": str(UUID(self._digits[32:], version=4)),
            "streamId": self.stream_id,
            "accountId": f"MA{'0' * 18}",
            "tracks": ["inbound"],
            "mediaFormat": {"encoding": _ULAW if self._g711 else _L16, "sampleRate": self._wire_hz},
        }
        body = {"event": "start", "sequenceNumber": self._sequence, "start": start}
        return [orjson.dumps(body | {"extra_headers": self._headers})]

    def _envelope(self) -> dict[str, object]:
        return {"sequenceNumber": self._sequence, "streamId": self.stream_id}

    def _read(self, body: object, at_ms: float) -> FromAgent | None:
        match body:
            case {
                "event": "playAudio",
                "media": {"payload": str(payload), "contentType": str(kind)} as media,
            }:
                kind, _, named_hz = kind.partition(";rate=")
                rate = str(media.get("sampleRate") or named_hz or self._wire_hz)
                return self._play(a2b_base64(payload, strict_mode=True), kind.partition(";")[0], rate)
            case {"event": "checkpoint", "name": str(name)} if len(name) <= MAX_MARK_NAME:
                return Mark(name)
            case {"event": "clearAudio"}:
                return Clear(returns_marks=False)
            case {"event": "sendDTMF"}:
                return None
            case {"event": "playAudio" | "checkpoint" as event}:
                field = "media.payload and media.contentType" if event == "playAudio" else "name"
                return Malformed(f"the agent's {event} message has no valid {field}")
        return self._unknown(body, "playAudio, checkpoint, clearAudio and sendDTMF", at_ms)

    def _play(self, data: bytes, kind: str, rate: str) -> FromAgent:
        if (kind, rate) not in _PLAYABLE:
            return Malformed(
                f"the agent's playAudio message is neither {_ULAW} at 8000 Hz nor {_L16} at 8000 or 16000 Hz"
            )
        if kind == "wav":
            # Bolna sends its cached greeting so, as bare samples, on a stream of either kind.
            return self._linear(data[_WAV_HEADER_BYTES:] if data.startswith(b"RIFF") else data, int(rate))
        if (kind == _ULAW) != bool(self._g711):
            # An agent that speaks another codec listens in it too, and would hear noise.
            codec = "g711-ulaw" if kind == _ULAW else f"pcm16 and options.rate_hz to {rate}"
            return Refused(
                f"the agent sent {kind} on a stream of another codec. Fix: set options.codec to {codec}"
            )
        return self._sound(data) if self._g711 else self._linear(data, int(rate))


# Exotel's Voicebot stream, from the carrier's side. What it does with the marks in cleared audio is unknown,
# so they return at once, as on Twilio.


class Exotel(Carrier):
    title, stream_key = "Exotel", "stream_sid"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.stream_id = self._digits[:32]
        self._call = {"call_sid": self._digits[32:], "account_sid": "talkover"}
        self._options = ExotelOptions.model_validate(setup.route.options)
        self._wire_hz = max(self._options.rate_hz, setup.route.rate_hz)
        self._outbound = Resampler(setup.route.rate_hz, self._wire_hz)

    def audio(self, payload: bytes) -> Sequence[bytes]:
        if self._outbound.from_hz != self._wire_hz:
            samples = self._outbound.process(np.frombuffer(a2b_base64(payload), "<i2"))
            payload = b2a_base64(samples.astype("<i2").tobytes(), newline=False)
        return super().audio(payload)

    def key(self, key: str) -> Sequence[bytes]:
        return [self._message("dtmf", dtmf={"digit": key, "duration": "100"})]

    def closing(self) -> Sequence[bytes]:
        return [self._message("stop", stop=self._call | {"reason": "callended"})]

    def _is_ours(self, stream_id: object) -> bool:
        """Exotel's own samples make one up."""
        return True

    def _start(self) -> Sequence[bytes]:
        route, options = self.setup.route, self._options
        start = {
            "stream_sid": self.stream_id,
            **self._call,
            "from": options.from_number,
            "to": options.to_number,
            "custom_parameters": route.parameters,
            "media_format": {"encoding": "audio/x-raw", "sample_rate": str(self._wire_hz), "bit_rate": "16"},
        }
        return [orjson.dumps({"event": "connected"}), self._message("start", start=start)]
