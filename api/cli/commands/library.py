"""`talkover personas`, `presets`, `scenarios` and `render`: seeing and hearing what is built in."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

import typer

from api.cli.output import writing
from orchestrator.errors import InputError, Problem

# `talkover personas`, `presets` and `scenarios`: what is built in.

_Name = Annotated[str | None, typer.Argument(help="Show this one, as a file of your own.")]


def personas(name: _Name = None) -> None:
    """List the built-in personas, or describe one."""
    _show("persona", name)


def presets(name: _Name = None) -> None:
    """List the built-in presets, or describe one."""
    _show("preset", name)


def scenarios(name: _Name = None) -> None:
    """List the built-in scenarios, or describe one."""
    _show("scenario", name)


def _show(kind: Literal["persona", "preset", "scenario"], name: str | None) -> None:
    from orchestrator.plan.matrix.library import built_in
    from personas.model import Persona
    from presets.model import BadValue, Preset, known_name

    entries = built_in(kind)
    if name is None:
        width = max(map(len, entries))
        for each, body in sorted(entries.items()):
            typer.echo(f"{each:<{width}}  {body['description']}")
        return
    try:
        body = entries[known_name(kind, name, entries)]
    except BadValue as error:
        raise InputError(Problem("NAME", error.cause, error.fix)) from None
    if kind == "scenario":
        # Steps with every default spelled out would hide what the caller does.
        typer.echo((files("scenarios") / "library" / f"{name}.yaml").read_text("utf-8"), nl=False)
        return
    # With every default filled in, and valid as a file of the user's own.
    for field, value in {"persona": Persona, "preset": Preset}[kind](**body).model_dump(mode="json").items():
        typer.echo(f"{field}: {json.dumps(value)}")


# `talkover render`: hear a persona through a preset.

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

    from orchestrator.plan.matrix.library import load_persona, load_preset
    from orchestrator.settings import Settings
    from orchestrator.store.files.audio import keep_audio
    from orchestrator.store.files.storage import open_storage
    from workers.context import open_studio
    from workers.render.preview import preview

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

    from scenarios.script.steps import Line

    try:
        return TypeAdapter[str](Line).validate_python(text)
    except ValidationError:
        problem = Problem(option, "the text has no words or is too long", "give 1 to 500 characters of words")
        raise InputError(problem) from None
