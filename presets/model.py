"""What a path does to sound, as asked for (`Preset`) and as drawn for one call (`Conditions`)."""

import hashlib
from collections.abc import Collection
from difflib import get_close_matches
from functools import lru_cache
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator

from presets.catalog import CODECS, DEVICES, NOISES, ROOMS

FRAME_MS = 20
DEFAULT_NOISE = "pink"
DEFAULT_SNR_DB = 20.0
DEFAULT_ECHO_DELAY_MS = 100.0

_NAMES: dict[str, Collection[str]] = {"device": DEVICES, "room": ROOMS, "noise": NOISES, "codec": CODECS}
_BOUNDS = {
    "snr_db": (-10, 80),
    "echo_loss_db": (0, 80),
    # A frame is prepared one tick before it is sent, so no echo can return sooner.
    "echo_delay_ms": (FRAME_MS, 1000),
    "loss_pct": (0, 0),
    "jitter_ms": (0, 0),
}


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Conditions(_Model):
    """A preset with every range drawn."""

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
    rt60_s: float | None = None
    gain_db: float = 0
    clip_dbfs: float = 0
    distortion_pct: float = 0
    echo_source: str = "acoustic"
    echo_change_ms: float | None = None
    echo_control: str = "off"
    loss_burst_ms: float = 40
    delay_ms: float = 0


class Range(_Model):
    """A number drawn evenly for each call."""

    min: float
    max: float

    def at(self, share: float) -> float:
        rounded = round(self.min + share * (self.max - self.min), 2)
        return min(max(rounded, self.min), self.max)


class Preset(_Model):
    """The defaults add nothing to the sound."""

    name: str = "clean"
    description: str = ""
    device: str = "none"
    room: str = "none"
    noise: tuple[str, ...] | None = None
    """None is unsaid, so `snr_db` may bring a noise. Empty is `none`: silence, whatever `snr_db` says."""
    snr_db: float | Range | None = None
    echo_loss_db: float | Range | None = None
    echo_delay_ms: float | Range | None = None
    codec: str = "none"
    loss_pct: float | Range = 0
    jitter_ms: float | Range = 0

    @field_validator("device", "room", "codec", mode="before")
    @classmethod
    def _one_known_name(cls, value: object, info: ValidationInfo) -> str:
        return _known_name(str(info.field_name), value)

    @field_validator("noise", mode="before")
    @classmethod
    def _known_noises(cls, value: object) -> tuple[str, ...] | None:
        if value is None:
            return None
        names = value if isinstance(value, list | tuple) else [value]
        return tuple(sorted({_known_name("noise", name) for name in names} - {"none"}))

    @field_validator(*_BOUNDS, mode="before")
    @classmethod
    def _number_or_range(cls, value: object, info: ValidationInfo) -> float | Range | None:
        field = str(info.field_name)
        if value is None:
            return cls.model_fields[field].default  # type: ignore[no-any-return]
        if isinstance(value, Range):
            value = value.model_dump()
        if not isinstance(value, dict):
            return _bounded(field, value)
        if set(value) != {"min", "max"}:
            raise ValueError("a range has the keys min and max, and no others. Fix: write {min: 20, max: 40}")
        low, high = _bounded(field, value["min"]), _bounded(field, value["max"])
        if low > high:
            raise ValueError(f"min {low:g} is above max {high:g}. Fix: swap them")
        return Range(min=low, max=high)

    @model_validator(mode="after")
    def _a_delay_has_an_echo(self) -> Self:
        # An explicit null is allowed: it is how a matrix turns off the echo of a preset that has one.
        if self.echo_delay_ms is not None and "echo_loss_db" not in self.model_fields_set:
            raise ValueError("echo_delay_ms is set, but there is no echo to delay. Fix: set echo_loss_db too")
        return self

    def draw(self, seed: int) -> Conditions:
        """Each field has its own random stream, so ranging one never moves another."""
        fixed, ranges = _split(self)
        if not ranges:
            return fixed
        return fixed.model_copy(update={field: span.at(_share(seed, field)) for field, span in ranges})


@lru_cache(maxsize=4096)
def _split(preset: Preset) -> tuple[Conditions, tuple[tuple[str, Range], ...]]:
    """What all of a preset's calls share, with defaults filled in, and the ranges left to draw."""
    values = {
        field: getattr(preset, field) for field in Conditions.model_fields if field in Preset.model_fields
    }
    if preset.noise is None:
        values["noise"] = () if preset.snr_db is None else (DEFAULT_NOISE,)
    if not values["noise"]:
        values["snr_db"] = None
    elif preset.snr_db is None:
        values["snr_db"] = DEFAULT_SNR_DB
    if preset.echo_loss_db is None:
        values["echo_delay_ms"] = None
    elif preset.echo_delay_ms is None:
        values["echo_delay_ms"] = DEFAULT_ECHO_DELAY_MS
    ranges = {field: value for field, value in values.items() if isinstance(value, Range)}
    fixed = Conditions(**{field: value for field, value in values.items() if field not in ranges})
    return fixed, tuple(ranges.items())


def _share(seed: int, field: str) -> float:
    digest = hashlib.blake2b(f"{seed}/{field}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) / 2**64


def _known_name(field: str, value: object) -> str:
    known = ["none", *_NAMES[field]]
    if isinstance(value, str) and value in known:
        return value
    nearest = get_close_matches(str(value).lower(), known)
    fix = f"use {' or '.join(nearest)}" if nearest else f"use one of {', '.join(known)}"
    raise ValueError(f"there is no {field} {value!r}. Fix: {fix}")


def _bounded(field: str, value: object) -> float:
    low, high = _BOUNDS[field]
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{value!r} is not a number. Fix: write one with no unit or quotes, or {{min, max}}")
    if low <= value <= high:
        return float(value)
    if low == high:
        raise ValueError(f"{value} asks for a network fault, and none is simulated. Fix: leave {field} out")
    raise ValueError(f"{value} is outside what can be made. Fix: use a value from {low} to {high}")
