"""Who calls: a voice, and a disposition that shapes every scenario."""

from pydantic import BaseModel, ConfigDict, Field


class PiperVoiceName(BaseModel):
    """A voice from rhasspy/piper-voices."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    piper: str = Field(pattern=r"^[a-z]{2,3}_[A-Z]{2}-\w+-(x_low|low|medium|high)$")


class Persona(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    description: str = ""
    voice: PiperVoiceName = PiperVoiceName(piper="en_US-john-medium")
    rate: float = Field(1.0, ge=0.5, le=2.0, description="Speaking rate; 1 is the voice's own.")
    level_dbfs: float = Field(-20.0, ge=-50, le=-10, description="RMS level of each line.")
    cut_in_ms: int = Field(1000, ge=200, le=20_000, description="How far into a prompt they cut in.")
    pause_ms: int = Field(600, ge=50, le=5000, description="How long they hesitate mid-sentence.")
