"""The calls of `talkover check`, made from a plan."""

from itertools import islice

from orchestrator.plan.sound import recordings_of
from orchestrator.plan.spec import CallSpec, Plan
from scenarios.steps import TakeTurn

_CHECK_STEP = TakeTurn(do="take-turn", say=("Hello, can you tell me your opening hours?",))


def plan_check(plan: Plan) -> list[CallSpec]:
    """One short call on each route, set up as its first control call is, or with its first clean case."""
    checks: dict[str, CallSpec] = {}
    for control in islice(plan.calls(), plan.control_count):
        if control.route.name not in checks:
            step = _CHECK_STEP
            if recordings_of(control.persona):  # They have been checked for the matrix's lines alone.
                step = TakeTurn(do="take-turn", say=(control.script.ask_for_long_answer,))
            script = control.script.model_copy(update={"name": "check", "check": "replies", "steps": (step,)})
            checks[control.route.name] = control.model_copy(update={"purpose": "check", "script": script})
    for call in plan.calls() if plan.text_count else ():
        if call.text and call.text.perturbation == "clean" and call.route.name not in checks:
            checks[call.route.name] = call.model_copy(update={"purpose": "check"})
    return list(checks.values())
