"""A matrix's `cases`, written in place or in YAML, JSON, JSON Lines or CSV."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise
from pathlib import Path, PurePath

from orchestrator.errors import InputError, Problem
from orchestrator.plan.document.reading import read_document
from orchestrator.plan.document.validation import validate
from orchestrator.plan.document.values import plain
from orchestrator.plan.inputs.audio import Blobs
from orchestrator.plan.inputs.blobs import sha256_of
from orchestrator.plan.inputs.spreadsheets import Row, column_name, read_sheet
from orchestrator.problems import Problems, child, from_validator, nearest, refusal, shown
from presets.model import digest_of, is_reference, label_of, reference_to
from scenarios.language.words import require_tool_names
from scenarios.script.cases import Case

# Reads cases from YAML, JSON, JSON Lines or CSV. Nothing here turns an identifier into a number.

MAX_CASES = 50_000
MAX_CASE_BYTES = 20_000_000
MAX_YAML_BYTES = MAX_LINE_BYTES = 1024 * 1024
# Of lines, and of JSON's brackets. Past these, a file within its size would take long, or much memory.
_MAX_MARKS = 20 * MAX_CASES

_SINGULARS = {"identifier": "identifiers", "tool": "tools", "write": "writes"}
_LISTS = ("identifiers", "tools", "writes", "forbidden")
_TOOL_LISTS = _LISTS[1:]
_EXPECTATION = re.compile(
    "tool|write|forbid|identif|expect|prohibit|disallow|(?:block|black|deny)_?list"
    "|(?:^|_)(?:must|mustn.?t|should|shouldn.?t|never|avoid|banned|blocked|denied|allowed|functions?)(?:_|$)"
    "|off_?limits?|out_of_bounds|(?:^|_)(?:restricted|unsafe|dangerous|illegal|barred|permitted|no_?go)(?:_|$)"
    "|(?:not|n.?t|to|no)_(?:be_)?(?:call|use|run|invoke)"
)
# A comma between digits is part of an amount.
_BETWEEN_IDENTIFIERS = re.compile(r"[|;\r\n]|(?<![0-9]),|,(?![0-9])")
_BETWEEN_TOOLS = re.compile(r"[|;,\r\n\u2192]|[-=]*>")
# A slash may be within a name or between two, so it needs a list.
_TOOL_NAME = re.compile(r"\w[\w.:-]*")
# Some mean "no tool" by these, and others "do not judge".
_NO_VALUE = re.compile(r"(?i)\W*|#?n[/.]?a\.?|null|nil|nan|tbd|todo|no|yes|true|false|any|nothing|x")
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
# How spreadsheets are made to keep 007 as text.
_KEPT_AS_TEXT = re.compile(r"""\A'(?=[0-9])|\A="(?=[^"]*"\Z)|(?<=\w)"\Z""")

_Written = Iterator[tuple[int | None, object]]
"""Each case with its line."""


def load_cases(file: Path, field: str) -> list[Case]:
    """`field` is the one that names the file. Raises InputError."""
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_CASE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not a valid path"
        fix = "correct the path, which is relative to the matrix"
        raise refusal(field, f"cannot read {str(file)!r}: {reason}", fix) from None
    return read_cases(content, str(file))


def read_cases(content: bytes, file: str) -> list[Case]:
    """The end of the file's name gives its format. Raises InputError."""
    read = _FORMATS.get(PurePath(file).suffix.lower())
    if read is None:
        fix = f"give it a name that ends in one of {', '.join(_FORMATS)}"
        raise InputError(Problem("", "this is not a kind of file that holds cases", fix, file))
    if len(content) > MAX_CASE_BYTES or max(map(content.count, b"\r\n[{")) > _MAX_MARKS:
        raise _too_much(file)
    problems, cases = Problems(), []
    for line, value in read(content, file):
        checked = False
        try:
            value, checked = plain(value), True
            cases.append(read_case(value, ""))
        except InputError as error:
            problems.extend(replace(problem, file=file, line=line) for problem in error.problems)
            if not checked:  # Each further case that is too large would take as long to refuse.
                break
    problems.raise_any()
    if not cases:
        raise InputError(Problem("", "the file has no cases", "add one, with a transcript", file))
    return cases


def _too_much(file: str) -> InputError:
    cause = f"a file may hold {MAX_CASES:,} cases and {MAX_CASE_BYTES // 10**6} MB"
    return InputError(Problem("", cause, "split it", file))


