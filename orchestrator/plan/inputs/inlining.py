"""The one step that reads the user's machine: it fills in `${VAR}` and the files that a matrix names."""

import os
import re
from functools import partial
from pathlib import Path

from orchestrator.errors import InputError, Problem
from orchestrator.plan import placeholders
from orchestrator.plan.addresses import credentials_in
from orchestrator.plan.document.reading import MAX_FILE_BYTES, Document, read_document
from orchestrator.plan.document.values import Budget
from orchestrator.plan.inputs.audio import swap_paths
from orchestrator.plan.inputs.audio_files import AudioFiles
from orchestrator.plan.inputs.cases import with_case_references
from orchestrator.problems import Problems, child, refusal, shown

FILE_SUFFIXES = (".yaml", ".yml", ".json")
MAX_FILES_DEEP = 8

_PARTS = ("scenario", "persona", "preset")
_VARIABLE = re.compile(r"\$(?P<escaped>\$?)\{(?P<name>[^{}]*)\}")
_USE_A_SECRET = f"write {{secret.NAME}}, and set {placeholders.SECRET_PREFIX}NAME where calls are placed"


def is_file_name(text: str) -> bool:
    return text.lower().endswith(FILE_SUFFIXES) or "/" in text or "\\" in text


def read_matrix(file: Path, audio: dict[str, bytes]) -> tuple[Document, list[Problem]]:
    """A matrix that stands alone, and the problems of what could not be filled in and is left as it was.

    Audio and case files become references, and their blobs are put in `audio`.
    """
    inliner = _Inliner(audio)
    matrix = inliner.document.value = inliner.read(file, "")
    if isinstance(matrix, dict) and isinstance(axes := matrix.get("matrix"), dict):
        for kind in filter(axes.__contains__, _PARTS):
            field = child("matrix", kind)
            if isinstance(axes[kind], list):
                axes[kind] = [inliner.part(v, child(field, i), (file,)) for i, v in enumerate(axes[kind])]
            else:
                axes[kind] = inliner.part(axes[kind], field, (file,))
        matrix["matrix"] = inliner.with_references(axes, "matrix", file)
    if isinstance(matrix, dict) and matrix.get("cases") is not None:
        with inliner.problems.gather():
            matrix["cases"] = with_case_references(matrix["cases"], file.parent, audio, inliner.problems)
    return inliner.document, list(inliner.problems.found)


def read_part(file: Path, audio: dict[str, bytes]) -> Document:
    """A persona, preset or scenario file, with the files that it extends."""
    inliner = _Inliner(audio)
    inliner.document.value = inliner.part_file(file, "", ())
    if inliner.problems.found:
        raise inliner.document.locate(InputError(*inliner.problems.found))
    return inliner.document


class _Inliner:
    def __init__(self, audio: dict[str, bytes]) -> None:
        self.document = Document(None)
        self.problems = Problems()
        self._budget = Budget()
        self._audio = AudioFiles(audio, self.problems)

    def with_references(self, part: dict[str, object], field: str, file: Path) -> dict[str, object]:
        return swap_paths(part, field, partial(self._audio.swap, file.parent))

    def read(self, file: Path, field: str) -> object:
        try:
            with file.open("rb") as stream:
                data = stream.read(MAX_FILE_BYTES + 1)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not a valid path"
            fix = "correct the path" + (", which is relative to the file that names it" if field else "")
            raise refusal(field, f"cannot read {str(file)!r}: {reason}", fix) from None
        document = read_document(data, file=str(file), at=field)
        # The field itself keeps the line that names the file.
        places = self.document.places
        places.update(document.places | {field: places.get(field, document.places[field])})
        try:
            return self._expand(document.value, field, ())
        except InputError as error:
            raise self.document.locate(error) from None

    def part(self, value: object, field: str, readers: tuple[Path, ...]) -> object:
        """`readers` are the files that led here, the one that holds `value` last."""
        if isinstance(value, dict):
            value = self.with_references(value, field, readers[-1])
        if isinstance(value, dict) and "extends" in value:
            return value | {"extends": self.part(value["extends"], child(field, "extends"), readers)}
        if isinstance(value, str) and is_file_name(value):
            with self.problems.gather():
                return self.part_file(readers[-1].parent / value.replace("\\", "/"), field, readers)
        return value

    def part_file(self, file: Path, field: str, readers: tuple[Path, ...]) -> object:
        if len(readers) > MAX_FILES_DEEP or os.path.normpath(file) in map(os.path.normpath, readers):
            cause = (
                f"{file.name!r} extends itself, or files extend one another more than {MAX_FILES_DEEP} deep"
            )
            raise refusal(field, cause, "end the chain with a library name")
        value = self.read(file, field)
        if not isinstance(value, dict):
            cause = f"{file.name!r} holds {shown(value)}, not a mapping"
            raise refusal(field, cause, "put one persona, preset or scenario in a file")
        return self.part({"name": file.stem} | value, field, (*readers, file))

    def _expand(self, value: object, field: str, keys: tuple[str, ...]) -> object:
        self._budget.spend(field, len(keys), value)
        if isinstance(value, dict):
            return {key: self._expand(item, child(field, key), (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expand(item, child(field, index), keys) for index, item in enumerate(value)]
        # The shell expands a command's variables, and takes no value for more of the command.
        if isinstance(value, str) and "${" in value and keys != ("agent", "command"):
            route_key = keys[3] if keys[:2] == ("agent", "routes") and len(keys) > 3 else None
            is_url = route_key == "url" or keys == ("webhook", "url")
            with self.problems.gather():
                return _expand_text(
                    value, field, route_key, never=keys == ("webhook", "secret"), is_url=is_url
                )
        return value


def _expand_text(text: str, field: str, route_key: str | None, *, never: bool, is_url: bool) -> str:
    def variable(match: re.Match[str]) -> str:
        name = match["name"]
        if match["escaped"]:
            value = match[0][1:]
        elif never:
            fix = f"write NAME alone, and set {placeholders.SECRET_PREFIX}NAME on the service"
            raise refusal(field, f"{shown(match[0])} is not expanded here, as it would be stored", fix)
        elif (
            route_key == "headers"
            or name.upper().startswith(placeholders.SECRET_PREFIX)
            or (is_url and any(each.start <= match.start() < each.end for each in credentials_in(text)))
        ):
            raise refusal(
                field, f"{shown(match[0])} is not expanded here, as it would be stored", _USE_A_SECRET
            )
        elif not (name.isascii() and name.isidentifier()):
            fix = "write ${NAME} with letters, digits and _ alone, or $${...} for the text itself"
            raise refusal(field, f"{shown(match[0])} does not name an environment variable", fix)
        elif name not in os.environ:
            raise refusal(field, f"the environment variable {name} is not set", "set it, or write the value")
        else:
            value = os.environ[name]
        return (
            placeholders.escape(value) if route_key in ("url", "headers", "parameters", "options") else value
        )

    return _VARIABLE.sub(variable, text)
