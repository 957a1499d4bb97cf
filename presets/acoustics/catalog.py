"""The rooms, devices and echo controls that a preset may name. Planning reads this, so it stays light."""

from dataclasses import dataclass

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


def lag_ms(echo_control: str, rate_hz: int = 8000) -> float:
    """How much later the microphone's sound leaves the echo control than it went in. Longest at 8 kHz."""
    return _WEBRTC_LAG_MS[rate_hz] if echo_control == "webrtc" else 0.0
