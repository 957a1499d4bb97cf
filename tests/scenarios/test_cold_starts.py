"""An agent that has scaled to zero takes the call, and is deaf and silent until it has started."""

from functools import cache

import numpy as np
import pytest

from tests.support.habits import HabitualRoute
from tests.support.staged import result

DEAF = {"hears": lambda _: False}


@cache
def route_to(style, cold_s):
    """Its control calls met a start of this length."""
    return HabitualRoute(style, cold_ms=cold_s * 1000)


def call(route, scenario, cold_s, **habits):
    return route.changed(cold_ms=cold_s * 1000, **habits).call(scenario)


@pytest.mark.parametrize("scenario", ["hesitation", "interrupt", "interrupt-greeting", "silent-caller"])
@pytest.mark.parametrize(("controls_s", "cold_s"), [(0, 8), (0, 30), (30, 0), (30, 18)])
def test_a_fault_free_agent_passes_and_is_spoken_to_only_once_it_has_greeted(scenario, controls_s, cold_s):
    scoring = call(route_to("clears", controls_s), scenario, cold_s)

    assert result(scoring) == "pass", scoring.reason
    assert scoring.timeline.turns[0].start_ms > cold_s * 1000 + 300


@pytest.mark.parametrize("style", ["paced", "ambience", "prompts"])
def test_it_is_measured_as_when_it_is_warm(style):
    warm, cold = (call(route_to(style, cold_s), "interrupt", cold_s) for cold_s in (0, 30))

    assert (result(warm), result(cold)) == ("pass", "pass")
    assert cold.stop_ms == pytest.approx(warm.stop_ms, abs=40)
    assert cold.reply_ms == pytest.approx(warm.reply_ms, abs=60)


@pytest.mark.parametrize(
    ("scenario", "fault", "kind"),
    [
        ("interrupt", {"stop_ms": 1300}, "stopped-late"),
        ("hesitation", DEAF, "no-reply"),
        ("hesitation", DEAF | {"greeting": np.zeros(0)}, "never-spoke"),
    ],
)
def test_a_fault_behind_a_cold_start_is_still_found(scenario, fault, kind):
    assert result(call(route_to("clears", 30), scenario, 20, **fault)) == kind


@pytest.mark.parametrize(("habits", "outcome"), [({}, "pass"), (DEAF, "never-spoke")])
def test_only_the_control_calls_wait_long_for_an_agent_that_never_greets(habits, outcome):
    route = HabitualRoute("clears", greeting=np.zeros(0), **habits)

    scoring = route.call("hesitation")

    assert (route.profile.greets, result(scoring)) == (False, outcome)
    assert scoring.timeline.turns[0].start_ms < 6000
