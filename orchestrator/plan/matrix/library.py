"""Personas, presets and scenarios: by library name or inline, each able to extend another."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Generic, cast

from pydantic import BaseModel

from orchestrator.errors import InputError
from orchestrator.plan.document.reading import read_document
from orchestrator.plan.document.validation import Model, validate
from orchestrator.plan.document.values import Budget, as_text, plain
from orchestrator.plan.inputs.audio import refuse_path, swap_paths
from orchestrator.plan.inputs.inlining import FILE_SUFFIXES, is_file_name, read_part
from orchestrator.plan.matrix.schema import Name, Section
from orchestrator.problems import Problems, child, from_validator, nearest, refusal, shown
from personas.model import Persona
from presets.model import Preset, laid_over
from scenarios.language.base import Language
from scenarios.language.english import ENGLISH
from scenarios.script.model import CONTROL, Scenario

MODELS: dict[str, type[BaseModel]] = {"persona": Persona, "preset": Preset, "scenario": Scenario}
MAX_STORED_DEEP = 8


class _Named(Section):
    name: Name


class Library(Generic[Model]):
    """Serves one matrix, and limits how much that matrix may take from it."""

    def __init__(
        self,
        kind: str,
        model: type[Model],
        stored: Mapping[str, object] | None = None,
        language: Language = ENGLISH,
    ) -> None:
        """`stored` are the entries of the service's users, and None away from the service."""
        self.kind, self._model, self._stored = kind, model, stored
        self._vocabulary = language.vocabulary
        self._budget = Budget("`extends` and stored entries")
        self._resolved: dict[str, tuple[Model, int]] = {}

    def resolve(self, value: object, field: str) -> Model:
        """Takes a name or a mapping. A user's file is never opened here: `inlining` has done that."""
        return self._resolve(value, field, ())[0]

    def check_new(self, name: str, body: object) -> dict[str, Any]:
        """The entry to store, as it was written and with its name."""
        validate(_Named, plain({"name": name}), "")
        if name in built_in(self.kind) or (self.kind, name) == ("scenario", CONTROL.name):
            raise refusal("name", f"the {self.kind} {shown(name)} is built in", "choose another name")
        if is_file_name(name):
            fix = f"choose one with no slash, that does not end in {', '.join(FILE_SUFFIXES)}"
            raise refusal("name", f"a matrix would take {shown(name)} for a file", fix)
        entry = plain(body)
        if not isinstance(entry, dict):
            raise refusal("", f"a {self.kind} is a mapping", "write keys and values, such as {key: value}")
        if "name" in entry and as_text(entry["name"]) != name:
            cause = f"{shown(entry['name'])} differs from {shown(name)}, under which it would be stored"
            raise refusal("name", cause, "make them the same, or leave this out")
        self._resolve(entry | {"name": name}, "", (name,))
        return entry | {"name": name}

    def _resolve(self, value: object, field: str, chain: tuple[str, ...]) -> tuple[Model, int]:
        """Also gives the number of stored entries that it rests on. `chain` are those that led here."""
        if isinstance(value, str):
            return self._by_name(value, field, chain)
        if not isinstance(value, dict):
            cause = f"expected a {self.kind}, found {shown(value)}"
            raise refusal(field, cause, "give a library name, a file or a mapping")
        own = {key: item for key, item in value.items() if key != "extends"}
        swap_paths(own, field, refuse_path)
        depth = 0
        if "extends" in value:
            base, depth = self._resolve(value["extends"], child(field, "extends"), chain)
            inherited = base.model_dump(mode="json", exclude_unset=True, exclude={"name", "description"})
            plain(inherited, field, self._budget)
            if self.kind == "scenario":
                own = _with_lines_of(inherited, own)
            own = inherited | (laid_over(own) if self.kind == "preset" else own)
        if self.kind == "persona" and "voice" not in own and self._vocabulary.voices:
            own["voice"] = self._vocabulary.voices[0].model_dump()
        name, problems = "unnamed", Problems()
        with problems.gather():
            name = validate(_Named, {"name": own.get("name")}, field).name
        with problems.gather():
            resolved = validate(self._model, own | {"name": name}, field)
        problems.raise_any()
        if isinstance(resolved, Scenario):
            _require_used(value.get("lines", ()), resolved, child(field, "lines"))
        return resolved, depth

    def load(self, name_or_file: str, audio: dict[str, bytes] | None = None) -> Model:
        """`audio` collects what the audio files that it names become, by digest."""
        if not is_file_name(name_or_file):
            return self.resolve(name_or_file, self.kind)
        document = read_part(Path(name_or_file), {} if audio is None else audio)
        try:
            return self.resolve(plain(document.value), "")
        except InputError as error:
            raise document.locate(error) from None

    def _translated(self, entry: dict[str, Any]) -> dict[str, Any]:
        """A built-in entry is written in English."""
        lines, voices = self._vocabulary.lines, self._vocabulary.voices
        if lines and "lines" in entry:
            return entry | {"lines": {name: lines[name] for name in entry["lines"]}}
        if lines and "voice" in entry:
            is_mans = entry["voice"] == ENGLISH.vocabulary.voices[0].model_dump()
            return entry | {"voice": voices[0 if is_mans else 1].model_dump()}
        return entry

    def _by_name(self, name: str, field: str, chain: tuple[str, ...]) -> tuple[Model, int]:
        if name in chain:
            path = " extends ".join(map(shown, (*chain[chain.index(name) :], name)))
            raise refusal(field, f"{path}, which is a circle", f"end the chain with a built-in {self.kind}")
        if name not in self._resolved and len(chain) <= MAX_STORED_DEEP:
            self._resolved[name] = self._read(name, field, chain)
        if name not in self._resolved or len(chain) + self._resolved[name][1] > MAX_STORED_DEEP:
            cause = f"stored {self.kind}s extend one another more than {MAX_STORED_DEEP} deep"
            raise refusal(field, cause, "shorten the chain")
        return self._resolved[name]

    def _read(self, name: str, field: str, chain: tuple[str, ...]) -> tuple[Model, int]:
        if name in built_in(self.kind):
            return validate(self._model, self._translated(built_in(self.kind)[name]), field), 0
        if is_file_name(name):
            fix = f"submit with `talkover run --server`, which sends files, or write the {self.kind} inline"
            raise refusal(field, f"{shown(name)} is a file, and the service reads none", fix)
        if self._stored is not None and (body := self._stored.get(name)) is not None:
            resolved, depth = self._resolve(plain(body, field, self._budget), field, (*chain, name))
            return resolved, depth + 1
        if self._stored is None:
            fix = f"{nearest(name, built_in(self.kind))}, or name a file that ends in {FILE_SUFFIXES[0]}"
        else:
            fix = f"{nearest(name, [*built_in(self.kind), *self._stored])}, or store it in /v1/{self.kind}s"
        raise refusal(field, f"there is no {self.kind} {shown(name)}", fix)


