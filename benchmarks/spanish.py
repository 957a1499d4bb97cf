"""Recognition and read-backs on human Spanish: Debian's asterisk-core-sounds-es and -es-wav.

uv run python -m benchmarks.spanish [ROOT]     # where the packages are unpacked; / if they are installed

The prompts are 15 by one Mexican speaker, through mu-law. Their published text has errors too.
"""

import gzip
import random
import re
import sys
from pathlib import Path

import numpy as np
import soundfile

from orchestrator.settings import Settings
from presets.g711 import decode_ulaw, encode_ulaw
from scenarios.checks.traced.transcripts import Transcribed, count_word_errors
from scenarios.language.identifiers import mentions_identifier
from scenarios.language.spanish import SPANISH
from workers.recognition import recognise

PROMPTS, CODES = 15, 8


def heard(*files: Path) -> str:
    samples = np.concatenate([soundfile.read(file, dtype="int16")[0] for file in files])
    on_the_wire = decode_ulaw(encode_ulaw(samples))
    return recognise(on_the_wire, 8000, kept={}, cache_dir=Settings().cache_dir, language="es")


def main(root: Path) -> None:
    sounds, draw = root / "usr/share/asterisk/sounds/es_MX_f_Allison", random.Random(0)
    listing = gzip.decompress(
        (root / "usr/share/doc/asterisk-core-sounds-es/core-sounds-es.txt.gz").read_bytes()
    )
    texts = dict(re.findall(r"^([\w/-]+): *([^\[(\n]+)$", listing.decode(errors="replace"), re.M))
    names = [
        n for n, text in texts.items() if 6 <= len(text.split()) <= 20 and (sounds / f"{n}.wav").exists()
    ]
    turns = [Transcribed(texts[n], heard(sounds / f"{n}.wav")) for n in draw.sample(names, PROMPTS)]
    for turn in turns:
        print(*turn, sep="\n    ")
    words, errors = count_word_errors(turns, SPANISH)
    print(f"{errors} errors in {words} words of {PROMPTS} prompts")

    found = 0
    for number in range(CODES):
        pairs = [draw.randrange(10, 30) for _ in range(2)]
        code = "".join(map(str, pairs))
        text = heard(*(sounds / f"digits/{part}.wav" for part in (pairs if number % 2 else code)))
        found += mentions_identifier(text, code, SPANISH)
        print(code, text)
    print(f"{found} of {CODES} codes were found, read by digits or in pairs")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "/"))
