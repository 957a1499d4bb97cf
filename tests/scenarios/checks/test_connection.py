from functools import partial

import pytest

from scenarios.verdict import FailureKind, Outcome
from tests.support.scripts import judge, script_of
from tests.support.stopwatch import Stopwatch


@pytest.mark.parametrize("scenario", ["interrupt", "silent-caller", "hesitation"])
def test_a_mute_agent_fails(scenario):
    scoring, _ = judge(partial(Stopwatch, b"", endpointing_ms=None), script_of(scenario))

    assert scoring.failure_kind is FailureKind.NEVER_SPOKE


@pytest.mark.parametrize(
    ("hang_up_ms", "kind"), [(1200, FailureKind.HUNG_UP), (8000, FailureKind.HUNG_UP), (18_600, None)]
)
def test_hanging_up_fails_only_before_the_script_has_ended(hang_up_ms, kind):
    scoring, _ = judge(partial(Stopwatch, hang_up_ms=hang_up_ms), script_of("silent-caller"))

    assert (scoring.outcome, scoring.failure_kind) == (Outcome.FAIL if kind else Outcome.PASS, kind)


def test_audio_without_the_stream_id_is_not_played_and_is_named_as_the_cause():
    class Anonymous(Stopwatch):
        def _message(self, event, **body):
            self._sid = None
            return super()._message(event, **body)

    scoring, recording = judge(Anonymous, script_of("interrupt"))

    assert scoring.failure_kind is FailureKind.BROKE_PROTOCOL
    assert "streamSid" in scoring.reason
    assert not recording.agent.any()


def test_a_call_cut_short_by_its_time_limit_is_inconclusive():
    scoring, recording = judge(Stopwatch, script_of("silent-caller"), max_call_s=4)

    assert (scoring.outcome, recording.duration_ms) == (Outcome.INCONCLUSIVE, 4000)
    assert "max_call_s" in scoring.reason
