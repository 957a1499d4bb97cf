"""The codecs that a preset may name, and how long each holds sound back."""

from dataclasses import dataclass
from itertools import pairwise

RESAMPLER_LAG_MS = 2.0
"""For each change between 8 and 16 kHz."""


@dataclass(frozen=True)
class Codec:
    description: str
    rate_hz: int
    lag_ms: float
    """Encoder and decoder together, without resampling. A whole number of samples at 8 kHz."""


CODECS = {
    "g711-ulaw": Codec("G.711 mu-law, 64 kbit/s: landlines in North America and Japan", 8000, 0),
    "g711-alaw": Codec("G.711 A-law, 64 kbit/s: landlines in most other countries", 8000, 0),
    "g722": Codec("G.722, 64 kbit/s: wideband desk phones", 16000, 1.375),
    "gsm": Codec("GSM 06.10 full rate, 13 kbit/s: 2G mobiles", 8000, 0),
    "amr-nb": Codec("AMR-NB, 12.2 kbit/s: narrowband mobile calls", 8000, 5),
    "opus": Codec("Opus, wideband, variable rate aiming at 24 kbit/s: browsers and calling apps", 16000, 6.5),
}


def names_in(codec_chain: str) -> list[str]:
    """The codecs of a chain such as `amr-nb+g711-ulaw`, the caller's end first."""
    return [] if codec_chain == "none" else codec_chain.split("+")


def lag_ms(codec_chain: str, rate_hz: int) -> float:
    """How much later sound leaves the chain than it went in, in a call at this rate."""
    codecs = [CODECS[name] for name in names_in(codec_chain)]
    rates_hz = [rate_hz, *(codec.rate_hz for codec in codecs), rate_hz]
    changes = sum(before != after for before, after in pairwise(rates_hz))
    return sum(codec.lag_ms for codec in codecs) + changes * RESAMPLER_LAG_MS
