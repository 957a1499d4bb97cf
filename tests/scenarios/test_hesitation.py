from dataclasses import replace
from functools import partial

import pytest

from scenarios.record.recording import Said
from scenarios.verdict import FailureKind, Outcome
from tests.support.scripts import judge, script_of
from tests.support.staged import Staged, result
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


@pytest.mark.parametrize(
    ("into_ms", "expected"),
    [((900, 1500), "cut-off-caller"), ((1500, 300), "inconclusive"), ((1500,), "inconclusive")],
)
def test_breaking_in_before_the_pause_is_a_cut_off_only_on_every_try_and_well_into_the_line(
    into_ms, expected
):
    call = Staged("waits", {"do": "take-turn", "say": ["I would like to", "move it"]}).agent(0, 1000)
    for start_ms, after_ms in zip((2000, 9000), into_ms, strict=False):
        first = Said(start_ms, start_ms + 2000, "I would like to", "turn", 0, 0, False)
        rest = replace(first, start_ms=start_ms + 2700, end_ms=start_ms + 4000, part=1, ends_turn=True)
        call.events += [first, rest]
        call.agent(start_ms + after_ms, start_ms + 2200)

    assert {result(verdict) for verdict in call.score().verdicts if verdict.check == "waits"} == {expected}
