"""Makes what the network of workers/recorded/presence.py learns from. docs/real-calls.md has the steps.

No voice or recorded noise here is one that benchmarks/overlaps.py measures with.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
import soxr
from numpy.random import Generator
from scipy.ndimage import binary_closing
from scipy.signal import butter, fftconvolve, sosfilt

from benchmarks import overlaps
from personas.lines import trim
from tests.support import mixtures
from tests.support.mixtures import PER_MS, RATE_HZ, Call, Line, Samples
from workers.recorded.bleed import unmix
from workers.recorded.presence import cues_of
from workers.recorded.reading import open_tracks
from workers.recorded.spectra import HOP

Thing = TypeVar("Thing")

LENGTH = 12 * RATE_HZ
SAME_SOUND_FRAMES = 15
_TONGUES = ("be", "bg", "ca", "da", "el", "es", "fr", "lt", "nl", "ro", "ru")
_NO_RUMBLE = butter(4, 90, "highpass", fs=RATE_HZ, output="sos")


class Sources:
    """The files of the Debian packages, unpacked under `share`."""

    def __init__(self, share: Path) -> None:
        folders = [*share.glob("ktuberling/sounds/*/"), *share.glob("klettres/*/")]
        stamps = sorted(share.glob("tuxpaint/stamps/**/*.ogg"))
        dialogue = sorted(share.glob("games/fillets-ng/sound/**/*.ogg"))
        words = [sorted(path for path in each.rglob("*") if path.is_file()) for each in sorted(folders)]
        phrases = [
            *([path for path in stamps if path.stem.endswith(f"_desc_{tongue}")] for tongue in _TONGUES),
            *(
                [path for path in dialogue if path.parent.name == tongue and f"-{part}-" in path.name]
                for tongue in ("cs", "nl")
                for part in "mv"
            ),
        ]
        words = [[path for path in each if path.suffix in {".ogg", ".wav", ".opus"}] for each in words]
        self._speakers = [each for each in words + 3 * phrases if len(each) >= 10]
        self._prompts = sorted(share.glob("asterisk/sounds/e[ns]_*/"))
        sounds = [path for path in stamps if "_desc" not in path.stem and "symbols" not in path.parts]
        self._sounds = [sound for sound in map(mixtures.read, sounds) if len(sound) and sound.any()]

    def voice(self, rng: Generator, parts: int = 8) -> list[Samples]:
        """At another pitch and pace, through another microphone."""
        if rng.random() < 0.12:
            said = _some(mixtures.prompts(_some(self._prompts, 1, rng)[0]), parts, rng)
        else:
            paths = _some(_some(self._speakers, 1, rng)[0], parts, rng)
            said = [part for path in paths if len(part := _spoken(path))] or self.voice(rng, parts)
        rate_hz, colour = RATE_HZ * rng.uniform(0.8, 1.25), _colour(rng, 4, rng.choice([4000, 8000, 8000]))
        return [trim(_through(soxr.resample(part, RATE_HZ, rate_hz), colour), RATE_HZ) for part in said]

    def noise(self, rng: Generator) -> Samples:
        hiss = _through(rng.standard_normal(LENGTH), _colour(rng, 6, 8000, tilt_db=rng.uniform(-8, 1)))
        gusts_db = rng.normal(0, rng.choice([0, 1, 2, 4]), rng.integers(2, 60))
        hiss *= 10 ** (
            np.interp(np.linspace(0, len(gusts_db) - 1, LENGTH), range(len(gusts_db)), gusts_db) / 20
        )
        noise = hiss / hiss.std()
        if rng.random() < 0.45:
            talkers = [self.voice(rng, 4) for _ in range(rng.integers(2, 7))]
            noise += _in_a_room([part for each in talkers for part in each * 3], rng) * rng.uniform(0.5, 4)
        if rng.random() < 0.4:
            noise += _knocks(rng) * rng.uniform(0.4, 2.5)
        if rng.random() < 0.25:
            noise += _in_a_room(_some(self._sounds, 6, rng), rng) * rng.uniform(0.2, 1.5)
        return noise


@cache
def _spoken(path: Path) -> Samples:
    """Empty if the recording is so noisy that its edges are in doubt."""
    samples = np.pad(mixtures.read.__wrapped__(path), (0, 4 * HOP))[: 3 * RATE_HZ]
    samples = sosfilt(_NO_RUMBLE, samples).astype(np.float32)
    power = np.add.reduceat(samples**2, range(0, len(samples), 2 * HOP))
    is_clear = power.max() > 10_000 * np.quantile(power[:-3], 0.05) if len(power) > 8 else False
    return trim(samples, RATE_HZ) if is_clear else samples[:0]


def _some(things: Sequence[Thing], count: int, rng: Generator) -> list[Thing]:
    return [things[index] for index in rng.integers(len(things), size=count)]


def _colour(rng: Generator, spread_db: float, top_hz: float, tilt_db: float = 0) -> Samples:
    """A filter with a random gain in each octave."""
    hz = np.linspace(0, RATE_HZ / 2, 129)
    octaves = np.log2(np.maximum(hz, 62.5) / 62.5)
    gain_db = np.interp(octaves, range(8), rng.normal(0, spread_db, 8)) + tilt_db * octaves
    return np.roll(np.fft.irfft(10 ** (gain_db / 20) * (hz <= top_hz)), 128) * np.hanning(256)


def _through(samples: Samples, response: Samples) -> Samples:
    return fftconvolve(samples, response, "same").astype(np.float32)


def _knocks(rng: Generator) -> Samples:
    """As of wheels, steps or dishes, at an RMS of 1."""
    length, spread = round(rng.uniform(0.05, 0.5) * RATE_HZ), rng.uniform(0.1, 0.7)
    shape = np.geomspace(1, 0.001, length) * np.minimum(1, np.arange(length) / rng.uniform(1, 25 * PER_MS))
    strikes = np.zeros(LENGTH)
    places = rng.integers(LENGTH, size=rng.integers(5, 50))
    strikes[places] = rng.lognormal(0, spread, len(places))
    track = _through(strikes, shape) * rng.standard_normal(LENGTH)
    track = _through(track, _colour(rng, 6, 8000, tilt_db=rng.uniform(-7, 2)))
    return track / track.std()


def _in_a_room(sounds: list[Samples], rng: Generator) -> Samples:
    """At random times, and at an RMS of 1."""
    track = np.zeros(LENGTH, np.float32)
    for sound in sounds:
        start = rng.integers(LENGTH)
        track[start : start + len(sound)] += sound[: LENGTH - start] / sound.std() * rng.lognormal(0, 0.5)
    length = round(rng.uniform(0.1, 0.8) * RATE_HZ)
    track = _through(track, rng.standard_normal(length) * np.geomspace(1, 0.001, length))
    return track / track.std()


def _side(voice: list[Samples], rng: Generator) -> tuple[Samples, Samples, list[float]]:
    """The speech at one level, its gain from moment to moment, and when each turn starts."""
    track, gain, starts_ms = np.zeros(LENGTH, np.float32), np.ones(LENGTH, np.float32), []
    longest_gap_ms, spread_db = rng.choice([1500, 2000, 3000, 7000]), rng.choice([0, 0, 2, 5])
    at = rng.integers(3 * RATE_HZ)
    while at < LENGTH - RATE_HZ // 2:
        pause_ms = rng.choice([150, 150, 400, 900])
        turn = mixtures.talk(voice, rng.uniform(100, 2500), lambda: rng.uniform(0, pause_ms), rng)  # noqa: B023
        if rng.random() < 0.6 and len(turn) > 400 * PER_MS:
            turn = turn[: rng.integers(300 * PER_MS, len(turn))]
        turn = turn[: LENGTH - at]
        track[at : at + len(turn)], gain[at:] = turn, 10 ** (rng.normal(0, spread_db) / 20)
        starts_ms.append(at / PER_MS)
        at += len(turn) + round(rng.uniform(600, longest_gap_ms) * PER_MS)
    return track, gain, starts_ms


def _line(sources: Sources, rng: Generator) -> Line:
    line = Line()
    if rng.random() < 0.9:
        snr_db = rng.uniform(*_some([(13, 30), (13, 30), (13, 30), (5, 20), (25, 50)], 1, rng)[0])
        line = replace(line, snr_db=snr_db, noise=sources.noise(rng))
    shares = {overlaps.bleed: 0.7, overlaps.apart: 0.7, overlaps.mu_law: 0.7, overlaps.clutter: 0.25}
    for change, share in shares.items():
        line = change(line, rng) if rng.random() < share else line
    return line


def example(sources: Sources, seed: int, folder: Path) -> Samples:
    """For each side, the cues and then a row of the truth."""
    rng = np.random.default_rng(seed)
    sides, line = [_side(sources.voice(rng), rng) for _ in range(2)], _line(sources, rng)
    turns = [(start_ms, None) for start_ms in sides[0][2] if start_ms > 600]
    call = Call(*(track * gain for track, gain, _ in sides), turns)
    with open_tracks(mixtures.save(call, line, folder / "call.wav", rng)) as tracks:
        pair = tracks.read(0, LENGTH)
    both = []
    for heard, (track, _, _) in zip(unmix(pair - pair.mean(axis=1, keepdims=True)), sides, strict=True):
        rows = cues_of(heard).rows()[:, : LENGTH // HOP]
        audible = np.isin(range(rows.shape[1]), (mixtures.audible(track, line) + HOP // 2) // HOP)
        both.append(np.vstack([rows, audible | binary_closing(audible, np.ones(SAME_SOUND_FRAMES + 1))]))
    return np.array(both, np.float16)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("share", type=Path, help="Where the packages' files are, such as /usr/share.")
    parser.add_argument("output", type=Path, help="An .npy file.")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 6000), metavar=("FIRST", "END"))
    given = parser.parse_args()
    sources = Sources(given.share)
    with TemporaryDirectory() as folder:
        np.save(
            given.output,
            np.concatenate([example(sources, seed, Path(folder)) for seed in range(*given.seeds)]),
        )
