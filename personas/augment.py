"""A persona's `augment`: transforms of audiomentations, whose ranges are drawn once for each call.

We draw, and hand the library ranges of one value, so that what a call got is stored and can be searched.
Planning reads this, so the library is loaded only to render.
"""

from __future__ import annotations

import hashlib
import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator, Field, JsonValue

from personas.voices.base import VoiceError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

STEPS = 5
"""How many values a range has. Each is rendered once, however many calls draw it."""
# The library's default ranges reach 7.5 kHz.
_LEAST_RATE_HZ = 16_000
_MARGIN_S = 0.25
# For a transform that draws by itself, the seed that it is given.
_VARIANT = "variant"

Entry = dict[str, dict[str, JsonValue]]
"""One transform's name, and its parameters."""
Draws = tuple[tuple[str, float], ...]
"""Such as ("PitchShift.semitones", 1.5)."""
Step = tuple[str, dict[str, JsonValue], int]
"""A transform's name, its arguments and its seed."""


@dataclass(frozen=True)
class _Range:
    """The library's `min_NAME` and `max_NAME`: its defaults, and the limits within which speech is left."""

    low: float
    high: float
    least: float
    most: float
    only: Sequence[int] = ()


@dataclass(frozen=True)
class _Transform:
    ranges: Mapping[str, _Range]
    options: Mapping[str, tuple[JsonValue, ...]] = field(default_factory=dict)
    """The first value is the default."""
    smears: bool = False
    """It needs silence on either side of the line."""
    draws_itself: bool = False


def _hz(low: float, high: float) -> _Range:
    return _Range(low, high, 20, 7500)


def _db(size: float) -> _Range:
    return _Range(-size, size, -24, 24)


_ROLLOFF = {"rolloff": _Range(12, 24, 6, 48, range(6, 49, 6))}
_BAND = {"center_freq": _hz(200, 4000), "bandwidth_fraction": _Range(0.5, 1.99, 0.01, 1.99), **_ROLLOFF}
_SHELF = {"gain_db": _db(18), "q": _Range(0.1, 0.999, 0.1, 1)}
_METHOD: dict[str, tuple[JsonValue, ...]] = {"method": ("signalsmith_stretch", "librosa_phase_vocoder")}
TRANSFORMS = {
    "PitchShift": _Transform({"semitones": _Range(-4, 4, -12, 12)}, _METHOD, smears=True),
    "TimeStretch": _Transform(
        {"rate": _Range(0.8, 1.25, 0.5, 2)}, _METHOD | {"leave_length_unchanged": (False,)}, smears=True
    ),
    "SevenBandParametricEQ": _Transform({"gain_db": _db(12)}, draws_itself=True),
    "PeakingFilter": _Transform(
        {"center_freq": _hz(50, 7500), "gain_db": _db(24), "q": _Range(0.5, 5, 0.1, 20)}
    ),
    "LowShelfFilter": _Transform({"center_freq": _hz(50, 4000), **_SHELF}),
    "HighShelfFilter": _Transform({"center_freq": _hz(300, 7500), **_SHELF}),
    "LowPassFilter": _Transform({"cutoff_freq": _hz(150, 7500), **_ROLLOFF}),
    "HighPassFilter": _Transform({"cutoff_freq": _Range(20, 2400, 20, 3400), **_ROLLOFF}),
    "BandPassFilter": _Transform(_BAND),
    "BandStopFilter": _Transform(_BAND),
    "AirAbsorption": _Transform(
        {
            "distance": _Range(10, 100, 0.1, 2500),
            "temperature": _Range(10, 20, 10, 20, (10, 20)),
            "humidity": _Range(30, 90, 30, 90, range(30, 91, 10)),
        },
        smears=True,
    ),
    "Mp3Compression": _Transform(
        {"bitrate": _Range(8, 64, 8, 160, (*range(8, 65, 8), *range(80, 161, 16)))},
        {"backend": ("fast-mp3-augment",), "quality": (7, 0, 1, 2, 3, 4, 5, 6, 8, 9)},
        smears=True,
    ),
    "Aliasing": _Transform({"sample_rate": _Range(8000, 30_000, 2000, 48_000, range(2000, 48_001))}),
    "BitCrush": _Transform({"bit_depth": _Range(5, 10, 4, 16, range(4, 17))}),
    "ClippingDistortion": _Transform({"percentile_threshold": _Range(0, 40, 0, 80, range(81))}),
    "TanhDistortion": _Transform({"distortion": _Range(0.01, 0.7, 0, 1)}),
}
_REFUSED = {
    "AddBackgroundNoise AddShortNoises ApplyImpulseResponse": ("reads files", "use a preset's noise or room"),
    "Lambda RepeatPart Compose OneOf SomeOf": ("runs other code", "list each transform by itself"),
    "AddColorNoise AddGaussianNoise AddGaussianSNR": ("would falsify snr_db", "use a preset's noise"),
    "Clip Gain GainTransition Limiter LoudnessNormalization Normalize": (
        "sets the level, which is the persona's level_dbfs",
        "give a preset's gain_db or clip_dbfs a range",
    ),
    "RoomSimulator": ("would blur where a line ends", "use a preset's room"),
    "AdjustDuration Padding Resample Reverse Shift TimeMask Trim": (
        "moves or removes words",
        "use TimeStretch, or a preset's loss_pct",
    ),
}


