"""The limits and the gate that real calls are held to, from a matrix or from a file of their own."""

from pathlib import Path

from orchestrator.errors import InputError, Problem
from orchestrator.plan.problems import refusal
from orchestrator.plan.reading import MAX_FILE_BYTES, read_document
from orchestrator.plan.schema import MatrixFile, Section
from orchestrator.plan.spec import GateRules
from orchestrator.plan.validation import validate
from orchestrator.plan.values import plain
from scenarios.model import Limits


class _GateFile(Section):
    limits: Limits = Limits()
    gate: GateRules = GateRules()


def load_gate(file: Path | None) -> tuple[Limits, GateRules]:
    """Most real calls have nothing to judge, so `min_judged` is 0 unless the file sets it."""
    read = _read(file) if file else _GateFile()
    unset = {} if "min_judged" in read.gate.model_fields_set else {"min_judged": 0.0}
    return read.limits, read.gate.model_copy(update=unset)


def _read(file: Path) -> _GateFile:
    try:
        with file.open("rb") as stream:
            document = read_document(stream.read(MAX_FILE_BYTES + 1), file=str(file))
    except OSError as error:
        raise InputError(
            Problem("--gate", f"cannot read {file}: {error.strerror}", "correct the path")
        ) from None
    try:
        value, others = plain(document.value), MatrixFile.model_fields.keys() - _GateFile.model_fields.keys()
        if isinstance(value, dict):
            value = {key: item for key, item in value.items() if key not in others}
        read = validate(_GateFile, value, "")
        if read.gate.baseline:
            raise refusal("gate.baseline", "real calls cannot be paired with a baseline's", "leave it out")
    except InputError as error:
        raise document.locate(error) from None
    return read
