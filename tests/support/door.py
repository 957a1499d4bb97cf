"""Places calls through an agent's door on virtual time, with the real interpreter, planner and checks."""

import hashlib
from dataclasses import replace
from functools import cache
from itertools import islice

from pydantic import TypeAdapter

from orchestrator.plan.planner import plan_matrix
from orchestrator.settings import Settings
from orchestrator.spec import CallSpec
from reference_agent.sessions.twilio import TwilioSession
from scenarios.record.trace import TraceEvent
from scenarios.timeline.controls import learn_profile
from scenarios.timeline.profile import Profile
from tests.support.bench import EXAMPLE, Placed, equipment
from tests.support.recogniser import OnDisk, recognise
from tests.support.virtual import converse
from workers.context import rules_of
from workers.dialogue.interpreter import understand
from workers.recognition import recognise_quickly

# None is in the reference agent's own words.
MENU = {"asked": ["Press 2 if you are calling about an appointment"], "press": "2"}
NAME = {"asked": ["Who am I speaking with?"], "say": "My name is Maria Lopez"}
BIRTH = {"asked": ["When were you born?"], "say": "March fourth, nineteen eighty-five"}
ANSWERS = [BIRTH, MENU, NAME]
READY = ["you are verified"]
BOTH = {"menu": "true", "identity_check": "true"}

_TRACE = TypeAdapter(tuple[TraceEvent, ...])


def heard_quickly(samples, rate_hz, language, *, careful):
    folder = Settings().cache_dir
    kept, key = (
        OnDisk(folder / "test-words"),
        hashlib.sha256(f"quick {language} {careful}".encode() + samples.tobytes()),
    )
    if (text := kept.get(key.hexdigest())) is None:
        kept[key.hexdigest()] = text = recognise_quickly(
            samples, rate_hz, language, careful=careful, cache_dir=folder
        )
    return text


def door_matrix(scenario, dialogue, parameters=BOTH, **axes):
    agent, route = EXAMPLE["agent"], EXAMPLE["agent"]["routes"]["phone"]
    usual = {name: value for name, value in route["parameters"].items() if name != "trace_url"}
    routes = {"phone": route | {"parameters": usual | parameters}}
    settings = {"bargeintype": "speech", "bargein": True, "endpointing_ms": 1000}
    return {
        "agent": agent | {"routes": routes, "dialogue": agent["dialogue"] | dialogue},
        "matrix": {"scenario": scenario, "persona": "calm", **settings, **axes},
        "limits": EXAMPLE["limits"],
        "seed": 1,
    }


def dial(matrix, *, controls_of=None, traced=True):
    """The matrix's first test call. Its control calls are those of `controls_of`, if that is given."""
    plan, known = plan_matrix(matrix), plan_matrix(controls_of or matrix)
    controls = tuple(_control(each.model_dump_json()) for each in islice(known.calls(), known.control_count))
    spec = next(islice(plan.calls(), plan.control_count, None))
    return Placed(spec, record(spec, learn_profile(controls, None, recognise), traced=traced), controls)


@cache
def _control(spec_json):
    return replace(record(CallSpec.model_validate_json(spec_json), Profile()), trace=())


def record(spec, profile, *, traced=True, hear=heard_quickly):
    """With `traced`, the caller reads the agent's trace as it is posted."""
    resources, studio = equipment()
    session, posted = TwilioSession(resources), []

    def trace():
        posted.extend(_TRACE.validate_python(session.take_trace()))
        return tuple(sorted(posted, key=lambda event: event.time_ms))

    def interpret(overheard):
        return understand(overheard, spec, studio, hear, trace() if traced else ())

    parameters = spec.route.parameters | {"seed": str(spec.seed)}
    try:
        stems = studio.render(spec)
        call = converse(
            session, spec.script, rules_of(spec), stems, parameters, profile=profile, interpret=interpret
        )
    finally:
        session.close("the call is over")
    return replace(call.recording(), trace=trace())
