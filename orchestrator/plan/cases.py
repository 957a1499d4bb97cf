"""A matrix's `cases`: each written in place, or many by a reference to a file's content."""

from dataclasses import replace
from pathlib import Path

from orchestrator.blobs import sha256_of
from orchestrator.errors import InputError
from orchestrator.plan.audio import Blobs
from orchestrator.plan.case_files import MAX_CASES, as_json_lines, load_cases, read_case, read_cases
from orchestrator.plan.problems import Problems, child, refusal, shown
from presets.references import digest_of, is_reference, label_of, reference_to
from scenarios.cases import Case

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
