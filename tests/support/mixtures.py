"""Two-channel calls put together from speech, so that each onset and stop is known to the sample."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, fftconvolve, sosfilt

from orchestrator.plan.matrix.library import load_persona
from orchestrator.settings import Settings
from personas.lines import line_key, speak_line, trim
from scenarios.script.model import Limits, Rules
from workers.recorded.measure import Measured, measure
from workers.recorded.reading import open_tracks
from workers.render.cache import ArrayCache

Samples = NDArray[np.float32]
Voice = Sequence[Samples]
"""Words or phrases of one speaker, each from its first speech sample to its last."""

RATE_HZ = 16_000
PER_MS = RATE_HZ // 1000
SHARED_AUDIO = Path(__file__).parents[3] / "shared" / "audio"
"""Real recordings, which may lie beside the repository."""
AUDIBLE_DB = -25
"""Relative to the speaker's level."""
WITHIN_MS = 50
RULES = Rules(Limits())
SPEAKERS = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
PERSONAS = ("calm", "brisk")
NOISES = ("white", "coffee-shop", "city", "train", "wind")
PHRASES = (
    "Sorry, that is not what I asked for",
    "We are open from nine until five on weekdays",
    "Hold on a moment please",
    "Actually I need to change my appointment",
    "Fine, but the first visit costs sixty pounds",
    "No, the other one",
)


@dataclass(frozen=True)
class Conditions:
    """What lies between the two speakers and the file."""

    caller_dbfs: float = -22
    agent_dbfs: float = -22
    snr_db: float | None = None
    """On each channel, against that channel's speech."""
    noise: Samples | None = None
    """White if not given."""
    echo_loss_db: float | None = None
    echo_delay_ms: float = 0
    crosstalk_loss_db: float | None = None
    """Of the caller, on the agent's channel."""
    rt60_s: float = 0
    mu_law: bool = False
    clutter: bool = False
    """Breaths and clicks on the caller's channel."""


@dataclass(frozen=True)
class Call:
    caller: Samples
    agent: Samples
    overlaps: list[tuple[float, float | None]]
    """Each onset_ms and stop_ms."""


def if_recorded(*cases):
    """A test's further cases, which need the real recordings."""
    return cases if SHARED_AUDIO.is_dir() else ()


@cache
def synthesised(persona_name: str, texts: Sequence[str] = PHRASES) -> Voice:
    persona, kept = load_persona(persona_name), ArrayCache(Settings().cache_dir / "stems")
    return [
        kept.get(
            ("mixture", *line_key(persona, text, 0)),
            lambda text=text: speak_line(persona, text, take=0, rate_hz=RATE_HZ),
        )
        for text in texts
    ]


@cache
def digits(speaker: str) -> Voice:
    """From 0 to 9, as a persona or one of the recorded SPEAKERS says them."""
    if speaker not in SPEAKERS:
        return synthesised(speaker, tuple("0123456789"))
    return [trim(read(path), RATE_HZ) for path in sorted(SHARED_AUDIO.glob(f"digits/*_{speaker}_0.wav"))]


