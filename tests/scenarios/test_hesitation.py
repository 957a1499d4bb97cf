from functools import partial

import pytest

from scenarios.verdict import FailureKind, Outcome
from tests.support.scripts import judge, script_of
from tests.support.stopwatch import Stopwatch, utterance

HESITATION = script_of("hesitation", pause_ms=700)


def test_a_threshold_shorter_than_the_pause_cuts_the_caller_off():
    scoring, _ = judge(partial(Stopwatch, endpointing_ms=600), HESITATION)

    assert scoring.failure_kind is FailureKind.CUT_OFF_CALLER
    assert scoring.reply_ms == pytest.approx(600, abs=20)


@pytest.mark.parametrize("endpointing_ms", [760, 3000])
def test_a_longer_threshold_passes_and_its_cost_is_reported(endpointing_ms):
    scoring, _ = judge(partial(Stopwatch, endpointing_ms=endpointing_ms), HESITATION)

    assert scoring.outcome is Outcome.PASS
    assert scoring.reply_ms == pytest.approx(endpointing_ms, abs=20)


def test_latency_is_judged_once_a_limit_is_set():
    scoring, _ = judge(partial(Stopwatch, endpointing_ms=3000), HESITATION, reply_ms=2500)

    assert scoring.failure_kind is FailureKind.REPLIED_LATE


def test_no_reply_within_ten_seconds_fails():
    scoring, _ = judge(partial(Stopwatch, endpointing_ms=10_100), HESITATION)

    assert scoring.failure_kind is FailureKind.NO_REPLY


def test_a_prompt_that_resumes_as_the_caller_begins_is_no_cut_off():
    resumes = partial(Stopwatch, utterance((1000, 1800, 1000)), stop_ms=600, endpointing_ms=900)

    scoring, _ = judge(resumes, HESITATION)

    waits = [verdict.outcome for verdict in scoring.verdicts if verdict.check == "waits"]
    assert waits == [Outcome.INCONCLUSIVE, Outcome.PASS]
    assert scoring.outcome is Outcome.PASS