def _entry(written: object) -> Entry:
    """Takes `Name`, `{Name: {parameters}}` or `{name: Name, parameters}`."""
    if isinstance(written, str):
        written = {written: {}}
    if isinstance(written, dict) and "name" in written:
        written = {str(written["name"]): {key: value for key, value in written.items() if key != "name"}}
    if not isinstance(written, dict) or len(written) != 1:
        raise VoiceError("this is not one transform", "write it as {PitchShift: {min_semitones: -2}}")
    ((name, parameters),) = written.items()
    for names, (cause, fix) in _REFUSED.items():
        if name in names.split():
            raise VoiceError(f"{name} is not allowed, since it {cause}", fix)
    if name not in TRANSFORMS:
        raise VoiceError(f"there is no transform {str(name)[:40]!r}", _nearest(name, [*TRANSFORMS]))
    if not isinstance(parameters := parameters or {}, dict):
        raise VoiceError(f"the parameters of {name} are not a mapping", "write them as {name: value}")
    _check_parameters(name, parameters)
    return {name: parameters}


def _check_parameters(name: str, parameters: Mapping[str, JsonValue]) -> None:
    transform = TRANSFORMS[name]
    limits = {f"{end}_{each}": span for each, span in transform.ranges.items() for end in ("min", "max")}
    limits["p"] = _Range(1, 1, 0, 1)
    for key, value in parameters.items():
        if key in transform.options:
            if not any(value == each and type(value) is type(each) for each in transform.options[key]):
                choices = ", ".join(str(each).lower() for each in transform.options[key])
                raise VoiceError(f"{name}'s {key} cannot be {str(value)[:40]!r}", f"use one of {choices}")
        elif key not in limits:
            known = [*limits, *transform.options]
            raise VoiceError(f"{name} takes no {str(key)[:40]!r} here", _nearest(key, known))
        elif isinstance(value, bool) or not isinstance(value, int | float):
            raise VoiceError(f"{name}'s {key} is not a number", "write one")
        elif not limits[key].least <= value <= limits[key].most:
            fix = f"write {limits[key].least:g} to {limits[key].most:g}"
            raise VoiceError(f"{name}'s {key} is out of range", fix)
    for each, span in transform.ranges.items():
        if not _values(span, each, parameters):
            low, high = _ends(span, each, parameters)
            fix = "set both, with min no higher than max" if low > high else "widen the range"
            raise VoiceError(f"{name} has no {each} from {low:g} to {high:g}", fix)


def _nearest(written: object, known: Sequence[str]) -> str:
    by_key = {name.lower(): name for name in known}
    close = get_close_matches(str(written)[:64].lower(), by_key, 1)
    return f"use {by_key[close[0]]}" if close else f"use one of {', '.join(known)}"


