"""What one call asks of its link. Rendering imports this, and so needs no codec library."""

from dataclasses import dataclass

from presets.transport.catalog import lag_ms


@dataclass(frozen=True)
class Transport:
    codec: str = "none"
    loss_pct: float = 0
    loss_burst_ms: float = 40
    delay_ms: float = 0
    seed: int = 0


def lag_samples(transport: Transport, rate_hz: int) -> int:
    """What codecs and resampling delay the sound by. `delay_ms` comes on top."""
    return round(lag_ms(transport.codec, rate_hz) * rate_hz / 1000)
