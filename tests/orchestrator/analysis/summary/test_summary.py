import math
from dataclasses import replace

import pytest
from scipy.stats import binomtest

from orchestrator.analysis.estimates import Latency, wilson_interval
from orchestrator.analysis.summary.figures import failed_calls, summarise_run
from orchestrator.spec import AgentSettings
from presets.model import Conditions
from scenarios.verdict import FailureKind, Outcome, Verdict
from tests.support.specs import make_spec
from tests.support.stored import ERROR, FAIL, INCONCLUSIVE, PASS, scored_run

TALKED_ON = replace(FAIL, failure_kind=FailureKind.DID_NOT_STOP)


@pytest.mark.parametrize(("passed", "judged"), [(0, 1), (1, 1), (7, 10), (48, 48), (950, 1000)])
def test_the_interval_is_scipys_wilson_interval(passed, judged):
    expected = binomtest(passed, judged).proportion_ci(method="wilson")

    assert wilson_interval(passed, judged) == pytest.approx(tuple(expected))


def test_outcomes_are_counted_with_the_commonest_reasons_for_not_judging(db):
    rarer = replace(INCONCLUSIVE, reason="rarer")
    results = [
        PASS,
        FAIL,
        TALKED_ON,
        TALKED_ON,
        rarer,
        INCONCLUSIVE,
        INCONCLUSIVE,
        ERROR,
        (make_spec(), None),
    ]
    run_id = scored_run(db, results)

    summary = summarise_run(db, run_id)

    found = summary.overall
    assert (found.calls, found.passed, found.failed) == (9, 1, 3)
    assert (found.inconclusive, found.errors, found.not_run, found.pass_rate) == (3, 1, 1, 0.25)
    assert [*found.failures.items()] == [("did-not-stop", 2), ("stopped-late", 1)]
    reasons = [(each.reason, each.calls) for each in summary.reasons]
    assert reasons == [(INCONCLUSIVE.reason, 2), ("rarer", 1), (ERROR.reason, 1)]
    assert summary.by_axis == {}


def test_an_agent_that_talked_on_counts_as_infinite_and_an_error_not_at_all(db):
    check = Verdict("stop", Outcome.FAIL, "talked on", 9, 10, failure_kind=FailureKind.DID_NOT_STOP)
    named_otherwise = replace(FAIL, failure_kind=FailureKind.SELF_INTERRUPTED, verdicts=(check,))
    measured = [replace(PASS, stop_ms=ms, reply_ms=10 * ms) for ms in (300, 100, 200)]
    run_id = scored_run(
        db, [*measured, TALKED_ON, named_otherwise, PASS, replace(ERROR, stop_ms=1, reply_ms=1)]
    )

    found = summarise_run(db, run_id).overall

    assert found.stop_ms == Latency(count=5, p50=300, p95=math.inf)
    assert found.reply_ms == Latency(count=3, p50=2000, p95=3000)


def test_results_are_split_by_the_axes_that_vary_but_not_by_what_a_preset_or_a_draw_sets(db):
    def call(n, window, loss_db, scoring):
        path = Conditions(name="p", room=f"room{n}", snr_db=n, echo_loss_db=loss_db)
        asked = AgentSettings(endpointing_ms=300, custom={"window": window, "fixed": 1})
        return make_spec(conditions=path, settings=asked), scoring

    matrix = {"matrix": {"echo_loss_db": [None, 9, 45], "snr_db": {"min": 0, "max": 9}}}
    results = [call(0, 1, 45, PASS), call(1, "auto", 9, FAIL), call(2, True, 9, FAIL), call(3, 1, None, PASS)]

    by_axis = summarise_run(db, scored_run(db, results, matrix=matrix)).by_axis

    found = {axis: [(repr(v), f.passed, f.failed) for v, f in values] for axis, values in by_axis.items()}
    assert found == {
        "echo_loss_db": [("None", 1, 0), ("9.0", 0, 2), ("45.0", 1, 0)],
        "settings.window": [("True", 0, 1), ("1", 2, 0), ("'auto'", 0, 1)],
    }


def test_examples_cover_every_kind_of_failure_first(db):
    run_id = scored_run(db, [PASS, FAIL, FAIL, TALKED_ON])

    assert [call.call_id for call in failed_calls(db, run_id, limit=2)] == [f"{run_id}-2", f"{run_id}-4"]
