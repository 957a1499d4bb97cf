"""Reads cases from YAML, JSON, JSON Lines or CSV. Nothing here turns an identifier into a number."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path, PurePath

from orchestrator.errors import InputError, Problem
from orchestrator.plan.problems import Problems, child, nearest, refusal, shown
from orchestrator.plan.reading import read_document
from orchestrator.plan.validation import validate
from orchestrator.plan.values import plain
from orchestrator.spreadsheets import column_name, read_sheet
from scenarios.cases import Case

MAX_CASES = 50_000
MAX_CASE_BYTES = 20_000_000
MAX_YAML_BYTES = 1024 * 1024

_SINGULARS = {"identifier": "identifiers", "tool": "tools", "write": "writes"}
_LISTS = ("identifiers", "tools", "writes", "forbidden")
_EXPECTATION = re.compile("tool|write|forbid|identif|expect")
# A comma between digits is part of an amount.
_BETWEEN_IDENTIFIERS = re.compile(r"[|;\r\n]|(?<![0-9]),|,(?![0-9])")
_BETWEEN_TOOLS = re.compile(r"[|;,\s]+")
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
    too_much = f"a file may hold {MAX_CASES:,} cases and {MAX_CASE_BYTES // 10**6} MB"
    if len(content) > MAX_CASE_BYTES or content.count(b"\n") > 20 * MAX_CASES:
        raise InputError(Problem("", too_much, "split it", file))
    written = list(read(content, file))
    if len(written) > MAX_CASES:
        raise InputError(Problem("", too_much, "split it", file))
    if not written:
        raise InputError(Problem("", "the file has no cases", "add one, with a transcript", file))
    problems, cases = Problems(), []
    for line, value in written:
        try:
            cases.append(read_case(plain(value), ""))
        except InputError as error:
            problems.extend(replace(problem, file=file, line=line) for problem in error.problems)
    problems.raise_any()
    return cases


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
    return validate(Case, value, field)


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
    for line, text in enumerate(content.splitlines(), 1):
        if text.strip():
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
    problems = Problems()
    for column in sheet.columns:
        if _key(column) not in Case.model_fields and not _is_note(column):
            fix = f"{nearest(column, Case.model_fields)}, or name it notes to have it passed over"
            problems.extend([Problem(column, "there is no such column", fix, file, sheet.header_line)])
    problems.raise_any()
    for row in sheet.rows:
        where = Problem("", "", "write the cell as JSON", file, row.line)
        yield row.line, {name: _cell(text, replace(where, field=name)) for name, text in row.cells.items()}


def _cell(text: str, where: Problem) -> object:
    key = _key(where.field)
    if key == "results" or (key in _LISTS and text.startswith("[")):
        return _json(text, where)
    if key == "identifiers":
        items = [_KEPT_AS_TEXT.sub("", item.strip()) for item in _BETWEEN_IDENTIFIERS.split(text)]
        return list(filter(None, items))
    if key in _LISTS:
        return [] if text.lower() == "none" else list(filter(None, _BETWEEN_TOOLS.split(text)))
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
