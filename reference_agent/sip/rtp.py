"""The agent's end of an RTP stream, with no I/O."""

import secrets
from typing import cast

import av
import numpy as np
from numpy.typing import ArrayLike

from presets import g711
from reference_agent.audio import FRAME_SAMPLES, Samples, frames

_KEYS = "0123456789*#ABCD"
_SILENCE: Samples = np.zeros(FRAME_SAMPLES, np.int16)
_STARVED_FRAMES = frames(600)
_LONGEST_GAP = frames(2000) * FRAME_SAMPLES
_FADE = 0.6
_HALF_BAND = np.sinc(np.arange(-15, 16) / 2) * np.hamming(31) / 2


class RtpEnd:
    """Audio is at 8 kHz on this side, whatever the codec."""

    def __init__(self, codec: str = "g711-ulaw", payload_type: int = 0, key_type: int | None = 101) -> None:
        self.payload_type, self.key_type = payload_type, key_type
        self._coder = _G722() if codec == "g722" else _G711(codec)
        self._source = secrets.token_bytes(4)
        self._first_number, self._first_time = secrets.randbits(16), secrets.randbits(32)
        self._sent = self._idle_frames = 0
        self._their_source = self._last_key = b""
        self._expected: int | None = None
        self._last = _SILENCE

    def hear(self, packet: bytes) -> list[Samples | str]:
        """Gives audio, with any that was lost made up, or a key. A late or bad packet gives nothing."""
        payload = _payload(packet)
        if not payload:
            return []
        kind, time, source = packet[1] & 0x7F, int.from_bytes(packet[4:8]), packet[8:12]
        if kind == self.key_type:
            is_new, self._last_key = packet[4:12] != self._last_key, packet[4:12]
            return [_KEYS[payload[0]]] if is_new and payload[0] < len(_KEYS) else []
        if kind != self.payload_type:
            return []
        gap = 0 if self._expected is None else (time - self._expected + 2**31) % 2**32 - 2**31
        if source != self._their_source or abs(gap) > _LONGEST_GAP or self._idle_frames > _STARVED_FRAMES:
            gap = 0
        if gap < 0:
            return []
        heard: list[Samples | str] = [self._make_up(gap)] if gap else []
        self._last, self._idle_frames = self._coder.decode(payload), 0
        self._their_source, self._expected = source, time + len(payload)
        return [*heard, self._last]

    def starved(self) -> Samples | None:
        """Call it each tick. A phone may send nothing in silence, and the agent's time must still pass."""
        self._idle_frames += 1
        return _SILENCE if self._idle_frames > _STARVED_FRAMES else None

    def packet(self, frame: Samples | None) -> bytes:
        """The next 20 ms, or silence."""
        kind = self.payload_type | (0 if self._sent else 0x80)
        number = (self._first_number + self._sent) % 2**16
        time = (self._first_time + self._sent * FRAME_SAMPLES) % 2**32
        self._sent += 1
        payload = self._coder.encode(_SILENCE if frame is None else frame)
        return bytes((0x80, kind)) + number.to_bytes(2) + time.to_bytes(4) + self._source + payload

    def _make_up(self, length: int) -> Samples:
        """The last packet again, dying away."""
        gains = _FADE ** (np.arange(length) / (FRAME_SAMPLES / 2))
        made: Samples = (np.resize(self._last, length) * gains).astype(np.int16)
        return made


def _payload(packet: bytes) -> bytes:
    if len(packet) < 12 or packet[0] >> 6 != 2:
        return b""
    rest = packet[12 + 4 * (packet[0] & 15) :]
    if packet[0] & 16:
        rest = rest[4 + 4 * int.from_bytes(rest[2:4]) :]
    return rest[: -packet[-1]] if packet[0] & 32 else rest


class _G711:
    def __init__(self, codec: str) -> None:
        is_ulaw = codec == "g711-ulaw"
        self._encode = g711.encode_ulaw if is_ulaw else g711.encode_alaw
        self._decode = g711.decode_ulaw if is_ulaw else g711.decode_alaw

    def encode(self, frame: Samples) -> bytes:
        return self._encode(frame).tobytes()

    def decode(self, payload: bytes) -> Samples:
        return self._decode(np.frombuffer(payload, np.uint8))


class _G722:
    def __init__(self) -> None:
        self._encoder = cast(av.AudioCodecContext, av.CodecContext.create("g722", "w"))
        self._decoder = cast(av.AudioCodecContext, av.CodecContext.create("g722", "r"))
        self._encoder.format = "s16"
        for context in (self._encoder, self._decoder):
            context.sample_rate, context.layout = 16000, "mono"
            context.open()
        self._up, self._down = _LowPass(), _LowPass()

    def encode(self, frame: Samples) -> bytes:
        spaced = np.zeros(2 * len(frame))
        spaced[::2] = 2.0 * frame
        wide = av.AudioFrame.from_ndarray(self._up.filter(spaced)[None], "s16", "mono")
        wide.sample_rate = 16000
        return b"".join(map(bytes, self._encoder.encode(wide)))

    def decode(self, payload: bytes) -> Samples:
        (wide,) = self._decoder.decode(av.Packet(payload))
        return self._down.filter(wide.to_ndarray()[0])[::2]


class _LowPass:
    def __init__(self) -> None:
        self._kept = np.zeros(len(_HALF_BAND) - 1)

    def filter(self, wide: ArrayLike) -> Samples:
        joined = np.concatenate((self._kept, wide))
        self._kept = joined[-len(self._kept) :]
        return np.convolve(joined, _HALF_BAND, "valid").round().clip(-32768, 32767).astype(np.int16)
