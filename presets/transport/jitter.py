"""When each frame is really sent."""

from collections.abc import Iterator
from random import Random

from presets.model import FRAME_MS


def send_delays_ms(jitter_ms: float, seed: int) -> Iterator[float]:
    """How long after its due time each frame is sent, without end.

    Each is held for an even draw from 0 to `jitter_ms`, or until the frame before it has gone.
    """
    draw = Random(f"{seed}/jitter").random
    delay_ms = 0.0
    while True:
        delay_ms = max(draw() * jitter_ms, delay_ms - FRAME_MS)
        yield delay_ms
