"""Roughly how long a run takes. The real time depends on how the agent speaks."""

from orchestrator.plan.grid import Grid
from orchestrator.plan.schema import MatrixFile
from scenarios.model import CONTROL, Scenario

_STEP_S = {"cut-in": 7, "listen": 10, "take-turn": 14, "resume": 3}


def estimate_s(file: MatrixFile, grid: Grid, control_count: int) -> tuple[float, float]:
    """The time of all calls end to end, and the wall time at the agent's cap."""

    def call_s(scenario: Scenario) -> float:
        return min(sum(_STEP_S[step.do] for step in scenario.steps), file.limits.max_call_s)

    total_s, longest_s = call_s(CONTROL) * control_count, call_s(CONTROL)
    for index, scenario in enumerate(grid.axes["scenario"].values):
        if cell_count := (grid.kept & grid.where("scenario", index)).bit_count():
            total_s += call_s(scenario) * cell_count * file.repeats
            longest_s = max(longest_s, call_s(scenario))
    return total_s, max(total_s / file.agent.max_concurrent_calls, longest_s)