@cache
def prompts(folder: Path) -> Voice:
    """The sentences and words of up to 3 s in one of Asterisk's sets of G.722 prompts."""
    spoken = [path for path in sorted(folder.glob("[cdpqv]*.g722")) if 4000 < path.stat().st_size < 24_000]
    return [trim(_from_g722(path), RATE_HZ) for path in spoken[:: max(1, len(spoken) // 40)]]


def _from_g722(path: Path) -> Samples:
    with av.open(path, format="g722") as container:
        return np.concatenate([frame.to_ndarray()[0] for frame in container.decode()]) / np.float32(32768)


@cache
def read(path: Path) -> Samples:
    samples, rate_hz = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples[:, 0] - samples[:, 0].sum() / (len(samples) or 1), rate_hz, RATE_HZ)


def talk(voice: Voice, least_ms: float, pause_ms: Callable[[], float], rng: Generator) -> Samples:
    """At an RMS of about 1."""
    parts: list[Samples] = []
    while sum(map(len, parts)) < least_ms * PER_MS:
        part = voice[rng.integers(len(voice))]
        parts += [silence(pause_ms() if parts else 0), part / _rms(part) * _gain(rng.uniform(-3, 3))]
    return np.concatenate(parts)


def silence(length_ms: float) -> Samples:
    return np.zeros(round(length_ms * PER_MS), np.float32)


def in_speech(samples: Samples, from_ms: float) -> int:
    """The first sample from that time on that begins 100 ms of loud speech."""
    start, step = round(from_ms * PER_MS), 20 * PER_MS
    rest = samples[start:]
    loud = np.mean(rest[: len(rest) // step * step].reshape(-1, step) ** 2, axis=1) > 0.05
    return start + step * int(np.argmax(np.convolve(loud, np.ones(5), "valid") == 5))


def cut(samples: Samples, at: int) -> Samples:
    """Up to the last speech sample before `at`, which may fall in a pause."""
    return samples[: audible(samples[:at], Conditions())[-1] + 1]


def truth(call: Call, conditions: Conditions) -> list[tuple[float, float | None]]:
    """The overlaps, from the first and last audible samples of the clean speech in the file's band."""
    caller_ms, agent_ms = (audible(side, conditions) / PER_MS for side in (call.caller, call.agent))
    found = []
    for placed_ms, stop_ms in call.overlaps:
        onset_ms = caller_ms[caller_ms >= placed_ms][0]
        found.append((onset_ms, stop_ms and agent_ms[agent_ms <= placed_ms + stop_ms][-1] - onset_ms))
    return found


def audible(samples: Samples, conditions: Conditions) -> NDArray[np.intp]:
    if conditions.mu_law:
        samples = soxr.resample(soxr.resample(samples, RATE_HZ, 8000), 8000, RATE_HZ)
    power = uniform_filter1d(samples**2, 10 * PER_MS, mode="constant")
    return np.flatnonzero(np.minimum(power, samples**2) > _gain(AUDIBLE_DB) ** 2)


def conversation(
    caller: Voice, agent: Voice, stops_ms: Sequence[float | None], rng: Generator, *, caller_ms: float = 1200
) -> Call:
    """A prompt for each stop. The caller cuts into it, and the agent is cut about that much later."""
    sides: list[list[tuple[int, Samples]]] = [[], []]
    overlaps, at = [], round(rng.uniform(500, 1500) * PER_MS)
    for stop_ms in stops_ms:
        prompt = talk(
            agent, 9000, lambda: rng.uniform(*((300, 900) if rng.random() < 0.2 else (30, 150))), rng
        )
        onset = in_speech(prompt, rng.uniform(700, 2500))
        line = talk(caller, caller_ms * rng.uniform(1, 1.5), lambda: rng.uniform(40, 400), rng)
        if stop_ms is not None:
            prompt = cut(prompt, onset + round(stop_ms * PER_MS))
        sides[0].append((at + onset, line))
        sides[1].append((at, prompt))
        overlaps.append(((at + onset) / PER_MS, stop_ms and (len(prompt) - onset) / PER_MS))
        at += max(len(prompt), onset + len(line)) + round(rng.uniform(1300, 2000) * PER_MS)
    tracks = np.zeros((2, at), np.float32)
    for track, side in zip(tracks, sides, strict=True):
        for start, samples in side:
            track[start : start + len(samples)] += samples
    return Call(tracks[0], tracks[1], overlaps)


def save(call: Call, conditions: Conditions, path: Path, rng: Generator) -> Path:
    caller = call.caller + _clutter(call, rng) if conditions.clutter else call.caller
    caller, agent = caller * _gain(conditions.caller_dbfs), call.agent * _gain(conditions.agent_dbfs)
    pair = np.stack(
        [
            caller + _bleed(agent, conditions.echo_loss_db, conditions.echo_delay_ms, conditions.rt60_s, rng),
            agent
            + _bleed(
                caller, conditions.crosstalk_loss_db, min(conditions.echo_delay_ms, 4), conditions.rt60_s, rng
            ),
        ]
    )
    if conditions.snr_db is not None:
        for track, level_dbfs in zip(pair, (conditions.caller_dbfs, conditions.agent_dbfs), strict=True):
            noise = rng.standard_normal(len(track)) if conditions.noise is None else conditions.noise
            noise = np.resize(np.roll(noise, rng.integers(len(noise))), len(track))
            track += noise / _rms(noise) * _gain(level_dbfs - conditions.snr_db)
    if conditions.mu_law:
        soundfile.write(path, soxr.resample(pair.T, RATE_HZ, 8000).clip(-1, 1), 8000, "ULAW")
    else:
        soundfile.write(path, pair.T.clip(-1, 1), RATE_HZ, "PCM_16")
    return path


Change = Callable[[Conditions, Generator], Conditions]


def noise(low_db: float, high_db: float, names: Sequence[str] = NOISES) -> Change:
    def change(conditions: Conditions, rng: Generator) -> Conditions:
        name = rng.choice(names)
        samples = None if name == "white" else read(SHARED_AUDIO / f"noise/{name}.ogg")
        return replace(conditions, snr_db=rng.uniform(low_db, high_db), noise=samples)

    return change


def bleed(conditions: Conditions, rng: Generator) -> Conditions:
    return replace(
        conditions,
        echo_loss_db=rng.uniform(15, 30),
        echo_delay_ms=rng.choice([0, 3, rng.uniform(20, 400)]),
        crosstalk_loss_db=rng.uniform(20, 35),
        rt60_s=rng.choice([0, 0.3]),
    )


def apart(conditions: Conditions, rng: Generator) -> Conditions:
    return replace(conditions, **{rng.choice(["caller_dbfs", "agent_dbfs"]): -42})


def mu_law(conditions: Conditions, _: Generator) -> Conditions:
    return replace(conditions, mu_law=True)


def clutter(conditions: Conditions, _: Generator) -> Conditions:
    return replace(conditions, clutter=True)


CONDITIONS: dict[str, tuple[Change, ...]] = {
    "Clean": (),
    "Noise, SNR 15 to 30 dB": (noise(15, 30),),
    "Bleed both ways": (bleed,),
    "8 kHz mu-law": (mu_law,),
    "Levels 20 dB apart": (apart,),
    "Those four at once": (noise(15, 30), bleed, mu_law, apart),
    "The same at SNR 30 to 40 dB": (noise(30, 40), bleed, mu_law, apart),
    "Breaths and clicks": (clutter,),
    "All five at once": (noise(15, 30), bleed, mu_law, apart, clutter),
    "Loud noise, SNR 5 to 15 dB": (noise(5, 15),),
}


@dataclass
class Errors:
    """In ms, and infinite for what was missed."""

    onsets: list[float] = field(default_factory=list)
    stops: list[float] = field(default_factory=list)
    invented: int = 0
    """Overlaps, and stops with no caller behind them, that were not there."""

    def add(self, truth: list[tuple[float, float | None]], measured: Measured) -> None:
        matched = set()
        for onset_ms, stop_ms in truth:
            near = [each for each in measured.overlaps if abs(each.onset_ms - onset_ms) < 1000]
            found = min(near, key=lambda each: abs(each.onset_ms - onset_ms), default=None)
            self.onsets.append(found.onset_ms - onset_ms if found else math.inf)
            if found and found.stop_ms is not None and stop_ms is not None:
                self.stops.append(found.stop_ms - stop_ms)
            else:
                self.stops.append(0 if found and found.stop_ms is stop_ms else math.inf)
            matched |= {found.onset_ms} if found else set()
        self.invented += len(measured.overlaps) - len(matched) + len(measured.unprompted_stops_ms)


def mostly_real_voices(rng: Generator) -> list[Voice]:
    names = rng.choice([*SPEAKERS, *PERSONAS], 2, replace=False, p=[0.1] * 6 + [0.2] * 2)
    return [(synthesised if name in PERSONAS else digits)(name) for name in names]


def trial(
    changes: tuple[Change, ...], seed: int, folder: Path, draw_voices: Callable[[Generator], list[Voice]]
) -> tuple[list[tuple[float, float | None]], Measured]:
    """The truth, and what was measured."""
    rng = np.random.default_rng(seed)
    voices = draw_voices(rng)
    stops_ms = [None if rng.random() < 0.1 else rng.uniform(150, 1500) for _ in range(rng.integers(1, 5))]
    call, conditions = conversation(*voices, stops_ms, rng, caller_ms=rng.choice([100, 1200])), Conditions()
    for change in changes:
        conditions = change(conditions, rng)
    with open_tracks(save(call, conditions, folder / "call.wav", rng)) as tracks:
        return truth(call, conditions), measure(tracks, RULES)


def _bleed(source: Samples, loss_db: float | None, delay_ms: float, rt60_s: float, rng: Generator) -> Samples:
    if loss_db is None:
        return np.zeros_like(source)
    time_s = np.arange(1, round(rt60_s * RATE_HZ)) / RATE_HZ
    tail = rng.standard_normal(len(time_s)) * 10 ** (-3 * time_s / (rt60_s or 1))
    response = np.r_[silence(delay_ms), 1, tail / (np.linalg.norm(tail) or 1) / 2]
    heard = fftconvolve(source, response / np.linalg.norm(response))[: len(source)]
    return (heard * _gain(-loss_db)).astype(np.float32)


def _clutter(call: Call, rng: Generator) -> Samples:
    """A breath before each line, and a click or a breath every two seconds or so."""
    track, band = np.zeros_like(call.caller), butter(2, (500, 3000), "bandpass", fs=RATE_HZ, output="sos")
    breaths = [round((onset_ms - rng.uniform(400, 600)) * PER_MS) for onset_ms, _ in call.overlaps]
    for start in [*breaths, *rng.integers(len(track) - RATE_HZ, size=len(track) // RATE_HZ // 2)]:
        if start in breaths or rng.random() < 0.3:
            sound = sosfilt(band, rng.standard_normal(300 * PER_MS))
            sound *= np.hanning(len(sound)) / _rms(sound) * _gain(rng.uniform(-25, -15))
        else:
            sound = rng.standard_normal(8 * PER_MS) * np.geomspace(3, 0.03, 8 * PER_MS)
        track[start : start + len(sound)] += sound
    return track


def _rms(samples: Samples) -> float:
    return float(np.sqrt(np.mean(samples**2)))


def _gain(level_db: float) -> float:
    return 10 ** (level_db / 20)
