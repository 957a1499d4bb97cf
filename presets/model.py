"""What a path does to sound, as asked for (`Preset`) and as drawn for one call (`Conditions`)."""

import hashlib
import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from presets import catalog
from presets.catalog import NOISES

# The values that a preset's fields take: names from a catalogue, and numbers that may be ranges.


class BadValue(ValueError):
    """What a model's validator raises. Planning adds the file and the field."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix

    def __str__(self) -> str:
        return f"{self.cause}. Fix: {self.fix}"


class Bounds(NamedTuple):
    low: float
    high: float
    step: float = 0.01
    """What a drawn value is rounded to."""


class Range(BaseModel):
    """A number drawn evenly for each call."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    min: float
    max: float

    def draw(self, seed: int, field: str, step: float) -> float:
        """Each field has its own random stream, so ranging one never moves another."""
        digest = hashlib.blake2b(f"{seed}/{field}".encode(), digest_size=8).digest()
        value = self.min + int.from_bytes(digest) / 2**64 * (self.max - self.min)
        return min(max(round(round(value / step) * step, 2), self.min), self.max)


def lowest(value: float | Range) -> float:
    return value.min if isinstance(value, Range) else value


def number_or_range(value: object, bounds: Bounds) -> float | Range:
    if isinstance(value, Range):
        value = value.model_dump()
    if not isinstance(value, dict):
        return _number(value, bounds)
    if set(value) != {"min", "max"}:
        raise BadValue("a range has the keys min and max, and no others", "write {min: 20, max: 40}")
    low, high = _number(value["min"], bounds), _number(value["max"], bounds)
    if low > high:
        raise BadValue(f"min {low:g} is above max {high:g}", "swap them")
    return Range(min=low, max=high)


def known_name(kind: str, value: object, known: Collection[str]) -> str:
    if isinstance(value, str) and value in known:
        return value
    nearest = get_close_matches(str(value).lower(), known)
    fix = f"use {' or '.join(nearest)}" if nearest else f"use one of {', '.join(known)}"
    raise BadValue(f"there is no {kind} {value!r}", fix)


def _number(value: object, bounds: Bounds) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise BadValue(f"{value!r} is not a number", "write one with no unit or quotes, or {min, max}")
    if not bounds.low <= value <= bounds.high:
        fix = f"use a value from {bounds.low:g} to {bounds.high:g}"
        raise BadValue(f"{value} is outside what can be made", fix)
    return float(value)


# How a plan names the user's audio: by its content, so that editing a file never changes a stored call.

_REFERENCE = re.compile(r"(?P<label>.{1,200})#(?P<digest>[0-9a-f]{64})")


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def label_of(text: str) -> str:
    """The file's name for a reference, and any other name as it is."""
    return match["label"] if (match := _REFERENCE.fullmatch(text)) else text


def digest_of(reference: str) -> str:
    return reference.rpartition("#")[2]


def digests_in(text: str) -> set[str]:
    """Of every reference within a longer text."""
    return set(re.findall("#([0-9a-f]{64})", text))


def reference_to(name: str, digest: str) -> str:
    label = "".join(letter if letter.isprintable() else "?" for letter in name)
    return f"{label[:200] or 'audio'}#{digest}"


FRAME_MS = 20
DEFAULT_NOISE = "pink"
DEFAULT_SNR_DB = 20.0
DEFAULT_ECHO_DELAY_MS = 100.0
MAX_NOISES, MAX_CODECS = 8, 4

_NAMES = {
    "device": ("none", *catalog.DEVICES),
    "room": ("none", *catalog.ROOMS),
    "echo_source": ("acoustic", "bridge"),
    "echo_control": ("off", "converging", "webrtc"),
}
_BOUNDS = {
    # Each reverberation time is a room to simulate, so few are drawn.
    "rt60_s": Bounds(0.1, 2, step=0.05),
    "gain_db": Bounds(-30, 30),
    "clip_dbfs": Bounds(-40, 0),
    "distortion_pct": Bounds(0, 30),
    "snr_db": Bounds(-10, 80),
    "echo_loss_db": Bounds(0, 80),
    # A frame is prepared one tick before it is sent, so no echo can return sooner.
    "echo_delay_ms": Bounds(FRAME_MS, 1000),
    "echo_change_ms": Bounds(0, 600_000),
    "loss_pct": Bounds(0, 50),
    "loss_burst_ms": Bounds(FRAME_MS, 500),
    "jitter_ms": Bounds(0, 200),
    "delay_ms": Bounds(0, 500),
}
# What each of these is when there is no echo for it to act on.
WITHOUT_ECHO = {
    "echo_delay_ms": None,
    "echo_change_ms": None,
    "echo_source": "acoustic",
    "distortion_pct": 0,
}


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Conditions(_Model):
    """A preset with every range drawn."""

    name: str
    device: str = "none"
    gain_db: float = 0
    clip_dbfs: float = 0
    distortion_pct: float = 0
    room: str = "none"
    rt60_s: float | None = None
    noise: tuple[str, ...] = ()
    snr_db: float | None = None
    echo_loss_db: float | None = None
    echo_delay_ms: float | None = None
    echo_source: str = "acoustic"
    echo_change_ms: float | None = None
    echo_control: str = "off"
    codec: str = "none"
    loss_pct: float = 0
    loss_burst_ms: float = 40
    jitter_ms: float = 0
    delay_ms: float = 0
    augment: tuple[tuple[str, float], ...] = Field((), exclude_if=lambda draws: not draws)
    """What was drawn of the persona's `augment`. It is here so that a persona is the same in all calls."""


