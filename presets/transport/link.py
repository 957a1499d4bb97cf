"""One call's way to the wire: codecs, packet loss and delay, a frame at a time."""

import numpy as np

from presets import g711
from presets.transport.catalog import CODECS, names_in
from presets.transport.codecs import Coder, make_coder, plain_coder
from presets.transport.loss import lost
from presets.transport.resample import Resampler
from presets.transport.samples import Frame
from presets.transport.settings import Transport, lag_samples

__all__ = ["Link", "Transport", "lag_samples", "make_link"]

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
