"""A persona's line, dry: from its first speech sample to its last, at the persona's level."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from personas.augment import Step, transformed
from personas.model import (
    EndpointVoiceName,
    KokoroVoiceName,
    Persona,
    PiperVoiceName,
    RecordedVoiceName,
    unspeakable,
    written_out,
)
from personas.voices.base import VoiceError
from personas.voices.endpoint import EndpointVoice
from personas.voices.kokoro import KokoroVoice
from personas.voices.piper import PiperVoice
from personas.voices.reshape import reshape
from personas.words.english import spelled_out
from personas.words.recorded import Catalogue

_Clips = Callable[[str, int], dict[str, NDArray[np.float32]]]
_Secret = Callable[[str], str]

TAKES = 3
LONGEST_GAP_MS = 150

# Both are relative to the level of the line's voiced part.
_SPEECH_DB = -25
_GAP_DB = -15
_WINDOW_MS = 10
_CEILING = 0.95  # Leaves a little room for noise, and stays under the top of G.711.
_MAX_LIMITER_PASSES = 40
_JOIN_MS = 60


def line_key(persona: Persona, text: str, take: int) -> tuple[object, ...]:
    """All that a line's samples depend on, but for the sample rate."""
    voice = tuple(persona.voice.model_dump(exclude={"secret"}).items())
    # These take no seed, so further takes would only be paid for again.
    take = 0 if isinstance(persona.voice, EndpointVoiceName | KokoroVoiceName) else take
    return (voice, persona.rate, persona.pitch_semitones, persona.level_dbfs, text, take)


def speak_line(
    persona: Persona,
    text: str,
    *,
    take: int,
    rate_hz: int,
    clips: _Clips | None = None,
    secret: _Secret | None = None,
) -> NDArray[np.float32]:
    """Recordings need `clips`, and an endpoint with a secret needs `secret`. Raises VoiceError."""
    if error := unspeakable(persona, text):
        raise error
    voice, rate = persona.voice, persona.rate
    match voice:
        case PiperVoiceName() | KokoroVoiceName():
            # These set their own pace, so they speak at the one that the change of pitch will undo.
            ratio = 2 ** (persona.pitch_semitones / 12)
            words = spelled_out(written_out(text, voice.locale), locale=voice.locale)
            speaker = (
                PiperVoice(voice.piper)
                if isinstance(voice, PiperVoiceName)
                else KokoroVoice(voice.kokoro, voice.locale)
            )
            samples = speaker.speak(words, rate=rate / ratio, seed=take, rate_hz=rate_hz)
            rate = ratio
        case EndpointVoiceName():
            samples = _from_endpoint(voice, text, rate_hz, secret)
        case RecordedVoiceName():
            samples = _from_recordings(voice, text, take, rate_hz, clips)
    _require_sound(samples, rate_hz, f"the voice of {persona.name} is silent on {text!r}")
    samples = reshape(samples, rate_hz, rate=rate, pitch_semitones=persona.pitch_semitones)
    return at_level(trim(samples, rate_hz), persona.level_dbfs, rate_hz)


def augmented(
    line: NDArray[np.float32], persona: Persona, steps: Sequence[Step], rate_hz: int
) -> NDArray[np.float32]:
    """Trimmed and levelled again, so that a transform's delay and gain show nowhere. Raises VoiceError."""
    samples = transformed(line, rate_hz, steps)
    if not np.isfinite(samples).all() or np.ptp(samples) < 1e-6:
        names = ", ".join(name for name, _, _ in steps)
        raise VoiceError(f"nothing is left of a line after {names}", "narrow the ranges in `augment`")
    return at_level(trim(samples, rate_hz), persona.level_dbfs, rate_hz)


def _from_endpoint(
    voice: EndpointVoiceName, text: str, rate_hz: int, secret: _Secret | None
) -> NDArray[np.float32]:
    token = None
    if voice.secret is not None:
        if secret is None:
            raise VoiceError(f"the secret {voice.secret} cannot be read here", "run the persona in a matrix")
        token = secret(voice.secret)
    return EndpointVoice(voice.endpoint, voice.model, voice.name, token).speak(text, rate_hz=rate_hz)


