"""Places the same call over any wire: on virtual time, or through the call process."""

import asyncio
from dataclasses import replace
from functools import cache
from itertools import islice
from time import monotonic

from pydantic import TypeAdapter

from orchestrator.plan.placeholders import fill_route
from orchestrator.plan.planner import plan_matrix
from orchestrator.spec import CallSpec
from orchestrator.store.evidence.traces import PostedTrace
from scenarios.record.trace import TraceEvent, merged
from scenarios.scoring import score
from scenarios.script.model import CONTROL, Limits, Rules
from scenarios.timeline import speech
from tests.support.bench import ABOVE_PAUSE_MS, EXAMPLE, equipment
from tests.support.recogniser import recognise
from tests.support.scripts import DIALOGUE, PERSONA, script_of
from tests.support.virtual import converse, place, plain_stems
from workers.context import rules_of
from workers.protocols.base import Setup
from workers.realtime.exchange import Exchange
from workers.realtime.messages import Connected, Dial
from workers.traces.trust import with_trace

_LINE = "Sorry, I need to stop you there for a moment"
CUT_IN = {"name": "cut-in", "check": "stop", "steps": [{"do": "cut-in", "say": _LINE}]}
_TRACE = TypeAdapter(tuple[TraceEvent, ...])


def planned(route, scenario="silent-caller", *, seed=1, limits=None, **axes):
    """The control calls and the one call of a matrix with this route."""
    agent = EXAMPLE["agent"] | {"routes": {"r": route}}
    matrix = {"agent": agent, "matrix": {"scenario": scenario, **axes}, "limits": limits or {}}
    plan = plan_matrix(matrix, seed=seed)
    calls = plan.calls()
    return list(islice(calls, plan.control_count)), next(calls)


def dialled(route, **axes):
    return fill_route(planned(route, **axes)[1].route, call_id="test", secrets=str)


def cut_in_script(cut_in_ms=1000):
    return script_of("interrupt", cut_in_ms=cut_in_ms, steps=CUT_IN["steps"])


def stopwatch_call(wire, script, rules, *, wrap=lambda agent: agent, **times):
    """The call that has ended, on virtual time. `wrap` may put something between it and the agent."""
    _, spec = planned(wire.route())
    dialect, agent = wire.stopwatch(Setup("test", spec.route, spec.settings, script), **times)
    return converse(wrap(agent), script, rules, dialect=dialect)


def stopwatch_scoring(wire, recording, script, rules, **times):
    """Where no message tells of a cut, only a control call shows that the prompt would have gone on."""
    if "clear" in wire.shows:
        return score(recording, script, rules)
    control = stopwatch_call(wire, CONTROL.script(PERSONA, DIALOGUE, None), rules, **times)
    return score(recording, script, rules, [control.recording()])


def reference_scoring(wire, case, scenario=None, *, controls=True, **settings):
    """How a `Case` of tests.support.bench is judged over this wire. `settings` are more of the agent's."""

    def plan(fault=case.fault, **axes):
        sent = {name: f"{{{name}}}" for name in ("bargeintype", "bargein", "endpointing_ms") if name in axes}
        own = EXAMPLE["agent"]["policy"] | {
            "faults": fault or "",
            "style": case.style,
            "seed": str(case.seed),
        }
        route, limits = wire.route(**sent, **own, **settings), EXAMPLE["limits"] | {"reply_ms": case.reply_ms}
        return planned(route, scenario or case.scenario, seed=case.seed, limits=limits, **axes)

    pause_ms = plan(persona=case.persona)[1].persona.pause_ms
    axes = {"endpointing_ms": case.endpointing_ms or pause_ms + ABOVE_PAUSE_MS}
    axes |= {"speech": {}, "hotword": {"bargeintype": "hotword"}, "off": {"bargein": False}}[case.mode]
    _, spec = plan(persona=case.persona, preset=case.preset, **axes)
    heard = [_control(wire, each.model_dump_json()) for each in plan()[0]] if controls else []
    return score(_record(wire, spec), spec.script, rules_of(spec), heard, recognise)


@cache
def _control(wire, spec_json):
    return replace(_record(wire, CallSpec.model_validate_json(spec_json)), trace=())


def _record(wire, spec):
    resources, studio = equipment()
    dialect, agent = wire.reference(Setup("test", spec.route, spec.settings, spec.script), resources)
    try:
        recording = place(agent, spec.script, rules_of(spec), studio.render(spec), dialect=dialect)
    finally:
        agent.close("the call is over")
    return with_trace(recording, PostedTrace(merged(_TRACE.validate_python(agent.take_trace()))), None)


def order(id_, route, script=None, *, limits=None, **fields):
    """A call to a route as a matrix has it, which a busy machine does not void."""
    script, route = script or script_of("silent-caller"), dialled(route)
    # A matrix could not ask for this much lateness.
    rules = Rules(Limits(max_call_s=2).model_copy(update={"lateness_ms": 30_000} | (limits or {})))
    return Dial(id_, route, script, rules, plain_stems(script, route.rate_hz), monotonic() + 600, **fields)


async def place_here(orders):
    """In this process, beside the servers that a test runs on the same loop."""
    speech.warm_up()  # As the call process does, or loading it would stall every call.
    reports, results = asyncio.Queue(), {}
    exchange = Exchange(reports.put_nowait)
    clock = asyncio.create_task(exchange.keep_time())
    for each in orders:
        exchange.obey(each)
    while len(results) < len(orders):
        if not isinstance(report := await asyncio.wait_for(reports.get(), 60), Connected):
            results[report.id] = report
    clock.cancel()
    return results


def place_together(process, orders):
    """How each ended, by its id."""
    for each in orders:
        process.send(each)
    reports, until_s = {}, monotonic() + 120
    while len(reports) < len(orders):
        assert monotonic() < until_s, f"only {sorted(reports)} ended"
        if (report := process.receive(1)) and not isinstance(report, Connected):
            reports[report.id] = report
    return reports
