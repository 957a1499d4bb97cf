"""What a path does to sound, as asked for (`Preset`) and as drawn for one call (`Conditions`)."""

from pydantic import BaseModel, ConfigDict

FRAME_MS = 20


class Conditions(BaseModel):
    """A preset with every range drawn."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    device: str = "none"
    room: str = "none"
    noise: tuple[str, ...] = ()
    snr_db: float | None = None
    echo_loss_db: float | None = None
    echo_delay_ms: float | None = None
    codec: str = "none"
    loss_pct: float = 0
    jitter_ms: float = 0