def _from_recordings(
    voice: RecordedVoiceName, text: str, take: int, rate_hz: int, clips: _Clips | None
) -> NDArray[np.float32]:
    if clips is None:
        raise VoiceError("recordings cannot be read here", "run the persona in a matrix")
    audio = clips(voice.recordings, rate_hz)
    catalogue = Catalogue(audio, voice.speaker)
    if voice.speaker is not None and voice.speaker.casefold() not in catalogue.speakers:
        known = ", ".join(catalogue.speakers[:10])
        fix = f"choose one of {known}" if known else "leave out speaker, or name files TEXT_SPEAKER_0.wav"
        raise VoiceError(f"no recording is by the speaker {voice.speaker!r}", fix)
    if missing := catalogue.missing(text):
        cause = f"to say {text!r} in one speaker's voice, the recordings lack {', '.join(map(repr, missing))}"
        raise VoiceError(cause, "add a file named for the whole line, or one for each missing word")
    parts = []
    for stem in catalogue.stems(text, take):
        _require_sound(audio[stem], rate_hz, f"the recording {stem!r} is silent")
        part = trim(audio[stem], rate_hz)
        # Words recorded apart differ in level, and a quiet one would be trimmed away as a gap.
        parts += [np.zeros(_JOIN_MS * rate_hz // 1000, np.float32), part / np.sqrt(np.mean(part**2))]
    return np.concatenate(parts[1:] or [np.zeros(0, np.float32)])


def recorded_line(clips: dict[str, NDArray[np.float32]], rate_hz: int) -> tuple[NDArray[np.float32], float]:
    """A real caller's line and its level in dBFS. Only the silence round it goes. Raises VoiceError."""
    if len(clips) != 1:
        raise VoiceError(f"a step's recording is a folder of {len(clips)} files", "name one file")
    ((stem, samples),) = clips.items()
    _require_sound(samples, rate_hz, f"the recording {stem!r} is silent")
    samples = samples[_find_speech(samples, rate_hz)[0]]
    return samples, float(10 * np.log10(np.mean(samples**2)))


def _require_sound(samples: NDArray[np.float32], rate_hz: int, cause: str) -> None:
    if len(samples) < 3 * _WINDOW_MS * rate_hz // 1000 or np.ptp(samples) < 2e-4:
        raise VoiceError(cause, "check the voice, and write the line as words")


def _find_speech(samples: NDArray[np.float32], rate_hz: int) -> tuple[slice, NDArray[np.bool_]]:
    """From the first speech sample to the last, and which samples in between are in a gap."""
    window = _WINDOW_MS * rate_hz // 1000
    power = np.convolve(samples.astype(np.float64) ** 2, np.full(window, 1 / window), "same")
    voiced = power[power > power.max() / 100].mean()
    speech = np.flatnonzero(np.minimum(power, samples**2) > voiced * 10 ** (_SPEECH_DB / 10))
    span = slice(speech[0], speech[-1] + 1)
    return span, power[span] < voiced * 10 ** (_GAP_DB / 10)


def trim(samples: NDArray[np.float32], rate_hz: int) -> NDArray[np.float32]:
    """Drop the silence round the speech, and shorten the silences inside it.

    A voice may rest for over a second at a comma. An agent would rightly take that for the end of the turn,
    and be blamed for cutting the caller off, so the only long pauses are those that a script asks for.
    """
    window = _WINDOW_MS * rate_hz // 1000
    span, weak = _find_speech(samples, rate_hz)
    samples = samples[span]

    half = LONGEST_GAP_MS * rate_hz // 2000
    fade = np.linspace(0, 1, window, dtype=np.float32)
    gaps = np.flatnonzero(np.diff(weak, prepend=False, append=False)).reshape(-1, 2)
    for start, end in gaps[::-1]:
        if end - start > 2 * half:
            before, after = samples[: start + half], samples[end - half - window :]
            join = before[-window:] * (1 - fade) + after[:window] * fade
            samples = np.concatenate([before[:-window], join, after[window:]])
    return samples


def at_level(
    samples: NDArray[np.float32], level_dbfs: float, rate_hz: int, *, length: int | None = None
) -> NDArray[np.float32]:
    """Set the RMS of the first `length` samples, turning peaks down smoothly where they would clip."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    shaped = samples.astype(np.float64)
    window = _WINDOW_MS * rate_hz // 1000 + 1
    for _ in range(_MAX_LIMITER_PASSES):
        shaped *= 10 ** (level_dbfs / 20) / np.sqrt(np.mean(shaped[:length] ** 2))
        peak = np.abs(shaped).max()
        if peak <= _CEILING:
            break
        # Aim under the ceiling, since restoring the level raises the peaks again.
        excess = maximum_filter1d(np.maximum(np.abs(shaped) / (0.9 * _CEILING), 1), window)
        shaped /= uniform_filter1d(excess, window)
        window = max(window * 7 // 8 | 1, 3)
    return shaped.astype(np.float32)
