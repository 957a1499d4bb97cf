"""How near `talkover score` comes to known onsets and stops: `uv run python -m benchmarks.overlaps`.

It needs the spoken digits and the noises in ../shared/audio. `--real` scores the labelled calls there.
`--prompts` takes other voices: folders of G.722 prompts, as in Debian's asterisk-core-sounds-*-g722.
"""

import argparse
import csv
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import Generator

from scenarios.model import Limits, Rules
from tests.support import mixtures
from tests.support.mixtures import SHARED_AUDIO, Line
from workers.recorded.measure import Measured, measure
from workers.recorded.reading import open_tracks

WITHIN_MS = 50
RULES = Rules(Limits())
SPEAKERS = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
PERSONAS = ("calm", "brisk")
Change = Callable[[Line, Generator], Line]


def noise(low_db: float, high_db: float) -> Change:
    def change(line: Line, rng: Generator) -> Line:
        name = rng.choice(["white", "coffee-shop", "city", "train", "wind"])
        samples = None if name == "white" else mixtures.read(SHARED_AUDIO / f"noise/{name}.ogg")
        return replace(line, snr_db=rng.uniform(low_db, high_db), noise=samples)

    return change


def bleed(line: Line, rng: Generator) -> Line:
    return replace(
        line,
        echo_loss_db=rng.uniform(15, 30),
        echo_delay_ms=rng.choice([0, 3, rng.uniform(20, 400)]),
        crosstalk_loss_db=rng.uniform(20, 35),
        rt60_s=rng.choice([0, 0.3]),
    )


def apart(line: Line, rng: Generator) -> Line:
    return replace(line, **{rng.choice(["caller_dbfs", "agent_dbfs"]): -42})


def mu_law(line: Line, _: Generator) -> Line:
    return replace(line, mu_law=True)


def clutter(line: Line, _: Generator) -> Line:
    return replace(line, clutter=True)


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


def voices_of(prompts: Sequence[Path], rng: Generator) -> list[mixtures.Voice]:
    if prompts:
        return [mixtures.prompts(prompts[index]) for index in rng.choice(len(prompts), 2, replace=False)]
    names = rng.choice([*SPEAKERS, *PERSONAS], 2, replace=False, p=[0.1] * 6 + [0.2] * 2)
    return [(mixtures.synthesised if name in PERSONAS else mixtures.recorded)(name) for name in names]


def trial(
    changes: tuple[Change, ...], seed: int, folder: Path, prompts: Sequence[Path] = ()
) -> tuple[list[tuple[float, float | None]], Measured]:
    """The truth, and what was measured."""
    rng = np.random.default_rng(seed)
    voices = voices_of(prompts, rng)
    stops_ms = [None if rng.random() < 0.1 else rng.uniform(150, 1500) for _ in range(rng.integers(1, 5))]
    call, line = mixtures.conversation(*voices, stops_ms, rng, caller_ms=rng.choice([100, 1200])), Line()
    for change in changes:
        line = change(line, rng)
    with open_tracks(mixtures.save(call, line, folder / "call.wav", rng)) as tracks:
        return mixtures.truth(call, line), measure(tracks, RULES)


def constructed(first_seed: int, calls: int, prompts: Sequence[Path]) -> None:
    print(
        "| Condition | Overlaps | Onsets within 50 ms | Stops within 50 ms | Median errors, ms | Invented |"
    )
    print("|---|---|---|---|---|---|")
    for number, (name, changes) in enumerate(CONDITIONS.items()):
        errors = Errors()
        with TemporaryDirectory() as folder:
            for seed in range(first_seed + number * calls, first_seed + (number + 1) * calls):
                errors.add(*trial(changes, seed, Path(folder), prompts))
        both = np.abs([errors.onsets, errors.stops])
        shares = " | ".join(f"{np.mean(each <= WITHIN_MS):.1%}" for each in both)
        medians = ", ".join(f"{np.median(each):.0f}" for each in both)
        print(f"| {name} | {both.shape[1]} | {shares} | {medians} | {errors.invented} |", flush=True)


def real() -> None:
    print("| Clip | Onset error, ms | Stop error, ms | Found: onset_ms (stop_ms) |\n|---|---|---|---|")
    with (SHARED_AUDIO / "calls" / "labels.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            with open_tracks(SHARED_AUDIO / "calls" / Path(row["file"]).name) as tracks:
                overlaps = measure(tracks, RULES).overlaps
            onset_ms, stop = float(row["caller_onset_ms"]), ""
            found = min(overlaps, key=lambda each: abs(each.onset_ms - onset_ms), default=None)
            if row["holder_stop_ms"]:  # The label is a time in the clip.
                ended_ms = found.onset_ms + found.stop_ms if found and found.stop_ms is not None else None
                stop = f"{ended_ms - float(row['holder_stop_ms']):+.0f}" if ended_ms else "missed"
            onset = f"{found.onset_ms - onset_ms:+.0f}" if found else "missed"
            listed = ", ".join(f"{each.onset_ms} ({each.stop_ms})" for each in overlaps)
            print(f"| {Path(row['file']).stem} | {onset} | {stop} | {listed} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100_000, help="Seeds under 100,000 served for tuning.")
    parser.add_argument("--calls", type=int, default=100, help="For each condition.")
    parser.add_argument("--prompts", type=Path, nargs="+", default=[], help="Two folders or more.")
    parser.add_argument("--real", action="store_true")
    given = parser.parse_args()
    real() if given.real else constructed(given.seed, given.calls, given.prompts)
