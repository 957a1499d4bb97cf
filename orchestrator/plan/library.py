"""Personas, presets and scenarios: by library name or inline, each able to extend another."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Generic

from orchestrator.errors import InputError
from orchestrator.plan.inlining import FILE_SUFFIXES, is_file_name, read_part
from orchestrator.plan.problems import Problems, child, nearest, refusal, shown
from orchestrator.plan.reading import read_document
from orchestrator.plan.schema import Name, Section
from orchestrator.plan.validation import Model, validate
from orchestrator.plan.values import plain
from personas.model import Persona
from presets.model import Preset
from scenarios.model import Scenario


class _Named(Section):
    name: Name


@dataclass(frozen=True)
class Library(Generic[Model]):
    kind: str
    model: type[Model]

    def resolve(self, value: object, field: str) -> Model:
        """Takes a name or a mapping. A user's file is never opened here: `inlining` has done that."""
        if isinstance(value, str):
            return validate(self.model, self._entry(value, field), field)
        if not isinstance(value, dict):
            cause = f"expected a {self.kind}, found {shown(value)}"
            raise refusal(field, cause, "give a library name, a file or a mapping")
        own = {key: item for key, item in value.items() if key != "extends"}
        if "extends" in value:
            base = self.resolve(value["extends"], child(field, "extends"))
            own = base.model_dump(mode="json", exclude_unset=True, exclude={"name", "description"}) | own
        name, problems = "unnamed", Problems()
        with problems.gather():
            name = validate(_Named, {"name": own.get("name")}, field).name
        with problems.gather():
            resolved = validate(self.model, own | {"name": name}, field)
        problems.raise_any()
        return resolved

    def load(self, name_or_file: str) -> Model:
        if not is_file_name(name_or_file):
            return self.resolve(name_or_file, self.kind)
        document = read_part(Path(name_or_file))
        try:
            return self.resolve(plain(document.value), "")
        except InputError as error:
            raise document.locate(error) from None

    def _entry(self, name: str, field: str) -> object:
        entries = _built_in(self.kind)
        if name in entries:
            return entries[name]
        if is_file_name(name):
            cause = f"{shown(name)} is a file, and a matrix that is not itself a file cannot refer to one"
            raise refusal(field, cause, f"write the {self.kind} inline")
        fix = f"{nearest(name, entries)}, or name a file that ends in {FILE_SUFFIXES[0]}"
        raise refusal(field, f"there is no {self.kind} {shown(name)}", fix)


PERSONAS = Library("persona", Persona)
PRESETS = Library("preset", Preset)
SCENARIOS = Library("scenario", Scenario)


def load_persona(name_or_file: str) -> Persona:
    return PERSONAS.load(name_or_file)


def load_preset(name_or_file: str) -> Preset:
    return PRESETS.load(name_or_file)


@cache
def _built_in(kind: str) -> dict[str, object]:
    entries = sorted((files(f"{kind}s") / "library").iterdir(), key=lambda entry: entry.name)
    return {
        entry.name.removesuffix(".yaml"): read_document(entry.read_bytes(), file=str(entry)).value
        for entry in entries
        if entry.name.endswith(".yaml")
    }