def _with_lines_of(base: dict[str, Any], own: Mapping[str, object]) -> dict[str, object]:
    """Lines are replaced one by one. Whoever writes a line vouches for it, so it is no longer assumed."""
    if not isinstance(lines := own.get("lines"), dict):
        return dict(own)
    assumed = [name for name in base.get("assumes", ()) if name not in lines]
    return {"assumes": assumed, **own, "lines": base.get("lines", {}) | lines}


def _require_used(names: Iterable[str], scenario: Scenario, field: str) -> None:
    """A misspelt line would otherwise leave the one that it was meant to replace."""
    problems, used = Problems(), scenario.named_lines
    for name in names:
        if name not in used:
            others = sorted(used & scenario.lines.keys())
            fix = f"{nearest(name, others)}, or remove it" if others else f'write "{{{name}}}" in a step'
            problems.add(child(field, name), "no step uses this line", fix)
    problems.raise_any()


def load_persona(name_or_file: str, audio: dict[str, bytes] | None = None) -> Persona:
    return Library("persona", Persona).load(name_or_file, audio)


def load_preset(name_or_file: str, audio: dict[str, bytes] | None = None) -> Preset:
    """One to be used as it is, with no axis to mend a conflict in it."""
    preset = Library("preset", Preset).load(name_or_file, audio)
    if why := preset.conflict():
        raise InputError(replace(from_validator("echo_delay_ms", why), file=name_or_file))
    return preset


@cache
def clean_preset() -> Preset:
    return load_preset("clean")


class _BuiltIn(Mapping[str, dict[str, Any]]):
    """Reads a file only when its entry is wanted: reading them all is a third of a small plan's time."""

    def __init__(self, kind: str) -> None:
        found = (file for file in (files(f"{kind}s") / "library").iterdir() if file.name.endswith(".yaml"))
        self._files = {file.name.removesuffix(".yaml"): file for file in sorted(found, key=lambda f: f.name)}
        self._read: dict[str, Any] = {}

    def __getitem__(self, name: str) -> dict[str, Any]:
        if name not in self._read:
            file = self._files[name]
            self._read[name] = read_document(file.read_bytes(), file=str(file)).value
        return cast(dict[str, Any], self._read[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


@cache
def built_in(kind: str) -> Mapping[str, dict[str, Any]]:
    """Each entry as it is written, by name. All callers share it, so none may change it."""
    return _BuiltIn(kind)