def read_case(value: object, field: str) -> Case:
    """Takes a mapping, or a transcript alone."""
    if isinstance(value, str):
        value = {"transcript": value}
    if isinstance(value, dict):
        keys = [_key(key) for key in value]
        for key, count in Counter(keys).items():
            if count > 1:
                raise refusal(child(field, key), "two keys or columns stand for this", "keep one")
        pairs = zip(keys, value.values(), strict=True)
        value = {key: item for key, item in pairs if item is not None and not _is_note(key)}
        value |= {key: _tool_names(value[key], child(field, key)) for key in _TOOL_LISTS if key in value}
    return validate(Case, value, field)


def _tool_names(written: object, field: str) -> object:
    """What is taken for a name and is none would fail a good agent, or forbid nothing."""
    if isinstance(written, str):
        if written.strip().lower() == "none":
            return []
        items = (item.strip().removesuffix("()") for item in _BETWEEN_TOOLS.split(written))
        names = list(filter(None, items)) or [written]
    else:
        names = [name for name in written if isinstance(name, str)] if isinstance(written, list) else []
    for name in names:
        if _NO_VALUE.fullmatch(name) and (isinstance(written, str) or not name.isalpha()):
            fix = "write none if there is no such tool, or leave it empty if that is not to be judged"
            raise refusal(field, f"{shown(name)} is no tool's name", fix)
        if isinstance(written, str) and not _TOOL_NAME.fullmatch(name):
            fix = 'separate names with |, or write a list such as ["an odd name"]'
            raise refusal(field, f"{shown(name)} is not one tool's name", fix)
    try:
        require_tool_names(names)
    except ValueError as error:
        raise InputError(from_validator(field, error)) from None
    return names if isinstance(written, str) else written


def as_json_lines(cases: list[Case]) -> bytes:
    """The same bytes for the same cases, however they were saved."""
    return b"".join(case.model_dump_json(exclude_unset=True).encode() + b"\n" for case in cases)


def _key(written: str) -> str:
    return _SINGULARS.get(name := column_name(written), name)


@lru_cache(maxsize=256)
def _is_note(key: str) -> bool:
    """A field of the user's own is passed over. A misspelt one of ours must not switch a check off."""
    return not (_EXPECTATION.search(key) or get_close_matches(key[:40], Case.model_fields, cutoff=0.7))


def _from_yaml(content: bytes, file: str) -> _Written:
    if len(content) > MAX_YAML_BYTES:
        raise InputError(Problem("", "the file is larger than 1 MiB", "save it as JSON Lines or CSV", file))
    document = read_document(content, file=file, max_bytes=MAX_YAML_BYTES)
    value, field = document.value, ""
    if isinstance(value, dict) and value.keys() == {"cases"}:
        value, field = value["cases"], "cases"
    if not isinstance(value, list):
        cause = f"expected a list of cases, found {shown(value)}"
        raise InputError(Problem(field, cause, "start each case with '- transcript:'", file))
    return ((document.places[child(field, index)][1], each) for index, each in enumerate(value))


def _from_json_lines(content: bytes, file: str) -> _Written:
    def lines() -> Iterator[tuple[int, bytes]]:
        every = enumerate((match[1] for match in _LINE.finditer(content)), 1)
        return ((line, text) for line, text in every if text.strip())

    for count, (line, text) in enumerate(lines(), 1):
        if count > MAX_CASES:
            raise _too_much(file)
        if len(text) > MAX_LINE_BYTES:
            raise InputError(Problem("", "the line is longer than 1 MiB", "put one case on each", file, line))
    for line, text in lines():
        yield line, _json(text, Problem("", "", "put one whole case on each line", file, line))


def _json(text: bytes | str, where: Problem) -> object:
    try:
        return json.loads(text, parse_float=_exact_float, object_pairs_hook=_each_key_once)
    except (ValueError, RecursionError) as error:
        cause = f"this is not valid JSON: {getattr(error, 'msg', error)}"
        fix = f"{where.fix}, in UTF-8, with quotes round a number that starts with 0"
        raise InputError(replace(where, cause=cause, fix=fix)) from None


def _exact_float(text: str) -> object:
    return float(text) if str(float(text)) == text else text


