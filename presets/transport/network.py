"""Which packets are lost, by a two-state Gilbert model, and when each is really sent."""

from collections.abc import Iterator
from random import Random

from presets.model import FRAME_MS

# Which packets are lost: a two-state Gilbert model.


def lost(loss_pct: float, loss_burst_ms: float, seed: int) -> Iterator[bool]:
    """Whether each frame is lost, without end. Every frame, the first included, has the same chance."""
    share = loss_pct / 100
    recover = min(1, FRAME_MS / loss_burst_ms)
    if share * recover >= 1 - share:
        # Bursts this short cannot reach the rate even with one frame between them, so they grow.
        begin, recover = 1.0, (1 - share) / share
    else:
        begin = share * recover / (1 - share)
    draw = Random(f"{seed}/loss").random
    losing = draw() < share
    while True:
        yield losing
        losing = draw() >= recover if losing else draw() < begin


# When each frame is really sent.


def send_delays_ms(jitter_ms: float, seed: int) -> Iterator[float]:
    """How long after its due time each frame is sent, without end.

    Each is held for an even draw from 0 to `jitter_ms`, or until the frame before it has gone.
    """
    draw = Random(f"{seed}/jitter").random
    delay_ms = 0.0
    while True:
        delay_ms = max(draw() * jitter_ms, delay_ms - FRAME_MS)
        yield delay_ms
