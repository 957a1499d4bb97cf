"""The rooms, devices, echo controls, noises and codecs that a preset may name. Planning reads this."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

# The rooms, devices and echo controls that a preset may name. Planning reads this, so it stays light.

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Room:
    description: str
    size_m: Point
    rt60_s: float
    microphone_m: Point
    mouth_m: Point
    afar_m: Point


@dataclass(frozen=True)
class Transducer:
    """A pass band and a presence peak."""

    low_hz: float
    high_hz: float
    peak_hz: float
    peak_db: float


@dataclass(frozen=True)
class Device:
    description: str
    microphone: Transducer
    loudspeaker: Transducer


ROOMS = {
    "car": Room("A car's cabin", (2.6, 1.5, 1.2), 0.1, (0.7, 0.6, 1.0), (1.1, 0.45, 0.85), (2.1, 1.1, 0.8)),
    "office": Room(
        "An office for one or two", (4.5, 3.5, 2.7), 0.4, (1.9, 1.3, 1.1), (2.05, 1.4, 1.2), (3.9, 2.8, 1.5)
    ),
    "meeting-room": Room(
        "A meeting room, with the device on the table",
        (6.5, 4.5, 2.8),
        0.5,
        (2.9, 2.0, 0.8),
        (3.3, 2.25, 1.15),
        (5.7, 3.6, 1.5),
    ),
    "kitchen": Room(
        "A small, tiled kitchen", (4.0, 3.0, 2.5), 0.6, (1.1, 0.8, 1.0), (1.4, 1.0, 1.35), (3.4, 2.3, 1.6)
    ),
    "living-room": Room(
        "A furnished living room", (5.5, 4.2, 2.6), 0.45, (1.7, 1.5, 0.8), (2.0, 1.7, 1.1), (4.9, 3.1, 1.0)
    ),
    "cafe": Room(
        "A cafe with hard walls", (11.0, 8.0, 3.4), 0.8, (3.7, 2.9, 1.0), (3.95, 3.1, 1.2), (7.4, 5.3, 1.4)
    ),
    "hall": Room(
        "A large, bare hall", (24.0, 15.0, 8.0), 1.6, (9.0, 6.1, 1.2), (9.6, 6.5, 1.55), (17.0, 10.4, 1.6)
    ),
    "outdoors": Room(
        "The open air: nearly dry",
        (40.0, 30.0, 20.0),
        0.1,
        (17.0, 13.0, 1.45),
        (17.15, 13.1, 1.55),
        (23.0, 16.0, 1.5),
    ),
}
DEFAULT_SHAPE = "office"
"""Stands in where a room is needed and none is named."""

DEVICES = {
    "handset": Device(
        "A desk telephone's handset", Transducer(200, 3600, 2500, 2), Transducer(250, 3500, 2000, 2)
    ),
    "mobile": Device(
        "A mobile phone at the ear", Transducer(150, 7000, 3000, 2), Transducer(300, 6500, 2600, 3)
    ),
    "headset": Device(
        "A wired headset with a boom", Transducer(100, 7200, 3200, 1.5), Transducer(80, 7500, 3000, 1)
    ),
    "bluetooth-headset": Device(
        "A narrowband wireless earpiece", Transducer(280, 3400, 2300, 3), Transducer(180, 3400, 2500, 2)
    ),
    "laptop": Device(
        "A laptop's own microphone and loudspeakers",
        Transducer(160, 6800, 2800, 4),
        Transducer(450, 7000, 2200, 5),
    ),
    "speakerphone": Device(
        "A desk speakerphone", Transducer(250, 3400, 1800, 4), Transducer(280, 3600, 1400, 4)
    ),
    "car-kit": Device(
        "A car's hands-free kit", Transducer(300, 3400, 2200, 3), Transducer(90, 7000, 2000, 2)
    ),
}

MAX_DISTORTION_PCT = 40

_WEBRTC_LAG_MS = {8000: 11.0, 16000: 8.0}  # It works at 16 kHz, and resamples what is not.


def echo_control_lag_ms(echo_control: str, rate_hz: int = 8000) -> float:
    """How much later the microphone's sound leaves the echo control than it went in. Longest at 8 kHz."""
    return _WEBRTC_LAG_MS[rate_hz] if echo_control == "webrtc" else 0.0


# The noises that a preset may name. Every one is synthetic.


@dataclass(frozen=True)
class Noise:
    description: str
    kind: Literal["steady", "speech", "event"]
    """Steady and speech noises never stop. An event is a short sound that comes every few seconds."""
    afar: bool = False
    """Heard from across the room, and not by the microphone alone."""


NOISES = {
    "white": Noise("Hiss with a flat spectrum", "steady"),
    "pink": Noise("Hiss that falls 3 dB an octave", "steady"),
    "ventilation": Noise("Air from a vent", "steady"),
    "road": Noise("Tyre rumble inside a car", "steady"),
    "wind": Noise("Gusts buffeting the microphone", "steady"),
    "street": Noise("Traffic, with engines and passing cars", "steady"),
    "cafe": Noise("Babble, with cups and cutlery", "steady"),
    "kitchen": Noise("An extractor fan, a fridge, a running tap and dishes", "steady"),
    "babble": Noise("Eight people talking at once", "speech"),
    "distant-talker": Noise("One person talking across the room", "speech", afar=True),
    "television": Noise("Two presenters over music, across the room", "speech", afar=True),
    "cough": Noise("One to three coughs near the microphone", "event"),
    "bark": Noise("A dog barking across the room", "event", afar=True),
    "horn": Noise("A two-tone car horn", "event"),
    "door": Noise("A door slamming across the room", "event", afar=True),
}


# The codecs that a preset may name, and how long each holds sound back.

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


def wire_lag_ms(wire_codec: str) -> float:
    """The delay of a route's own codec, there and back, where its dialect leaves it in the audio.

    Audio placed that far in the past would miss the echo, so the caller acts that much sooner instead.
    """
    return 2 * CODECS["opus"].lag_ms if wire_codec == "opus" else 0


def lag_ms(codec_chain: str, rate_hz: int) -> float:
    """How much later sound leaves the chain than it went in, in a call at this rate."""
    codecs = [CODECS[name] for name in names_in(codec_chain)]
    rates_hz = [rate_hz, *(codec.rate_hz for codec in codecs), rate_hz]
    changes = sum(before != after for before, after in pairwise(rates_hz))
    return sum(codec.lag_ms for codec in codecs) + changes * RESAMPLER_LAG_MS
