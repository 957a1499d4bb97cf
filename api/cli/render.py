"""`talkover render`: hear a persona through a preset."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.errors import InputError, Problem

_RATE_HZ = 8000
_MARGIN_MS = 500


def render(
    persona: Annotated[str, typer.Option(help="A built-in persona's name, or a file.")] = "calm",
    preset: Annotated[str, typer.Option(help="A built-in preset's name, or a file.")] = "clean",
    say: Annotated[str, typer.Option(help="What the caller says.")] = "Sorry, can I ask something else?",
    seed: Annotated[int, typer.Option(help="Chooses the take, the noise and any ranged value.")] = 0,
    out: Annotated[Path, typer.Option(help="The WAV file to write.")] = Path("render.wav"),
) -> None:
    """Write what an agent would hear of a caller, at 8 kHz. No agent speaks, so there is no echo."""
    import io

    import numpy as np
    import soundfile
    from pydantic import TypeAdapter, ValidationError

    from orchestrator.plan.library import load_persona, load_preset
    from orchestrator.settings import Settings
    from presets.bank import PathBank
    from presets.model import FRAME_MS
    from scenarios.model import Line
    from workers.cache import ArrayCache
    from workers.stems import render_lines

    if out.suffix.lower() != ".wav":
        raise InputError(Problem("--out", f"{out} is not named as a WAV file", "end the name with .wav"))
    try:
        text = TypeAdapter[str](Line).validate_python(say)
    except ValidationError as error:
        problem = Problem(
            "--say", "the text has no words or is too long", "give 1 to 500 characters of words"
        )
        raise InputError(problem) from error
    caller, conditions = load_persona(persona), load_preset(preset).draw(seed)
    cache = ArrayCache(Settings().cache_dir / "stems")
    stems = render_lines(caller, conditions, [text], seed=seed, rate_hz=_RATE_HZ, cache=cache)

    frame, margin = FRAME_MS * _RATE_HZ // 1000, _MARGIN_MS * _RATE_HZ // 1000
    line = stems.lines[text].samples
    frames = np.pad(line, (margin, margin + -len(line) % frame)).reshape(-1, 1, frame)
    bank = PathBank(_RATE_HZ)
    bank.add(stems)
    heard = np.concatenate([bank.process(voice, np.zeros_like(voice))[0] for voice in frames])

    wav = io.BytesIO()  # libsndfile would not say why a file cannot be written.
    soundfile.write(wav, heard, _RATE_HZ, format="WAV")
    try:
        out.write_bytes(wav.getvalue())
    except OSError as error:
        problem = Problem(
            "--out", f"cannot write {out}: {error.strerror}", "name a file in a writable folder"
        )
        raise InputError(problem) from error
    typer.echo(f"Wrote {len(heard) / _RATE_HZ:.1f} s to {out}")
