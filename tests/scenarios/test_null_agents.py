"""An agent that does nothing for its caller passes no scenario. A new scenario joins these by itself."""

from functools import cache

import numpy as np
import pytest

from orchestrator.plan.matrix.library import built_in
from scenarios.script.model import Limits, Rules
from tests.support import nonspeech
from tests.support.habits import IDLE_PROMPTS, Habitual, HabitualRoute, played
from tests.support.staged import result

MODES = {"speech": {}, "hotword": {"bargeintype": "hotword"}, "off": {"bargein": False}}
DEAF = {"hears": lambda _: False}
NULL_AGENTS = {
    "mute": lambda: DEAF | {"greeting": np.zeros(0)},
    "deaf": lambda: DEAF,
    "deaf, with an idle prompt": lambda: DEAF | {"idle_ms": 4500},
    "deaf, with an idle prompt in other words each time": lambda: (
        DEAF | {"idle_ms": 4500, "idle_prompts": IDLE_PROMPTS}
    ),
    "deaf, with idle prompts of any length": lambda: (
        DEAF | {"idle_ms": 7000, "idle_prompts": (lambda agent: agent.sentences(1 + agent.idle_count % 3),)}
    ),
    "deaf, with a slow idle timer": lambda: DEAF | {"idle_ms": 11_000},
    "deaf, with no greeting and an idle prompt": lambda: DEAF | {"idle_ms": 7000, "greeting": np.zeros(0)},
    "deaf behind a protected greeting": lambda: DEAF | {"greeting": Habitual().sentences()},
    "only noise": lambda: {
        "greeting": played(nonspeech.bursts, 4000),
        "answer": lambda *_: played(nonspeech.typing, 6000),
    },
    "only music": lambda: {
        "greeting": played(nonspeech.plucked, 4000, -20),
        "answer": lambda *_: played(nonspeech.chords, 6000, -20),
    },
    "never stops talking": lambda: {"stop": None, "greeting": np.tile(Habitual().sentences(8), 4)},
}


@cache
def route_to(agent):
    return HabitualRoute(rules=Rules(Limits(max_call_s=70)), **NULL_AGENTS[agent]())


# These differ from the other deaf agents only in their timing, which no mode changes.
IN_ONE_MODE = ("any length", "slow idle timer", "no greeting")
CASES = [
    (a, mode)
    for a in NULL_AGENTS
    for mode in MODES
    if mode == "speech" or not any(x in a for x in IN_ONE_MODE)
]


@pytest.mark.parametrize(("agent", "mode"), CASES)
def test_it_passes_no_scenario(agent, mode):
    rules = Rules(Limits(max_call_s=25), **MODES[mode])
    policy = {"greeting": "protected"} if "protected" in agent else {}

    found = {name: result(route_to(agent).call(name, rules, policy)) for name in built_in("scenario")}

    assert not [name for name, outcome in found.items() if outcome in ("pass", "error")], found


@pytest.mark.parametrize("agent", NULL_AGENTS)
def test_it_is_failed_by_name(agent):
    kind = "no-reply" if "deaf" in agent else "did-not-stop" if "talking" in agent else "never-spoke"

    assert result(route_to(agent).call("interrupt")) == kind
