"""The noises that a preset may name. Every one is synthetic."""

from dataclasses import dataclass
from typing import Literal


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
