"""How many calls each kind of search may be given. The command line's help reads it, so it is light."""

from typing import NamedTuple

from orchestrator.errors import InputError, Problem


class Bounds(NamedTuple):
    least: int
    usual: int
    most: int


BUDGETS = {"isolate": Bounds(8, 80, 500), "tune": Bounds(6, 40, 2000), "margin": Bounds(8, 30, 200)}
"""A margin's is for each cell."""


def check_budget(kind: str, calls: int) -> None:
    least, _, most = BUDGETS[kind]
    if not least <= calls <= most:
        raise InputError(Problem("--calls", f"{calls} is out of bounds", f"give {least} to {most}"))
