"""Checks that the agent's dialogue fits the matrix's scenarios."""

from orchestrator.plan.grid import Grid
from orchestrator.plan.library import built_in
from orchestrator.plan.problems import Problems, child, nearest
from scenarios.coherence import Flaw
from scenarios.model import Dialogue, Misfit, Scenario


def check_fit(grid: Grid, dialogue: Dialogue) -> None:
    problems, scenarios, kinds = Problems(), grid.axes["scenario"].values, grid.axes.get("bargeintype")
    known = _line_names(scenarios) if dialogue.lines else {}
    for name in dialogue.lines:
        if name not in known:
            field = child("agent.dialogue.lines", name)
            problems.add(field, "no scenario has a line of this name", nearest(name, known))
    cells = {k: grid.kept & grid.where("bargeintype", i) for i, k in enumerate(kinds.values)} if kinds else {}
    found: dict[object, Flaw] = {}
    for kind, having in (cells or {None: grid.kept}).items():
        for index in grid.values_in(having, "scenario"):
            try:
                scenarios[index].script(grid.axes["persona"].values[0], dialogue, kind)
            except Misfit as misfit:
                found.setdefault(misfit.flaw.place, misfit.flaw)
    for place, cause, fix in found.values():
        problems.add(child("agent.dialogue", *place), cause, fix)
    problems.raise_any()


def _line_names(scenarios: tuple[Scenario, ...]) -> dict[str, None]:
    """Built-in ones count even if unused, so that one `agent` section can serve many matrices."""
    of_library = (body.get("lines", {}) for body in built_in("scenario").values())
    return dict.fromkeys(name for lines in (*(s.lines for s in scenarios), *of_library) for name in lines)
