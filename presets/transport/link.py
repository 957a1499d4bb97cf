"""One call's way to the wire: resampling, codecs, packet loss and delay, a frame at a time."""

import numpy as np

from presets import g711
from presets.catalog import CODECS, RESAMPLER_LAG_MS, names_in
from presets.path import Transport, lag_samples
from presets.transport.codecs import Coder, Frame, make_coder, plain_coder, to_frame
from presets.transport.network import lost

# Streaming changes between 8 and 16 kHz, each with a fixed delay.

_NARROW_HZ, _WIDE_HZ = 8000, 16000
_CUTOFF_HZ = 4000
_REACH = round(RESAMPLER_LAG_MS * _WIDE_HZ / 1000)
# Flat over the telephone band, and shut by 4.6 kHz, the mirror of that band's upper edge.
_TAPS = np.sinc(np.arange(-_REACH, _REACH + 1) * 2 * _CUTOFF_HZ / _WIDE_HZ) * np.kaiser(2 * _REACH + 1, 6.5)
_TAPS /= _TAPS.sum()


class Resampler:
    """Gives a whole frame for every frame, which a general-purpose stream resampler does not."""

    def __init__(self, from_hz: int, to_hz: int) -> None:
        if {from_hz, to_hz} != {_NARROW_HZ, _WIDE_HZ}:
            raise ValueError(f"cannot resample {from_hz} Hz to {to_hz} Hz, only between 8000 and 16000 Hz")
        self._up = to_hz > from_hz
        self._past = np.zeros(2 * _REACH)

    def process(self, frame: Frame) -> Frame:
        if self._up:
            wide = np.zeros(2 * len(frame))
            wide[::2] = 2.0 * frame
        else:
            wide = frame.astype(np.float64)
        joined = np.concatenate([self._past, wide])
        self._past = joined[-2 * _REACH :]
        filtered = np.convolve(joined, _TAPS, "valid")
        return to_frame(filtered if self._up else filtered[::2])


# One call's way to the wire: codecs, packet loss and delay, a frame at a time.


_EVERY_SAMPLE = np.arange(2**16, dtype=np.uint16).view(np.int16)
TABLES = {
    "g711-ulaw": g711.decode_ulaw(g711.encode_ulaw(_EVERY_SAMPLE)),
    "g711-alaw": g711.decode_alaw(g711.encode_alaw(_EVERY_SAMPLE)),
}


class Link:
    def __init__(self, transport: Transport, rate_hz: int) -> None:
        self.lag_samples = lag_samples(transport, rate_hz)
        self._lost = lost(transport.loss_pct, transport.loss_burst_ms, transport.seed)
        self._delayed: Frame = np.zeros(_delay_samples(transport, rate_hz), np.int16)

        coders = [(make_coder(name), CODECS[name].rate_hz) for name in names_in(transport.codec)]
        self._hops: list[tuple[Resampler | None, Coder]] = []
        at_hz = rate_hz
        for coder, coder_hz in coders or [(plain_coder(rate_hz), rate_hz)]:
            self._hops.append((_resampler(at_hz, coder_hz), coder))
            at_hz = coder_hz
        self._back = _resampler(at_hz, rate_hz)

    def process(self, frame: Frame) -> Frame:
        losing = next(self._lost)
        for resampler, coder in self._hops:
            # The sender cannot know of a loss, so it encodes every frame.
            packet = coder.encode(resampler.process(frame) if resampler else frame)
            frame = coder.conceal() if losing else coder.decode(packet)
            losing = False
        if self._back:
            frame = self._back.process(frame)
        line = np.concatenate([self._delayed, frame])
        self._delayed = line[len(frame) :]
        return line[: len(frame)]


def make_link(transport: Transport, rate_hz: int) -> Link | None:
    """None when the link would change nothing."""
    if transport.codec == "none" and not transport.loss_pct and not _delay_samples(transport, rate_hz):
        return None
    return Link(transport, rate_hz)


def table_codec(transport: Transport, rate_hz: int) -> str | None:
    """The key in TABLES of a link that keeps no state, so that one look-up serves many calls."""
    plain = transport.codec in TABLES and not transport.loss_pct and not transport.delay_ms
    return transport.codec if plain and CODECS[transport.codec].rate_hz == rate_hz else None


def _delay_samples(transport: Transport, rate_hz: int) -> int:
    return round(transport.delay_ms * rate_hz / 1000)


def _resampler(from_hz: int, to_hz: int) -> Resampler | None:
    return None if from_hz == to_hz else Resampler(from_hz, to_hz)