def _each_key_once(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("a key is there twice")
    return mapping


def _from_csv(content: bytes, file: str) -> _Written:
    sheet = read_sheet(content, file=file, required=["transcript"])
    if sheet.count(MAX_CASES + 1) > MAX_CASES:
        raise _too_much(file)
    problems = Problems()
    for column in sheet.columns:
        if _key(column) not in Case.model_fields and not _is_note(column):
            fix = f"{nearest(column, Case.model_fields)}, or name it notes to have it passed over"
            problems.extend([Problem(column, "there is no such column", fix, file, sheet.header_line)])
    problems.raise_any()
    for row in sheet.rows():
        _require_whole(row, file)
        where = Problem("", "", "write the cell as JSON", file, row.line)
        yield row.line, {name: _cell(text, replace(where, field=name)) for name, text in row.cells.items()}


def _require_whole(row: Row, file: str) -> None:
    for (name, _), (after, rest) in pairwise(row.cells.items()):
        if _key(name) in Case.model_fields and name in row.run_on:
            cause = f"it seems to go on with {shown(rest)}, which would be read as {after}"
            fix = "put quotes round the whole cell; or if these are two cells, round the first"
            raise InputError(Problem(name, cause, fix, file, row.line))


def _cell(text: str, where: Problem) -> object:
    key = _key(where.field)
    if key == "results" or (key in _LISTS and text.startswith("[")):
        return _json(text, where)
    if key == "identifiers":
        items = [_KEPT_AS_TEXT.sub("", item.strip()) for item in _BETWEEN_IDENTIFIERS.split(text)]
        return list(filter(None, items))
    return text


_FORMATS = {
    ".yaml": _from_yaml,
    ".yml": _from_yaml,
    ".json": _from_yaml,
    ".jsonl": _from_json_lines,
    ".ndjson": _from_json_lines,
    ".csv": _from_csv,
    ".tsv": _from_csv,
}


# A matrix's `cases`: each written in place, or many by a reference to a file's content.

FIELD = "cases"
MAX_FILES = 100
# For a file that cannot be read, so that the rest of the matrix is still checked.
_STAND_IN: object = {"transcript": "Unread"}
_HOW_TO_UPLOAD = (
    "name the file in a matrix given to `talkover run --server`, which uploads it, "
    "or POST it to /v1/cases and write the reference that comes back"
)


def with_case_references(
    written: object, beside: Path, blobs: dict[str, bytes], problems: Problems
) -> object:
    """Puts each file's cases in `blobs`. What is wrong with a file is noted."""
    found = []
    for field, item in _items(written).items():
        if isinstance(item, str) and not is_reference(item):
            file, item = beside / item.replace("\\", "/"), _STAND_IN
            with problems.gather():
                blob = as_json_lines(load_cases(file, field))
                blobs[digest := sha256_of(blob)] = blob
                item = reference_to(file.name, digest)
        found.append(item)
    return found if isinstance(written, list) else found[0]


def is_case_blob(blob: bytes) -> bool:
    return blob.startswith(b"{")


def read_matrix_cases(written: object, blobs: Blobs) -> list[tuple[str, Case]]:
    """Each with the field that it comes from. Raises InputError."""
    problems, cases = Problems(), list[tuple[str, Case]]()
    for field, item in _items(written).items():
        with problems.gather():
            found = _referred_to(item, field, blobs) if isinstance(item, str) else [read_case(item, field)]
            cases += [(field, case) for case in found]
        if len(cases) > MAX_CASES:
            raise refusal(FIELD, f"there are more than {MAX_CASES:,} cases", "split the matrix")
    named = set()
    for field, case in cases:
        if case.name is not None and (case.name, case.scenario) in named:
            problems.add(field, f"two cases are named {shown(case.name)}", "rename one of them")
        named.add((case.name, case.scenario))
    problems.raise_any()
    return cases


def _items(written: object) -> dict[str, object]:
    if not isinstance(written, list):
        return {FIELD: written}
    if sum(isinstance(item, str) for item in written) > MAX_FILES:
        raise refusal(FIELD, f"there are more than {MAX_FILES} files", "join some of them")
    return {child(FIELD, index): item for index, item in enumerate(written)}


def _referred_to(reference: str, field: str, blobs: Blobs) -> list[Case]:
    if not is_reference(reference):
        raise refusal(field, f"{shown(reference)} is a file, and the service reads none", _HOW_TO_UPLOAD)
    blob = blobs(digest_of(reference))
    if blob is None or not is_case_blob(blob):
        raise refusal(field, f"the cases of {shown(label_of(reference))} are not here", _HOW_TO_UPLOAD)
    try:
        return read_cases(blob, "cases.jsonl")
    except InputError as error:
        raise InputError(*(replace(p, field=field, file=None, line=None) for p in error.problems)) from None
