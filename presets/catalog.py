"""The rooms, devices, noises and codecs that a preset may name."""

from dataclasses import dataclass

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Room:
    size_m: Point
    rt60_s: float
    microphone_m: Point
    mouth_m: Point
    loudspeaker_m: Point


@dataclass(frozen=True)
class Device:
    """A microphone's pass band and presence peak."""

    low_hz: float
    high_hz: float
    peak_hz: float
    peak_db: float


@dataclass(frozen=True)
class Noise:
    """Synthetic noise: Gaussian, with a spectrum that falls steadily from its lowest frequency."""

    low_hz: float
    fall_db_per_octave: float
    """Under 6, where the generator's own leakage would set the slope."""


ROOMS = {
    "car": Room((2.6, 1.5, 1.2), 0.1, (0.7, 0.6, 1.0), (1.1, 0.45, 0.85), (0.6, 0.67, 0.96)),
    "office": Room((4.5, 3.5, 2.7), 0.4, (1.9, 1.3, 1.1), (2.05, 1.4, 1.2), (1.84, 1.25, 1.08)),
    "meeting-room": Room((6.5, 4.5, 2.8), 0.5, (2.9, 2.0, 0.8), (3.3, 2.25, 1.15), (2.83, 1.96, 0.8)),
}

DEVICES = {
    "handset": Device(low_hz=200, high_hz=3600, peak_hz=2500, peak_db=2),
    "speakerphone": Device(low_hz=250, high_hz=3400, peak_hz=1800, peak_db=4),
    "car-kit": Device(low_hz=300, high_hz=3400, peak_hz=2200, peak_db=3),
}

NOISES = {
    "white": Noise(low_hz=50, fall_db_per_octave=0),
    "pink": Noise(low_hz=50, fall_db_per_octave=3),
    "ventilation": Noise(low_hz=200, fall_db_per_octave=4),
    "road": Noise(low_hz=60, fall_db_per_octave=5),
}

CODECS = ("g711-ulaw", "g711-alaw")
