"""Each codec's encoder and decoder: one packet for each 20 ms frame, with concealment where one is lost."""

import io
from collections.abc import Callable
from typing import Any, Protocol, cast

import av
import numpy as np
import opuslib_next
import soundfile
from numpy.typing import NDArray

from presets import g711
from presets.catalog import CODECS
from presets.model import FRAME_MS
from presets.path import FULL_SCALE

# The 16-bit frames that pass from one stage of a link to the next.

Frame = NDArray[np.int16]


def to_frame(samples: NDArray[np.floating[Any]]) -> Frame:
    frame: Frame = np.rint(samples).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
    return frame


# Concealment for codecs that have none of their own, in the manner of G.711 Appendix I.

_SHORTEST_PERIOD_MS, _LONGEST_PERIOD_MS = 5, 15
_MATCH_MS = 20
_FADE_FROM_MS, _SILENT_AT_MS = 10, 60
_BLEND_MS = 5


class Concealer:
    """Repeats the last pitch period, fading, and blends back when packets return. It adds no delay."""

    def __init__(self, rate_hz: int) -> None:
        self._per_ms = rate_hz // 1000
        self._past: Frame = np.zeros((_LONGEST_PERIOD_MS + _MATCH_MS) * self._per_ms, np.int16)
        self._period = np.zeros(1)
        self._missing = 0
        """Samples made up since the last good frame."""

    def heard(self, frame: Frame) -> Frame:
        if self._missing:
            blend = _BLEND_MS * self._per_ms
            weight = np.arange(1, blend + 1) / (blend + 1)
            start = weight * frame[:blend] + (1 - weight) * self._continue(blend)
            frame = np.concatenate([to_frame(start), frame[blend:]])
            self._missing = 0
        return self._remember(frame)

    def missed(self) -> Frame:
        if not self._missing:
            self._period = self._last_period()
        return self._remember(to_frame(self._continue(FRAME_MS * self._per_ms)))

    def _remember(self, frame: Frame) -> Frame:
        self._past = np.concatenate([self._past[len(frame) :], frame])
        return frame

    def _continue(self, length: int) -> NDArray[np.float64]:
        at = self._missing + np.arange(length)
        self._missing += length
        gain = np.interp(at / self._per_ms, [_FADE_FROM_MS, _SILENT_AT_MS], [1, 0])
        return np.asarray(self._period[at % len(self._period)] * gain)

    def _last_period(self) -> NDArray[np.float64]:
        past = self._past.astype(np.float64)
        recent, earlier = past[-_MATCH_MS * self._per_ms :], past[: -_SHORTEST_PERIOD_MS * self._per_ms]
        energy = np.correlate(earlier**2, np.ones(len(recent)))
        likeness = np.correlate(earlier, recent) / np.sqrt(energy + 1)
        length = _LONGEST_PERIOD_MS * self._per_ms - int(likeness.argmax())
        period = past[-length:].copy()
        # Tilt the first quarter to carry on from the last sample, so that no repeat starts with a click.
        step = past[-1] - past[-length - 1]
        period[: length // 4] += np.linspace(step, 0, length // 4)
        return period


# Each codec's encoder and decoder: one packet for each 20 ms frame, at the codec's own rate.

_AMR_BIT_RATE = 12200
_AMR_NO_DATA = b"\x7c"  # Frame type 15 with the quality bit set, as in RFC 4867.
_OPUS_BIT_RATE = 24000
_OPUS_COMPLEXITY = 5


class Coder(Protocol):
    """Both ends of one stream."""

    def encode(self, frame: Frame) -> bytes: ...

    def decode(self, packet: bytes) -> Frame: ...

    def conceal(self) -> Frame:
        """What the listener gets in place of a lost packet."""
        ...


class _Repeating:
    """A codec that defines no concealment for itself."""

    def __init__(
        self, rate_hz: int, encode: Callable[[Frame], bytes], decode: Callable[[bytes], Frame]
    ) -> None:
        self._encode, self._decode = encode, decode
        self._concealer = Concealer(rate_hz)

    def encode(self, frame: Frame) -> bytes:
        return self._encode(frame)

    def decode(self, packet: bytes) -> Frame:
        return self._concealer.heard(self._decode(packet))

    def conceal(self) -> Frame:
        return self._concealer.missed()


class _AmrNb:
    def __init__(self, rate_hz: int) -> None:
        self._encode = _av_encoder("libopencore_amrnb", rate_hz, _AMR_BIT_RATE)
        # FFmpeg's own AMR decoder refuses a no-data frame.
        self._decode = _av_decoder("libopencore_amrnb", rate_hz)

    def encode(self, frame: Frame) -> bytes:
        return self._encode(frame)

    def decode(self, packet: bytes) -> Frame:
        return self._decode(packet)

    def conceal(self) -> Frame:
        return self._decode(_AMR_NO_DATA)


class _Opus:
    def __init__(self, rate_hz: int) -> None:
        self._length = rate_hz * FRAME_MS // 1000
        self._encoder = opuslib_next.Encoder(rate_hz, 1, opuslib_next.APPLICATION_VOIP)
        self._encoder.bitrate = _OPUS_BIT_RATE
        self._encoder.complexity = _OPUS_COMPLEXITY
        self._decoder = opuslib_next.Decoder(rate_hz, 1)

    def encode(self, frame: Frame) -> bytes:
        return bytes(self._encoder.encode(frame.tobytes(), self._length))

    def decode(self, packet: bytes) -> Frame:
        return np.frombuffer(self._decoder.decode(packet, self._length), np.int16)

    def conceal(self) -> Frame:
        return self.decode(b"")


def _av_encoder(name: str, rate_hz: int, bit_rate: int) -> Callable[[Frame], bytes]:
    context = cast(av.AudioCodecContext, av.CodecContext.create(name, "w"))
    context.sample_rate, context.layout, context.format = rate_hz, "mono", "s16"
    context.bit_rate = bit_rate
    context.open()
    sent = 0

    def encode(frame: Frame) -> bytes:
        nonlocal sent
        audio = av.AudioFrame("s16", "mono", len(frame))
        audio.planes[0].update(frame.tobytes())
        audio.sample_rate, audio.pts = rate_hz, sent
        sent += len(frame)
        (packet,) = context.encode(audio)
        return bytes(packet)

    return encode


def _av_decoder(name: str, rate_hz: int) -> Callable[[bytes], Frame]:
    context = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
    context.sample_rate, context.layout = rate_hz, "mono"
    context.open()

    def decode(packet: bytes) -> Frame:
        (audio,) = context.decode(av.Packet(packet))
        return np.frombuffer(bytes(audio.planes[0]), np.int16, audio.samples)

    return decode


def _gsm_encoder(rate_hz: int) -> Callable[[Frame], bytes]:
    """av has no GSM encoder. libsndfile writes each packet as soon as it has the frame."""
    sink = io.BytesIO()
    stream = soundfile.SoundFile(sink, "w", rate_hz, 1, "GSM610", format="RAW")

    def encode(frame: Frame) -> bytes:
        stream.write(frame)
        packet = sink.getvalue()
        sink.seek(0)
        sink.truncate()
        return packet

    return encode


def _g711(
    rate_hz: int, encode: Callable[[Frame], NDArray[np.uint8]], decode: Callable[[NDArray[np.uint8]], Frame]
) -> Coder:
    return _Repeating(
        rate_hz, lambda frame: encode(frame).tobytes(), lambda packet: decode(np.frombuffer(packet, np.uint8))
    )


_MAKERS: dict[str, Callable[[int], Coder]] = {
    "g711-ulaw": lambda hz: _g711(hz, g711.encode_ulaw, g711.decode_ulaw),
    "g711-alaw": lambda hz: _g711(hz, g711.encode_alaw, g711.decode_alaw),
    "g722": lambda hz: _Repeating(hz, _av_encoder("g722", hz, 64000), _av_decoder("g722", hz)),
    "gsm": lambda hz: _Repeating(hz, _gsm_encoder(hz), _av_decoder("gsm", hz)),
    "amr-nb": _AmrNb,
    "opus": _Opus,
}


def make_coder(name: str) -> Coder:
    return _MAKERS[name](CODECS[name].rate_hz)


def plain_coder(rate_hz: int) -> Coder:
    """Packets of bare samples, for loss without a codec."""
    return _Repeating(rate_hz, lambda frame: frame.tobytes(), lambda packet: np.frombuffer(packet, np.int16))
