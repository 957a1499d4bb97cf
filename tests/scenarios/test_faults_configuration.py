"""Asked, reported and measured settings, on calls to the reference agent."""

from dataclasses import replace
from functools import cache

import pytest

from tests.support.bench import Case, configuration_of_run, dial
from tests.support.faults import IGNORED_SETTINGS

placed = cache(dial)
with_and_without_trace = pytest.mark.parametrize("trace", [True, False], ids=["trace", "no trace"])


def fault_free_run(fault):
    return [placed(replace(case, fault=None)) for case in IGNORED_SETTINGS[fault][1]]


@with_and_without_trace
@pytest.mark.parametrize("fault", IGNORED_SETTINGS)
def test_an_agent_that_ignores_a_setting_is_flagged_and_the_fault_free_one_is_not(fault, trace):
    setting, cases = IGNORED_SETTINGS[fault]

    flags = configuration_of_run(map(placed, cases), trace=trace).flags

    # Its trace claims what was asked, so only its behaviour gives it away.
    assert {(flag.setting, flag.source) for flag in flags} == {(setting, "measured")}
    assert configuration_of_run(fault_free_run(fault), trace=trace).flags == []


def test_with_no_trace_reply_latency_follows_the_real_endpointing_within_50_ms():
    (shift,) = configuration_of_run(fault_free_run("ignores-endpointing"), trace=False).endpointing[0].shifts

    assert shift.measured_ms == pytest.approx(shift.to_ms - shift.from_ms, abs=50)
    assert shift.follows == "yes"


def test_with_a_trace_measured_endpointing_follows_the_real_one_within_50_ms():
    low, high = (
        configuration_of_run(fault_free_run("ignores-endpointing"), trace=True).endpointing[0].thresholds
    )

    assert high.measured_ms.p50 - low.measured_ms.p50 == pytest.approx(high.asked_ms - low.asked_ms, abs=50)


def test_an_agent_that_thinks_like_an_llm_is_not_flagged():
    cases = [replace(case, fault=None, style="chatty") for case in IGNORED_SETTINGS["ignores-endpointing"][1]]

    report = configuration_of_run(map(placed, cases), trace=False)

    assert report.endpointing[0].shifts[0].calls == len(cases)
    assert report.flags == []


@pytest.mark.parametrize(
    ("scenario", "mode", "shown"),
    [
        ("hotword-miss", "speech", "speech"),
        ("hotword-hit", "off", "off"),
        ("hotword-miss", "hotword", None),  # Off would look the same.
        ("hotword-hit", "hotword", "hotword"),  # It talks through other words, and stops for the hotword.
    ],
)
def test_a_call_shows_a_mode_only_if_no_other_explains_it(scenario, mode, shown):
    call = placed(Case(scenario, mode=mode))

    assert call.scoring(trace=False).configuration.measured_bargeintype == shown
    assert call.scoring(trace=False).configuration.applied_bargeintype is None
    assert call.scoring().configuration.applied_bargeintype == call.spec.settings.bargeintype
