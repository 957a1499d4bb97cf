"""`talkover personas`, `presets` and `scenarios`: what is built in."""

import json
from importlib.resources import files
from typing import Annotated, Literal

import typer

from orchestrator.errors import InputError, Problem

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
    from orchestrator.plan.library import built_in
    from personas.model import Persona
    from presets.model import Preset
    from presets.values import BadValue, known_name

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
