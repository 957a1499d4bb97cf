"""The calls that `talkover check` and the searches make from a matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Literal, NamedTuple

from orchestrator.errors import InputError
from orchestrator.plan.calls import MIN_CONTROLS_PER_ROUTE
from orchestrator.plan.document.validation import validate
from orchestrator.plan.feasibility import recordings_of
from orchestrator.plan.planner import Planned
from orchestrator.problems import nearest, refusal, shown
from orchestrator.spec import CallSpec, Plan, Spec, TextSpec
from presets.model import Preset
from scenarios.language.english import ENGLISH
from scenarios.language.registry import language_of
from scenarios.script.model import Script, control_script
from scenarios.script.steps import Cue, CutIn, TakeTurn

# The calls of `talkover check`, made from a plan.

_QUESTION = ENGLISH.vocabulary.own_lines["question"]
_INTO_GREETING_MS = 1000


def plan_check(plan: Plan) -> dict[str, list[Spec]]:
    """By route. Its calls are set up as its first control call is; a text route has its first clean case."""
    checks: dict[str, list[Spec]] = {}
    for call in islice(plan.calls(), None if plan.text_count else plan.control_count):
        if isinstance(call, TextSpec) and call.script.perturbation == "clean":
            checks.setdefault(call.route.name, [call.model_copy(update={"purpose": "check"})])
        elif isinstance(call, CallSpec) and call.route.name not in checks:
            # A recorded persona has been checked for the matrix's lines alone.
            own = (
                {} if recordings_of(call.persona) else language_of(call.script.language).vocabulary.own_lines
            )
            question = own.get("question", call.script.ask_for_long_answer)
            checks[call.route.name] = [
                call.model_copy(update={"purpose": "check", "script": script})
                for script in check_scripts(call.script, question)
            ]
    return checks


def check_scripts(script: Script, question: str = _QUESTION) -> list[Script]:
    """The control calls, and last a call that cuts into the greeting and then asks again."""
    controls = [control_script(script, number) for number in range(MIN_CONTROLS_PER_ROUTE)]
    steps = (
        CutIn(do="cut-in", say=question, prompt="greeting", at=Cue(into_ms=_INTO_GREETING_MS)),
        TakeTurn(do="take-turn", say=(question,)),
    )
    # A caller who expects a stop hangs up on a greeting that plays on, and this one must hear it out.
    policy = script.policy.model_copy(update={"greeting": "protected"})
    own = {
        "name": "check",
        "check": "replies",
        "steps": steps[:1] if script.door else steps,
        "policy": policy,
    }
    return [*controls, controls[0].model_copy(update=own)]


# What every search makes of a matrix.

Planner = Callable[[Any], Planned]
"""Raises InputError."""


def for_a_search(matrix: Any) -> Any:
    """Without what a search has no use for. One that is no mapping is left for the planner to refuse."""
    if not isinstance(matrix, dict):
        return matrix
    return {key: value for key, value in matrix.items() if key not in ("repeats", "gate", "webhook")}


def controls_only(name: str, plan: Plan, *of_routes: Plan) -> Plan:
    """The plan with which a search's run begins. It has the control calls of `of_routes`, or else its own."""
    controls = [call for each in of_routes or [plan] for call in islice(each.calls(), each.control_count)]
    return replace(plan, name=name, call_count=0, control_count=len(controls), calls=partial(iter, controls))


# The calls of a margin search: the cells of a matrix, with one number left open.

MAX_CELLS = 20
_LEAST_WIDTH = 1


class Span(NamedTuple):
    minimum: float
    maximum: float
    usually_fails: Literal["below", "above"]


SPANS = {
    "echo_loss_db": Span(0, 60, "below"),
    "snr_db": Span(-10, 50, "below"),
    "loss_pct": Span(0, 30, "above"),
    "gain_db": Span(-30, 0, "below"),
}


@dataclass(frozen=True)
class Probes:
    factor: str
    span: Span
    plan: Plan
    """Its calls are the control calls alone."""
    cells: tuple[dict[str, str], ...]
    _planned: Planned

    def call(self, cell: int, value: float, repeat: int) -> CallSpec:
        """Each repeat has a seed of its own, so the edge is not that of one lucky sound."""
        call = self._planned.calls.of_cell(self._planned.grid.numbers()[cell], repeat)
        conditions = call.conditions.model_copy(update={self.factor: value})
        return call.model_copy(update={"purpose": "margin", "conditions": conditions})


def opened(matrix: Any, factor: str, span: Span) -> Any:
    """As a range, the number is checked for every value that a probe may take."""
    if not isinstance(matrix, dict) or not isinstance(matrix.get("matrix"), dict):
        return matrix
    axes = matrix["matrix"] | {factor: {"min": span.minimum, "max": span.maximum}}
    return for_a_search(matrix) | {"matrix": axes}


def probes_of(planned: Planned, factor: str, span: Span) -> Probes:
    """From a matrix that was `opened`. Raises InputError."""
    plan, grid = planned.plan, planned.grid
    if plan.text_count:
        fix = "leave out the cases and the text routes"
        raise refusal("cases", f"a text call has no {factor} to search", fix)
    if plan.call_count > MAX_CELLS:
        cause = f"there are {plan.call_count:,} cells, each a search of its own, and the most is {MAX_CELLS}"
        raise refusal("matrix", cause, "use fewer values, or set sample")
    cells = tuple(
        {name: plan.axes[name][index] for name, index in grid.cell(number).items() if name != factor}
        for number in grid.numbers()
    )
    for number, cell in zip(grid.numbers(), cells, strict=True):
        if getattr(planned.calls.of_cell(number, 0).conditions, factor) is None:
            cause = f"a cell with the preset {shown(cell['preset'])} turns noise off, so it has no {factor}"
            raise refusal("matrix", cause, "give it a noise, or exclude it")
    return Probes(factor, span, controls_only(f"{factor} margin of {plan.name}", plan), cells, planned)


def span_of(factor: str, minimum: float | None, maximum: float | None) -> Span:
    if factor not in SPANS:
        raise refusal("--vary", f"{shown(factor)} cannot be searched", nearest(factor, SPANS))
    usual = SPANS[factor]
    low, high = usual.minimum if minimum is None else minimum, usual.maximum if maximum is None else maximum
    for option, value in (("--min", low), ("--max", high)):
        if not math.isfinite(value):
            raise refusal(option, f"{value} is not a finite number", "give one, or leave it out")
        try:
            validate(Preset, {factor: value}, "")
        except InputError as error:
            raise InputError(*(replace(problem, field=option) for problem in error.problems)) from None
    if high - low < _LEAST_WIDTH:
        cause = f"{low:g} to {high:g} leaves nothing to search"
        raise refusal("--min", cause, f"put --max at least {_LEAST_WIDTH} above --min")
    is_loud = factor == "gain_db" and low >= 0
    return Span(low, high, "above" if is_loud else usual.usually_fails)
