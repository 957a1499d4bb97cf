"""Places calls through an agent's door on virtual time, with the real interpreter, planner and checks."""

import hashlib
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import islice

from aiohttp import web
from pydantic import TypeAdapter

from orchestrator.plan.planner import plan_matrix
from orchestrator.settings import Settings
from orchestrator.spec import CallSpec
from orchestrator.store.evidence.traces import PostedTrace
from reference_agent.resources import load
from scenarios.record.trace import TraceEvent, merged
from scenarios.timeline.controls import learn_profile
from scenarios.timeline.profile import Profile
from tests.support.bench import EXAMPLE, Placed, equipment
from tests.support.recogniser import OnDisk, recognise
from tests.support.texts import serving
from tests.support.virtual import converse
from tests.support.wires.base import all_wires
from workers.context import rules_of
from workers.dialogue.interpreter import understand
from workers.protocols.base import Setup
from workers.recognition import recognise_quickly
from workers.traces.trust import with_trace

# None is in the reference agent's own words.
MENU = {"asked": ["Press 2 if you are calling about an appointment"], "press": "2"}
NAME = {"asked": ["Who am I speaking with?"], "say": "My name is Maria Lopez"}
BIRTH = {"asked": ["When were you born?"], "say": "March fourth, nineteen eighty-five"}
ANSWERS = [BIRTH, MENU, NAME]
READY = ["you are verified"]
BOTH = {"menu": "true", "identity_check": "true"}

WIRES = {wire.name: wire for wire in all_wires()}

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


def door_matrix(scenario, dialogue, settings=BOTH, *, protocol="twilio", language="en", **axes):
    """`settings` are the reference agent's."""
    agent = EXAMPLE["agent"]
    route = WIRES[protocol].route(seed="1", language=language, **agent["policy"], **settings)
    own = {"routes": {"phone": route}, "dialogue": dialogue, "language": language}
    return {
        "agent": agent | own,
        "matrix": {"scenario": scenario, "persona": "calm", **axes},
        "limits": EXAMPLE["limits"],
        "seed": 1,
    }


def dial(matrix, *, controls_of=None, traced=True):
    """The matrix's first test call, after the control calls of `controls_of` if that is given."""
    plan, known = plan_matrix(matrix), plan_matrix(controls_of) if controls_of else None
    controls = islice(known.calls(), known.control_count) if known else ()
    heard = tuple(_control(each.model_dump_json()) for each in controls)
    spec = next(islice(plan.calls(), plan.control_count, None))
    profile = learn_profile(heard, None, recognise, spec.script.language)
    return Placed(spec, record(spec, profile, traced=traced), heard)


@cache
def _control(spec_json):
    return replace(record(CallSpec.model_validate_json(spec_json), Profile()), trace=())


@cache
def _in_spanish():
    return load(Settings().cache_dir / "reference-agent", spanish=True)


def record(spec, profile, **how):
    call, trace = visit(spec, profile, **how)
    return with_trace(call.recording(), PostedTrace(trace), None)


def visit(spec, profile, *, traced=True, hear=heard_quickly):
    """The ended call and its trace. With `traced`, the caller reads that trace as it is posted."""
    (resources, studio), posted = equipment(), []
    resources = _in_spanish() if spec.script.language == "es" else resources
    setup = Setup("test", spec.route, spec.settings, spec.script)
    dialect, agent = WIRES[spec.route.protocol].reference(setup, resources)

    def trace():
        posted.extend(_TRACE.validate_python(agent.take_trace()))
        return merged(tuple(posted))

    def interpret(overheard):
        return understand(overheard, spec, studio, hear, trace() if traced else ())

    try:
        how = {"dialect": dialect, "profile": profile, "interpret": interpret}
        call = converse(agent, spec.script, rules_of(spec), studio.render(spec), **how)
    finally:
        agent.close("the call is over")
    return call, trace()


@contextmanager
def scripted_model(lines):
    """A chat endpoint that answers by a word in the last message. Gives its URL, and what it was sent."""
    requests = []

    async def complete(request):
        requests.append((request.headers.get("Authorization"), body := await request.json()))
        asked = body["messages"][-1]["content"].lower()
        line = next((line for word, line in lines.items() if word in asked), "I do not know")
        return web.json_response({"choices": [{"message": {"role": "assistant", "content": line}}]})

    with serving([web.post("/v1/chat/completions", complete)]) as url:
        yield f"{url}/v1", requests
