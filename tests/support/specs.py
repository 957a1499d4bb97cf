"""Builds CallSpecs and Plans without a matrix file."""

from collections.abc import Sequence

from orchestrator.spec import AgentIdentity, AgentSettings, CallSpec, GateRules, Plan, Route
from personas.model import Persona
from presets.model import Conditions
from scenarios.script.model import Dialogue, Limits, Script
from scenarios.script.steps import CutIn


def make_route(name: str = "phone", **changes: object) -> Route:
    usual = {"protocol": "twilio", "wire_codec": "g711-ulaw", "rate_hz": 8000, "url": "ws://agent.invalid/ws"}
    return Route(name=name, **usual | changes)


def make_script(name: str = "interrupt", **changes: object) -> Script:
    usual = {
        "check": "stop",
        "steps": (CutIn(do="cut-in", say="Actually I need to change my appointment"),),
        "cut_in_ms": 1000,
        "pause_ms": 600,
        "ask_for_long_answer": Dialogue().ask_for_long_answer,
    }
    return Script(name=name, **usual | changes)


_USUAL = {
    "purpose": "test",
    "agent": AgentIdentity(name="clinic-bot"),
    "route": make_route(),
    "settings": AgentSettings(),
    "persona": Persona(name="calm"),
    "script": make_script(),
    "conditions": Conditions(name="clean"),
    "limits": Limits(),
    "seed": 1,
    "repeat": 1,
}


def make_spec(**changes: object) -> CallSpec:
    """Any field of CallSpec may be given. The rest are shared between specs, as a planner's are."""
    return CallSpec(**_USUAL | changes)


def make_plan(specs: Sequence[CallSpec] | int, **changes: object) -> Plan:
    """A plan of these calls in this order, or of so many plain ones. Any field of Plan may be given."""
    calls = [make_spec(repeat=n + 1) for n in range(specs)] if isinstance(specs, int) else specs
    usual = {
        "name": "clinic",
        "labels": {},
        "agent_name": calls[0].agent.name if calls else "clinic-bot",
        "max_concurrent_calls": 2,
        "seed": 1,
        "gate": GateRules(),
        "matrix": {},
        "call_count": sum(spec.purpose != "control" for spec in calls),
        "control_count": sum(spec.purpose == "control" for spec in calls),
        "calls": lambda: iter(calls),
    }
    return Plan(**usual | changes)
