"""From a matrix file on this machine to its plan, its gate, or what a server is sent."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.errors import InputError, Problem
from orchestrator.plan.document.reading import MAX_FILE_BYTES, Document, read_document
from orchestrator.plan.document.validation import validate
from orchestrator.plan.document.values import plain
from orchestrator.plan.inputs.inlining import read_matrix
from orchestrator.plan.matrix.schema import AgentSection, MatrixFile, Section
from orchestrator.plan.planner import Planned, plain_matrix, plan_cells
from orchestrator.problems import refusal
from orchestrator.spec import GateRules, Launch, Plan
from scenarios.script.model import Limits

# From a matrix file on this machine to its plan, or to what a server is sent.


def load_plan(file: Path, *, seed: int | None = None) -> Plan:
    """Raises InputError, each problem with its file and line. `seed` replaces the file's own."""
    return load_cells(file, seed=seed).plan


def load_cells(
    file: Path, *, seed: int | None = None, edit: Callable[[Any], object] = lambda same: same
) -> Planned:
    """`edit` changes the matrix before it is planned."""
    audio: dict[str, bytes] = {}
    document, problems = read_matrix(file, audio)
    try:
        planned = plan_cells(edit(document.value), seed=seed, blobs=audio.get)
    except InputError as error:
        # What could not be filled in is still there as written, and has been reported once.
        reported = {problem.field for problem in problems}
        reported |= {field.rpartition(".values.")[0] for field in reported if ".values." in field}
        problems += [problem for problem in error.problems if problem.field not in reported]
    if problems:
        raise document.locate(InputError(*problems))
    return replace(planned, plan=replace(planned.plan, audio=audio, launch=_launch(document, file)))


def load_launch(file: Path, agent_name: str) -> Launch | None:
    """The file's command, if it has one and is still about that agent. Raises InputError."""
    document, _ = read_matrix(file, {})
    return _launch(document, file, agent_name)


def _launch(document: Document, file: Path, agent_name: str | None = None) -> Launch | None:
    try:
        agent = validate(AgentSection, plain_matrix(document.value).get("agent"), "agent")
    except InputError as error:
        raise document.locate(error) from None
    if agent.command is None or agent_name not in (None, agent.name):
        return None
    return Launch(agent.command, file, agent.start_timeout_s)


def load_for_server(
    file: Path, audio: dict[str, bytes] | None = None
) -> tuple[dict[str, Any], Callable[[InputError], InputError]]:
    """The matrix with its files and variables filled in, and what gives a server's problems their lines.

    Library names are left for the server, which has entries of its own. `audio` collects what to upload.
    """
    document, problems = read_matrix(file, {} if audio is None else audio)
    try:
        if problems:
            raise InputError(*problems)
        matrix = plain_matrix(document.value)
    except InputError as error:
        raise document.locate(error) from None

    def locate(error: InputError) -> InputError:
        located: list[Problem] = []
        for problem in error.problems:
            # The server's line is of what it was sent. Some problems, such as a wrong token, are in no file.
            unplaced = replace(problem, line=None)
            key = re.split(r"[.\[]", problem.field)[0]
            in_file = problem.field in document.places or key in MatrixFile.model_fields
            located += document.locate(InputError(unplaced)).problems if in_file else [unplaced]
        return InputError(*located)

    return matrix, locate


# The limits and the gate that real calls are held to, from a matrix or from a file of their own.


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