class Preset(_Model):
    """The defaults add nothing to the sound."""

    name: str = "clean"
    description: str = ""
    device: str = "none"
    gain_db: float | Range = 0
    clip_dbfs: float | Range = 0
    distortion_pct: float | Range = 0
    room: str = "none"
    rt60_s: float | Range | None = None
    noise: tuple[str, ...] | None = None
    """None is unsaid, so `snr_db` may bring a noise. Empty is `none`: silence, whatever `snr_db` says."""
    snr_db: float | Range | None = None
    echo_loss_db: float | Range | None = None
    echo_delay_ms: float | Range | None = None
    echo_source: str = "acoustic"
    echo_change_ms: float | Range | None = None
    echo_control: str = "off"
    codec: str = "none"
    loss_pct: float | Range = 0
    loss_burst_ms: float | Range = 40
    jitter_ms: float | Range = 0
    delay_ms: float | Range = 0

    @field_validator(*_NAMES, mode="before")
    @classmethod
    def _one_known_name(cls, value: object, info: ValidationInfo) -> str:
        field = str(info.field_name)
        if field == "room" and isinstance(value, str) and is_reference(value):
            return value
        return known_name(field, value, _NAMES[field])

    @field_validator("codec", mode="before")
    @classmethod
    def _known_codecs(cls, value: object) -> str:
        if isinstance(value, list):
            raise BadValue("a path has one chain of codecs", "join them with +, as in amr-nb+g711-ulaw")
        if value == "none":
            return "none"
        names = [name.strip() for name in value.split("+", MAX_CODECS)] if isinstance(value, str) else [value]
        if len(names) > MAX_CODECS:
            raise BadValue(f"the chain has more than {MAX_CODECS} codecs", "shorten it")
        return "+".join(known_name("codec", name, catalog.CODECS) for name in names)

    @field_validator("noise", mode="before")
    @classmethod
    def _known_noises(cls, value: object) -> tuple[str, ...] | None:
        if value is None:
            return None
        names = value if isinstance(value, list | tuple) else [value]
        if len(names) > MAX_NOISES:
            raise BadValue(f"more than {MAX_NOISES} noises are mixed", "use fewer, or a folder")
        known = ("none", *NOISES)
        found = {
            n if isinstance(n, str) and is_reference(n) else known_name("noise", n, known) for n in names
        }
        return tuple(sorted(found - {"none"}))

    @field_validator(*_BOUNDS, mode="before")
    @classmethod
    def _number_or_range(cls, value: object, info: ValidationInfo) -> object:
        field = str(info.field_name)
        return cls.model_fields[field].default if value is None else number_or_range(value, _BOUNDS[field])

    @model_validator(mode="after")
    def _echo_settings_have_an_echo(self) -> Self:
        # An explicit null is allowed: it is how a matrix turns off the echo of a preset that has one.
        for field, idle in WITHOUT_ECHO.items():
            if getattr(self, field) != idle and "echo_loss_db" not in self.model_fields_set:
                raise BadValue(f"{field} is set, but there is no echo for it", "set echo_loss_db too")
        return self

    def overlaid(self, values: Mapping[str, object]) -> Self:
        """With these values, each already checked, in place of its own."""
        return self.model_copy(update=laid_over(values))

    def conflict(self) -> BadValue | None:
        """Why the fields cannot be had together, if so. Axes are laid over a preset, so planning asks."""
        if self.echo_loss_db is None:
            return None
        control = "off" if self.echo_source == "bridge" else self.echo_control
        codecs_ms = max(catalog.lag_ms(self.codec, rate_hz) for rate_hz in (8000, 16_000))
        shortest_ms = FRAME_MS + codecs_ms + catalog.echo_control_lag_ms(control)
        if lowest(self.echo_delay_ms or DEFAULT_ECHO_DELAY_MS) >= shortest_ms:
            return None
        return BadValue(
            f"through codec {self.codec} and echo_control {control}, no echo can return in under "
            f"{shortest_ms:g} ms",
            "raise echo_delay_ms",
        )

    def draw(self, seed: int) -> Conditions:
        fixed, ranges = _split(self)
        if not ranges:
            return fixed
        drawn = {field: span.draw(seed, field, _BOUNDS[field].step) for field, span in ranges}
        return fixed.model_copy(update=drawn)


def laid_over(values: Mapping[str, object]) -> dict[str, object]:
    """Over another preset, a null for the noise or its level turns it off, as one for the echo's does."""
    silenced = any(values.get(field, ...) is None for field in ("noise", "snr_db"))
    return {**values, "noise": ()} if silenced else dict(values)


@lru_cache(maxsize=4096)
def _split(preset: Preset) -> tuple[Conditions, tuple[tuple[str, Range], ...]]:
    """What a preset's calls share, and the ranges left to draw. A label that would do nothing is reset."""
    values = {field: getattr(preset, field) for field in Conditions.model_fields if field != "augment"}
    if preset.noise is None:
        values["noise"] = () if preset.snr_db is None else (DEFAULT_NOISE,)
    if not values["noise"]:
        values["snr_db"] = None
    elif preset.snr_db is None:
        values["snr_db"] = DEFAULT_SNR_DB
    if preset.echo_loss_db is None:
        values |= WITHOUT_ECHO
    elif preset.echo_delay_ms is None:
        values["echo_delay_ms"] = DEFAULT_ECHO_DELAY_MS
    if values["echo_source"] == "bridge":
        values |= {"echo_control": "off", "distortion_pct": 0}  # A bridge mixes beyond the device.
    if preset.loss_pct == 0:
        del values["loss_burst_ms"]
    if is_reference(preset.room):
        values["rt60_s"] = None
    ranges = {field: value for field, value in values.items() if isinstance(value, Range)}
    fixed = Conditions(**{field: value for field, value in values.items() if field not in ranges})
    return fixed, tuple(ranges.items())
