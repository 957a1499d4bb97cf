"""How near `talkover score` comes to known onsets and stops: `uv run python -m benchmarks.overlaps`.

It needs the spoken digits and the noises in ../shared/audio. `--real` scores the labelled calls there.
`--prompts` takes other voices: folders of G.722 prompts, as in Debian's asterisk-core-sounds-*-g722.

Each condition has 100 calls, with about 250 overlaps, on seeds that were not used in tuning. Noise is white,
or a recorded cafe, city, train or wind. Echo is 15 to 30 dB down and up to 400 ms late, crosstalk is 20 to
35 dB down, and half of the calls add reverberation. The true edges are where the clean speech crosses 25 dB
under the speaker's level, and a missed overlap counts as wrong.

The rules were tuned on those noises, six speakers of the Free Spoken Digit Dataset and two synthetic voices.
The new voices of docs/reference/real-calls.md played little part in that. They are the French, Italian and
Russian prompts, given with `--prompts`.

The labelled calls are not in this repository. Seven are two people in the AMI Meeting Corpus, against its
manual word alignments. Eight are a person and a production agent from attenlabs/hotato, machine-labelled.
"""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.support.mixtures import (
    CONDITIONS,
    RULES,
    SHARED_AUDIO,
    WITHIN_MS,
    Errors,
    Voice,
    mostly_real_voices,
    prompts,
    trial,
)
from workers.recorded.measure import measure
from workers.recorded.reading import open_tracks


def constructed(first_seed: int, calls: int, folders: Sequence[Path]) -> None:
    def prompt_voices(rng: np.random.Generator) -> list[Voice]:
        return [prompts(folders[index]) for index in rng.choice(len(folders), 2, replace=False)]

    print(
        "| Condition | Overlaps | Onsets within 50 ms | Stops within 50 ms | Median errors, ms | Invented |"
    )
    print("|---|---|---|---|---|---|")
    for number, (name, changes) in enumerate(CONDITIONS.items()):
        errors = Errors()
        with TemporaryDirectory() as folder:
            for seed in range(first_seed + number * calls, first_seed + (number + 1) * calls):
                errors.add(
                    *trial(changes, seed, Path(folder), prompt_voices if folders else mostly_real_voices)
                )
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
