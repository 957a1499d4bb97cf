"""Plivo audio streaming, from the carrier's side."""

from binascii import a2b_base64
from collections.abc import Sequence
from uuid import UUID

import orjson

from orchestrator.plan.protocols.carriers import extra_headers
from presets.model import FRAME_MS
from scenarios.recording import Cleared
from workers.protocols.base import Clear, FromAgent, Malformed, Mark, Refused, Setup
from workers.protocols.carrier import MAX_MARK_NAME, Carrier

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
