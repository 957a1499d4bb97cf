"""How well speech is told from other sounds, on tracks whose parts are known.

The tracks are 8 kHz G.711, with speech at -20 dBFS. The true edges are those that level alone gives for the
speech by itself. The live figures are the caller's during a call; no verdict uses those edges.

docs/reference/timeline.md has figures from `--rounds 40 --seed 8`, with these inputs:

--speech  Piper's en_GB-cori-high, espeak-ng's en-gb+f3, English and Spanish prompts from Debian's
          asterisk-core-sounds, and three speakers of the Free Spoken Digit Dataset
--beds    recordings of a city, a train and a car's engine
--music   three pieces from Debian's asterisk-moh-opsound-wav

The tolerances were set on other voices and recordings, but for one that affects only the live figures.
Typing, noise bursts and tones are new draws from the synthesisers that were used in development.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import process_time

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from numpy.typing import NDArray

from personas.voices.piper import PiperVoice
from presets.noises.scenes import scene
from scenarios.timeline.sounds import Span, find_sounds
from scenarios.timeline.speech import warm_up
from scenarios.timeline.tolerances import AUDIBLE_DBFS
from tests.support.nonspeech import MUSIC, PER_MS, RATE_HZ, SIGNALS, at_level, phone_track, silence
from tests.support.overhear import overhear

Wave = NDArray[np.floating]
Source = Callable[[Generator, int], Wave]

VOICES = "en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"
SCENES = "cafe", "street", "wind", "ventilation", "babble"
TEXTS = (
    "Six seats are left, so please speak to the staff at the desk.",
    "Thanks for waiting. Your parcel was shipped on the fifth of August.",
    "Is there anything else that you'd like to check?",
    "We close at eight, but the pharmacy stays open all night.",
    *("Yes.", "Okay", "No.", "Sure."),
)
VOICE_DBFS, LONGEST_WORD_MS, LONGEST_SENTENCE_MS = -20, 1000, 6000
SPOILT: dict[str, Callable[[Wave], Wave]] = {
    "at -35 dBFS": lambda said: at_level(said, -35),
    "ducked by 16 dB": lambda said: said * np.where(np.arange(len(said)) < 600 * PER_MS, 1, 0.16),
    "clipped": lambda said: said * 16,
    "badly resampled": lambda said: said[::4].repeat(4),
    "at half speed": lambda said: soxr.resample(said, 1, 2),
    "at 1.5 times the speed": lambda said: soxr.resample(said, 3, 2),
    "at double speed": lambda said: soxr.resample(said, 2, 1),
    "cut 300 ms in": lambda said: said[: 300 * PER_MS],
}


@dataclass(frozen=True)
class Case:
    name: str
    said: Wave
    rest: Wave | float = 0.0
    """Whatever plays that is no speech."""


@dataclass(frozen=True)
class Stock:
    sentences: list[Wave]
    words: list[Wave]
    others: dict[str, list[Source]]
    beds: dict[str, list[Source]]


def cases(stock: Stock, rng: Generator) -> Iterator[Case]:
    def one(of: Sequence[Wave]) -> Wave:
        return of[rng.integers(len(of))]

    def played(sources: Sequence[Source], length: int, level_dbfs: float) -> Wave:
        return np.asarray(at_level(sources[rng.integers(len(sources))](rng, length), level_dbfs))

    def framed(*pieces: Wave) -> Wave:
        return np.concatenate([silence(rng.uniform(400, 1500)), *pieces, silence(2000)])

    def cut(said: Wave) -> Wave:
        return said[: rng.integers(600 * PER_MS, len(said) - 300 * PER_MS)]

    yield Case("a sentence", framed(one(stock.sentences)))
    yield Case("a lone word", framed(one(stock.words)))
    scrap = one(stock.sentences)[: rng.integers(20, 150) * PER_MS]
    yield Case("a scrap after a pause", framed(one(stock.sentences), silence(rng.uniform(200, 900)), scrap))
    for name, spoil in SPOILT.items():
        yield Case(name, framed(spoil(one(stock.sentences))))
    for name, sources in stock.others.items():
        alone = framed(played(sources, 5000 * PER_MS, rng.uniform(-36, -16)))
        yield Case(f"{name} alone", 0 * alone, alone)
        before, after = (
            played(sources, rng.integers(800, 2500) * PER_MS, rng.uniform(-36, -20)) for _ in "ba"
        )
        said, lead = one(stock.sentences), silence(500)
        yield Case(
            f"{name} straight into and out of speech",
            np.concatenate([lead, 0 * before, said, 0 * after, silence(2000)]),
            np.concatenate([lead, before, 0 * said, after, silence(2000)]),
        )
    for name, sources in stock.beds.items():
        bed = played(sources, 15_000 * PER_MS, VOICE_DBFS - rng.uniform(12, 30))
        yield Case(f"{name} bed alone", 0 * bed, bed)
        ducked = framed(SPOILT["ducked by 16 dB"](one(stock.sentences)))
        yield Case(f"ducked over {name}, 20 dB down", ducked, played(sources, len(ducked), VOICE_DBFS - 20))
        for down_db in (12, 20, 30):
            said = framed(one(stock.sentences), silence(3000), cut(one(stock.sentences)))
            yield Case(
                f"cut over {name}, {down_db} dB down", said, played(sources, len(said), VOICE_DBFS - down_db)
            )


def errors_ms(found: Sequence[Span], true: Sequence[Span]) -> tuple[float, float]:
    """Of the first start and the last end; infinite if speech was missed or made up."""
    if not found or not true:
        return (np.inf, np.inf) if found or true else (0, 0)
    return abs(found[0].start_ms - true[0].start_ms), abs(found[-1].end_ms - true[-1].end_ms)


def measure(stock: Stock, rounds: int, seed: int) -> None:
    rng, rows, costs_s, heard_s = np.random.default_rng(seed), defaultdict(list), np.zeros(3), 0.0
    warm_up()
    for case in (case for _ in range(rounds) for case in cases(stock, rng)):
        true = find_sounds(phone_track(case.said), RATE_HZ, AUDIBLE_DBFS).speech
        track, times_s = phone_track(case.said, bed=case.rest), [process_time()]
        found = find_sounds(track, RATE_HZ).speech
        times_s.append(process_time())
        *_, ear = overhear(track, ahead_ms=40)
        times_s.append(process_time())
        *_, _ = overhear(track, ahead_ms=40, audible_dbfs=AUDIBLE_DBFS)
        costs_s += np.diff([*times_s, process_time()])
        heard_s += len(track) / RATE_HZ
        rows[case.name].append((*errors_ms(found, true), *errors_ms(ear.sounds().speech, true)))
    print("| Track | Missed or made up | Start, ms | End, ms | Live: missed or made up | Start | End |")
    print("|---|---|---|---|---|---|---|")
    for name, errors in rows.items():
        print(f"| {name} | {_cells(np.array(errors)[:, :2])} | {_cells(np.array(errors)[:, 2:])} |")
    scoring, live, level_only = costs_s / heard_s
    print(f"\n{rounds} tracks a row; errors are median / p95.")
    print(f"CPU s per call-second: {scoring:.4f} in scoring, {live - level_only:.4f} added to the live ear.")


def _cells(errors: Wave) -> str:
    right = errors[np.isfinite(errors[:, 0])]
    spreads = [
        "{:.0f} / {:.0f}".format(*np.percentile(each, [50, 95])) if len(each) else "" for each in right.T
    ]
    return " | ".join([str(len(errors) - len(right)), *spreads])


def _read(path: Path) -> Wave:
    samples, rate_hz = soundfile.read(path, always_2d=True)
    return np.asarray(soxr.resample(samples.mean(axis=1), rate_hz, RATE_HZ))


def _excerpts(loop: Wave) -> Source:
    return lambda rng, length: loop.take(rng.integers(len(loop)) + np.arange(length), mode="wrap")


def _trimmed(said: Wave) -> Wave:
    said = at_level(said, VOICE_DBFS)
    sounding = np.flatnonzero(np.abs(said) > 0.003)
    return np.asarray(at_level(said[sounding[0] : sounding[-1] + 1], VOICE_DBFS))


def stock_of(speech: Sequence[Path], beds: Sequence[Path], music: Sequence[Path]) -> Stock:
    def speak(voice: str, text: str) -> NDArray[np.float32]:
        return PiperVoice(voice).speak(text, rate_hz=RATE_HZ)

    spoken = [_read(path) for path in speech] or [speak(voice, text) for voice in VOICES for text in TEXTS]
    said = [_trimmed(each) for each in spoken]
    loops = [_read(path) for path in beds]
    loops = loops or [scene(name, np.random.default_rng(0), RATE_HZ, speak) for name in SCENES]
    tunes: list[Source] = [_excerpts(_read(path)) for path in music] or list(MUSIC)
    return Stock(
        [each for each in said if 1.5 * LONGEST_WORD_MS < len(each) / PER_MS < LONGEST_SENTENCE_MS],
        [each for each in said if len(each) / PER_MS < LONGEST_WORD_MS],
        {"typing": [SIGNALS[0]], "noise bursts": [SIGNALS[1]], "tones": list(SIGNALS[2:]), "music": tunes},
        {"ambience": [_excerpts(loop) for loop in loops], "music": tunes},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", type=Path, nargs="+", default=[], help="sentences and words, one a file")
    parser.add_argument("--beds", type=Path, nargs="+", default=[], help="recordings of ambience")
    parser.add_argument("--music", type=Path, nargs="+", default=[], help="instrumental recordings")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    measure(stock_of(options.speech, options.beds, options.music), options.rounds, options.seed)


if __name__ == "__main__":
    main()
