"""`talkover render`: hear a persona through a preset."""

from pathlib import Path
from typing import Annotated

import typer

from api.cli.output import writing
from orchestrator.errors import InputError, Problem

_RATE_HZ = 8000


def render(
    persona: Annotated[str, typer.Option(help="A built-in persona's name, or a file.")] = "calm",
    preset: Annotated[str, typer.Option(help="A built-in preset's name, or a file.")] = "clean",
    say: Annotated[str, typer.Option(help="What the caller says.")] = "Sorry, can I ask something else?",
    prompt: Annotated[
        str | None, typer.Option(help="What an agent says meanwhile, so that its echo is heard too.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses the take, the noise and any ranged value.")] = 0,
    out: Annotated[Path, typer.Option(help="The WAV file to write.")] = Path("render.wav"),
) -> None:
    """Write what an agent would hear of a caller, at 8 kHz."""
    import io

    import soundfile

    from orchestrator.plan.library import load_persona, load_preset
    from orchestrator.settings import Settings
    from orchestrator.store.audio import keep_audio
    from orchestrator.store.location import open_storage
    from workers.jobs.context import open_studio
    from workers.preview import preview

    if out.suffix.lower() != ".wav":
        raise InputError(Problem("--out", f"{out} is not named as a WAV file", "end the name with .wav"))
    line, prompt = _line(say, "--say"), prompt if prompt is None else _line(prompt, "--prompt")
    settings, audio = Settings(), dict[str, bytes]()
    caller, conditions = load_persona(persona, audio), load_preset(preset, audio).draw(seed)
    keep_audio(open_storage(settings), audio)
    heard = preview(open_studio(settings), caller, conditions, line, prompt, seed=seed, rate_hz=_RATE_HZ)
    soundfile.write(wav := io.BytesIO(), heard, _RATE_HZ, format="WAV")
    with writing(out, "--out") as file:
        file.write(wav.getvalue())
    typer.echo(f"Wrote {len(heard) / _RATE_HZ:.1f} s to {out}")


def _line(text: str, option: str) -> str:
    from pydantic import TypeAdapter, ValidationError

    from scenarios.steps import Line

    try:
        return TypeAdapter[str](Line).validate_python(text)
    except ValidationError:
        problem = Problem(option, "the text has no words or is too long", "give 1 to 500 characters of words")
        raise InputError(problem) from None
