import io
import json
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console
from scipy.stats import ttest_ind, ttest_rel

from api.views.terminal import print_summary
from orchestrator.analysis.estimates import Sample, shift_of
from orchestrator.analysis.gate.rules import judge_run
from orchestrator.analysis.measures.configuration import CONFIDENCE
from orchestrator.analysis.report import write_json
from orchestrator.analysis.summary.figures import summarise_run
from orchestrator.spec import AgentSettings
from scenarios.script.steps import CutIn, TakeTurn
from scenarios.verdict import Configuration, FailureKind, Outcome, Verdict
from tests.support.specs import make_route, make_script, make_spec
from tests.support.stored import ERROR, FAIL, PASS, scored_run

TURN = TakeTurn(do="take-turn", say=("I would like", "to book"))


def call(asked_ms, reply_ms=None, *, pause_ms=300, cut_off=False, step=TURN, route="phone", **shown):
    script = make_script("turn", steps=(step,), pause_ms=pause_ms)
    spec = make_spec(script=script, settings=AgentSettings(endpointing_ms=asked_ms), route=make_route(route))
    scoring = replace(FAIL, failure_kind=FailureKind.CUT_OFF_CALLER) if cut_off else PASS
    waits = Verdict("waits", scoring.outcome, "", 0, 1, failure_kind=scoring.failure_kind)
    return spec, replace(scoring, reply_ms=reply_ms, verdicts=(waits,), configuration=Configuration(**shown))


def report(db, results):
    return summarise_run(db, scored_run(db, results)).configuration


def flags(found):
    return [(flag.setting, flag.source) for flag in found.flags]


def sample(values):
    return Sample(len(values), sum(values), sum(value**2 for value in values))


def test_the_shift_agrees_with_scipy_for_two_groups_and_for_pairs():
    low, high = np.random.default_rng(1).normal([[1000], [1400]], 200, (2, 9))
    groups = shift_of([(sample(low), sample(high))], CONFIDENCE)
    pairs = shift_of([(sample([a]), sample([b])) for a, b in zip(low, high, strict=True)], CONFIDENCE)

    for (shift, half), test in (groups, ttest_ind), (pairs, ttest_rel):
        assert (shift - half, shift + half) == pytest.approx(test(high, low).confidence_interval(CONFIDENCE))


@pytest.mark.parametrize(("moved_ms", "follows"), [(500, "yes"), (0, "no"), (1000, "no")])
def test_reply_latency_must_move_as_far_as_the_setting(db, moved_ms, follows):
    found = report(
        db, [call(asked, ms + n) for asked, ms in [(500, 1500), (1000, 1500 + moved_ms)] for n in (0, 9)]
    )

    (shift,) = found.endpointing[0].shifts
    assert (shift.measured_ms, shift.follows) == (pytest.approx(moved_ms), follows)
    assert flags(found) == [("endpointing_ms", "measured")] * (follows == "no")


def test_one_call_at_each_value_cannot_tell(db):
    found = report(db, [call(500, 1500), call(1000, 1500)])

    assert [(shift.interval_ms, shift.follows) for shift in found.endpointing[0].shifts] == [
        (None, "unknown")
    ]
    assert not found.flags


def test_random_thinking_time_raises_no_flag_and_hides_no_fault_from_enough_calls(db):
    rng = np.random.default_rng(1)
    sound = [
        call(asked, asked + rng.uniform(1000, 2000), route=f"r{number}")
        for number in range(10)
        for asked in (500, 500, 900, 900)
    ]
    deaf = [call(asked, 700 + rng.uniform(1000, 2000), route="deaf") for asked in (300, 1100) * 15]

    assert [flag.route for flag in report(db, sound + deaf).flags] == ["deaf"]


def test_replies_to_keys_are_not_expected_to_wait(db):
    key = CutIn(do="cut-in", press="5")

    assert not report(db, [call(asked, 300, step=key) for asked in (800, 800, 1600, 1600)]).flags


def test_a_reply_sooner_than_the_asked_wait_is_flagged(db):
    assert flags(report(db, [call(2000, 1200)])) == [("endpointing_ms", "measured")]


@pytest.mark.parametrize(("asked_ms", "flagged"), [(500, False), (1500, True)])
def test_pauses_bracket_the_threshold(db, asked_ms, flagged):
    found = report(db, [call(asked_ms, pause_ms=ms, cut_off=ms > 600) for ms in (200, 400, 800, 1000)])

    (threshold,) = found.endpointing[0].thresholds
    assert (threshold.longest_pause_kept_ms, threshold.shortest_pause_cut_off_ms) == (400, 800)
    assert bool(found.flags) is flagged


@pytest.mark.parametrize(
    ("shown", "sources"),
    [
        ({"applied_endpointing_ms": 1200, "measured_endpointing_ms": 1230}, []),
        ({"applied_endpointing_ms": 700}, ["reported"]),
        ({"applied_endpointing_ms": 1200, "measured_endpointing_ms": 700}, ["measured"]),
    ],
)
def test_what_a_trace_reports_and_shows_is_held_against_what_was_asked(db, shown, sources):
    spec, wrong = call(1200, applied_endpointing_ms=5)
    voided = spec, replace(ERROR, configuration=wrong.configuration)
    results = [call(1200, **shown), voided]

    assert [flag.source for flag in report(db, results).flags] == sources


@pytest.mark.parametrize(("passes", "flagged"), [(1, True), (5, False)])
def test_a_rare_call_in_another_mode_is_a_failure_and_not_an_ignored_setting(db, passes, flagged):
    spec = make_spec(settings=AgentSettings(bargeintype="hotword"))
    right = replace(PASS, verdicts=(Verdict("stop", Outcome.PASS, "", 0, 1),))
    wrong = replace(FAIL, configuration=Configuration(measured_bargeintype="speech"))

    assert (
        flags(report(db, [(spec, wrong), *[(spec, right)] * passes]))
        == [("bargeintype", "measured")] * flagged
    )


def test_a_flag_is_in_the_summary_and_the_json_report_as_text(db):
    spec = make_spec(settings=AgentSettings(bargeintype="hotword"))
    run_id = scored_run(db, [(spec, replace(PASS, configuration=Configuration("[red]speech")))])
    printed, stream = io.StringIO(), io.BytesIO()

    print_summary(db, run_id, Console(file=printed, width=200))
    write_json(db, run_id, stream)

    (flag,) = json.loads(stream.getvalue())["summary"]["configuration"]["flags"]
    assert flag["reason"] == "Asked for bargeintype hotword, the agent reported '[red]speech' in 1 call."
    assert f"phone: {flag['reason']}" in printed.getvalue()


def sweep(moved_ms, *, traced=False):
    return [
        call(asked, ms + n, measured_endpointing_ms=asked if traced else None)
        for asked, ms in [(500, 1500), (1000, 1500 + moved_ms)]
        for n in (0, 9)
    ]


@pytest.mark.parametrize(
    ("results", "status"),
    [
        ([call(1200, applied_endpointing_ms=1200)], "passed"),
        ([call(1200, applied_endpointing_ms=700)], "undecided"),
        (sweep(500), "passed"),
        (sweep(0), "undecided"),
        (sweep(0, traced=True), "passed"),
    ],
)
def test_a_setting_that_never_took_hold_leaves_the_gate_undecided(db, results, status):
    assert judge_run(db, scored_run(db, results)).status == status
