"""Roughly how long calls take. The real time depends on how the agent speaks."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from orchestrator.plan.matrix.grid import Grid
from orchestrator.plan.matrix.schema import MatrixFile
from personas.model import Persona
from scenarios.script.model import CONTROL, LONGEST_CALL_S, Dialogue, Limits, Scenario, control_script
from scenarios.script.steps import CutIn, Listen, Resume, Step, TakeTurn

# An agent's usual delay and prompt, the silence that shows it has finished, and the end of a call.
_REPLY_S, _PROMPT_S, _FLOOR_S, _CLOSING_S = 1.5, 6, 2.5, 3
_WORD_S, _SOUND_S = 0.35, 0.5
# A wordy agent takes twice the usual time. Three times a call, the caller may ask again for a long answer.
_WORDY, _RETRIES_S = 2, 60
# An agent seldom asks for more of them in one call.
_MOST_ANSWERS = 5


class _Pace(NamedTuple):
    cut_in_ms: float
    pause_ms: float
    word_s: float


def estimate_s(file: MatrixFile, grid: Grid, control_count: int) -> tuple[float, float]:
    """The time of all calls end to end, and the wall time at the agent's cap."""
    pace = _pace(grid, fmean)
    most_s = file.limits.max_call_s if _is_limited(file) else LONGEST_CALL_S

    def call_s(scenario: Scenario) -> float:
        return min(round(_call_s(scenario, file.agent.dialogue, pace)), most_s)

    total_s = longest_s = 0.0
    for index, scenario in enumerate(grid.axes["scenario"].values):
        if cell_count := (grid.kept & grid.where("scenario", index)).bit_count():
            each_s = call_s(scenario)
            total_s, longest_s = total_s + each_s * cell_count * file.repeats, max(longest_s, each_s)
    script = CONTROL.script(grid.axes["persona"].values[0], file.agent.dialogue, None)
    controls = (
        CONTROL.model_copy(update={"steps": control_script(script, n).steps}) for n in range(control_count)
    )
    controls_s, cap = [*map(call_s, controls)], file.agent.max_concurrent_calls
    # The other calls wait for the control calls.
    first_s = max([sum(controls_s) / cap, *controls_s])
    return sum(controls_s) + total_s, first_s + max(total_s / cap, longest_s)


def limits_by_scenario(file: MatrixFile, grid: Grid) -> Callable[[int | None], Limits]:
    """Unless the matrix sets `max_call_s`, it grows to fit a long scenario. None is a control call's."""
    slowest = _pace(grid, max)

    def limits(index: int | None) -> Limits:
        if _is_limited(file) or (index is None and not file.agent.dialogue.door):
            return file.limits
        scenario = CONTROL if index is None else grid.axes["scenario"].values[index]
        usual_s = _call_s(scenario, file.agent.dialogue, slowest)
        needed_s = min(math.ceil(_WORDY * usual_s + _RETRIES_S), LONGEST_CALL_S)
        return file.limits.model_copy(update={"max_call_s": float(max(needed_s, file.limits.max_call_s))})

    return limits


def _is_limited(file: MatrixFile) -> bool:
    return "max_call_s" in file.limits.model_fields_set


def _pace(grid: Grid, combine: Callable[[Iterable[float]], float]) -> _Pace:
    personas: Sequence[Persona] = grid.axes["persona"].values
    each = [(persona.cut_in_ms, persona.pause_ms, _WORD_S / persona.rate) for persona in personas]
    return _Pace(*map(combine, zip(*each, strict=True)))


def _call_s(scenario: Scenario, dialogue: Dialogue, pace: _Pace) -> float:
    pace = _Pace(scenario.cut_in_ms or pace.cut_in_ms, scenario.pause_ms or pace.pause_ms, pace.word_s)
    steps = scenario.steps_for(dialogue)
    if isinstance(steps[0], CutIn | Listen) and steps[0].prompt != "greeting":
        steps = (TakeTurn(do="take-turn", say=(dialogue.ask_for_long_answer,)), *steps)
    if door := dialogue.door:
        # A request, and then each answer. Nobody knows how many a model will give.
        said = [dialogue.ask_for_long_answer, *(each.text for each in door.answers[:_MOST_ANSWERS])]
        steps = (*(TakeTurn.model_construct(do="take-turn", say=(text,)) for text in said), *steps)
    return sum(_step_s(step, pace) for step in steps) + _CLOSING_S


def _step_s(step: Step, pace: _Pace) -> float:
    def speech_s(text: str | None) -> float:
        return len(text.split()) * pace.word_s if text else _SOUND_S

    match step:
        case Listen():
            return _REPLY_S + _PROMPT_S + max(_FLOOR_S, step.silent_ms / 1000)
        case TakeTurn():
            pauses_s = (len(step.say) - 1) * (step.pause_ms or pace.pause_ms) / 1000
            return _REPLY_S + _PROMPT_S + _FLOOR_S + sum(map(speech_s, step.say)) + pauses_s
        case Resume():
            return _REPLY_S + step.later_ms / 1000 + speech_s(step.say)
        case CutIn():
            into_ms = (step.at.into_ms or _PROMPT_S * 1000) if step.at else pace.cut_in_ms
            wait_s = 0 if step.prompt == "same" else (into_ms + step.later_ms) / 1000
            return _REPLY_S + wait_s + speech_s(step.say or step.bystander)
