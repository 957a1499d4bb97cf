"""The calls of `talkover check`, made from a plan."""

from itertools import islice

from orchestrator.plan.calls import MIN_CONTROLS_PER_ROUTE
from orchestrator.plan.sound import recordings_of
from orchestrator.plan.spec import CallSpec, Plan, Spec, TextSpec
from scenarios.model import Script, control_script
from scenarios.steps import Cue, CutIn, TakeTurn

_QUESTION = "Hello, can you tell me your opening hours?"
_INTO_GREETING_MS = 1000


def plan_check(plan: Plan) -> dict[str, list[Spec]]:
    """By route. Its calls are set up as its first control call is; a text route has its first clean case."""
    checks: dict[str, list[Spec]] = {}
    for call in islice(plan.calls(), None if plan.text_count else plan.control_count):
        if isinstance(call, TextSpec) and call.script.perturbation == "clean":
            checks.setdefault(call.route.name, [call.model_copy(update={"purpose": "check"})])
        elif isinstance(call, CallSpec) and call.route.name not in checks:
            # A recorded persona has been checked for the matrix's lines alone.
            question = call.script.ask_for_long_answer if recordings_of(call.persona) else _QUESTION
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
    own = {"name": "check", "check": "replies", "steps": steps, "policy": policy}
    return [*controls, controls[0].model_copy(update=own)]
