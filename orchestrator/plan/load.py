"""From a matrix file on this machine to its plan."""

from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.plan.inlining import read_matrix
from orchestrator.plan.planner import plan_matrix
from orchestrator.plan.spec import Plan


def load_plan(file: Path, *, seed: int | None = None) -> Plan:
    """Raises InputError, each problem with its file and line. `seed` replaces the file's own."""
    document, problems = read_matrix(file)
    try:
        plan = plan_matrix(document.value, seed=seed)
    except InputError as error:
        # What could not be filled in is still there as written, and has been reported once.
        reported = {problem.field for problem in problems}
        reported |= {field.rpartition(".values.")[0] for field in reported if ".values." in field}
        problems += [problem for problem in error.problems if problem.field not in reported]
    if problems:
        raise document.locate(InputError(*problems))
    return plan