Augment = Annotated[
    tuple[Annotated[Entry, BeforeValidator(_entry, json_schema_input_type=str | dict[str, object])], ...],
    Field(
        max_length=8,
        exclude_if=lambda entries: not entries,
        description="Transforms of audiomentations, by name. Each call draws their ranges.",
    ),
]


def _ends(span: _Range, name: str, parameters: Mapping[str, JsonValue]) -> tuple[float, float]:
    low, high = parameters.get(f"min_{name}", span.low), parameters.get(f"max_{name}", span.high)
    assert isinstance(low, int | float)
    assert isinstance(high, int | float)
    return low, high


def _values(span: _Range, name: str, parameters: Mapping[str, JsonValue]) -> list[float]:
    """Evenly spread, with both ends. Frequencies are spread by ratio, as they are heard."""
    low, high = _ends(span, name, parameters)
    shares = [step / (STEPS - 1) for step in range(STEPS)] if low <= high else []
    if span.only:
        within = span.only[bisect_left(span.only, low) : bisect_right(span.only, high)]
        return sorted({within[round(share * (len(within) - 1))] for share in shares if within})
    if name.endswith("freq"):
        return sorted({round(low * (high / low) ** share) for share in shares})
    return sorted({round(low + share * (high - low), 4) for share in shares})


def _labelled(augment: Sequence[Entry]) -> Iterator[tuple[str, str, Mapping[str, JsonValue]]]:
    """A second use of a transform is NAME_2."""
    names = [name for entry in augment for name in entry]
    for at, (name, entry) in enumerate(zip(names, augment, strict=True)):
        count = names[: at + 1].count(name)
        yield (name if count == 1 else f"{name}_{count}"), name, entry[name]


def draw(augment: Sequence[Entry], seed: int) -> Draws:
    """Each number has its own random stream, so adding a transform never moves another."""

    def share(name: str) -> float:
        return int.from_bytes(hashlib.blake2b(f"{seed}/{name}".encode(), digest_size=6).digest()) / 2**48

    draws = []
    for label, name, parameters in _labelled(augment):
        transform, chance = TRANSFORMS[name], parameters.get("p", 1)
        if isinstance(chance, int | float) and share(label) >= chance:
            continue
        choices = {each: _values(span, each, parameters) for each, span in transform.ranges.items()}
        for each, values in (
            {_VARIANT: [*map(float, range(STEPS))]} if transform.draws_itself else choices
        ).items():
            draws.append((f"{label}.{each}", float(values[int(share(f"{label}.{each}") * len(values))])))
    return tuple(draws)


def recipe(augment: Sequence[Entry], draws: Draws) -> list[Step]:
    """The transforms that the call drew."""
    drawn, steps = dict(draws), []
    for label, name, parameters in _labelled(augment):
        transform = TRANSFORMS[name]
        if not any(key.startswith(f"{label}.") for key in drawn):
            continue
        arguments = {key: parameters.get(key, choices[0]) for key, choices in transform.options.items()}
        for each, span in transform.ranges.items():
            value = drawn.get(f"{label}.{each}")
            ends = (
                _ends(span, each, parameters) if value is None else (int(value) if span.only else value,) * 2
            )
            arguments[f"min_{each}"], arguments[f"max_{each}"] = ends
        steps.append((name, arguments, int(drawn.get(f"{label}.{_VARIANT}", 0))))
    return steps


def transformed(samples: NDArray[np.float32], rate_hz: int, steps: Sequence[Step]) -> NDArray[np.float32]:
    """Untrimmed. It uses the process's random state, so only one thread may be here."""
    import audiomentations
    import numpy as np
    import soxr

    work_hz = max(rate_hz, _LEAST_RATE_HZ)
    samples = soxr.resample(samples, rate_hz, work_hz)
    margin, states = round(_MARGIN_S * work_hz), (random.getstate(), np.random.get_state())
    try:
        for name, arguments, seed in steps:
            random.seed(seed)
            np.random.seed(seed)
            transform = getattr(audiomentations, name)(p=1, **arguments)
            samples = np.pad(samples, margin * TRANSFORMS[name].smears).astype(np.float32)
            samples = transform(samples, work_hz)
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
    return np.asarray(soxr.resample(samples, work_hz, rate_hz), np.float32)
