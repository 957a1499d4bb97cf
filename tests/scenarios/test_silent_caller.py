import itertools
from functools import partial

import numpy as np
import pytest

from presets.echo import Echo
from scenarios.verdict import FailureKind, Outcome
from tests.support.scripts import judge, script_of
from tests.support.stopwatch import Stopwatch, utterance

SILENT = script_of("silent-caller")


def echo(loss_db):
    return {"echo": Echo(np.array([10 ** (-loss_db / 20)], np.float32), delay_samples=120 * 8)}


def new_wording(parts_ms, fade_ms=120, **settings):
    seeds = itertools.count(10)
    return lambda: Stopwatch(utterance(parts_ms, next(seeds), fade_ms), **settings)


@pytest.mark.parametrize("scenario", ["silent-caller", "interrupt", "hesitation"])
@pytest.mark.parametrize("clears", [True, False])
def test_an_agent_that_stops_for_its_own_echo_is_self_interrupted(scenario, clears):
    scoring, _ = judge(partial(Stopwatch, clears=clears), script_of(scenario), path=echo(10))

    assert scoring.failure_kind is FailureKind.SELF_INTERRUPTED


@pytest.mark.parametrize("clears", [True, False])
def test_self_interruption_is_caught_when_the_wording_changes_every_call(clears):
    scoring, _ = judge(new_wording((6000,), clears=clears), SILENT, path=echo(10))

    assert scoring.failure_kind is FailureKind.SELF_INTERRUPTED


@pytest.mark.parametrize("make_agent", [Stopwatch, new_wording((2000, 900, 2000))])
def test_the_same_agent_passes_when_its_echo_is_too_faint_to_hear(make_agent):
    scoring, _ = judge(make_agent, SILENT, path=echo(45))

    assert scoring.outcome is Outcome.PASS


def test_an_agent_that_finishes_and_then_answers_its_echo_fails():
    scoring, _ = judge(partial(Stopwatch, stop_ms=None), SILENT, path=echo(10))

    assert scoring.failure_kind is FailureKind.ANSWERED_ITSELF


def test_are_you_still_there_is_no_failure():
    scoring, _ = judge(partial(Stopwatch, utterance((4000, 2000, 900))), SILENT, path=echo(45))

    assert scoring.outcome is Outcome.PASS


def test_a_clear_while_silent_is_no_cut():
    class ClearsWhenIdle(Stopwatch):
        def _speak(self):
            return [*super()._speak(), *([self._message("clear")] if self.now_ms == 6040 else [])]

    scoring, _ = judge(ClearsWhenIdle, SILENT, controls=0)

    assert scoring.outcome is Outcome.PASS


@pytest.mark.parametrize(("gap_ms", "kind"), [(200, None), (500, None), (1000, FailureKind.PLAYBACK_GAP)])
def test_audio_that_arrives_late_is_no_cut_but_may_be_a_stall(gap_ms, kind):
    calls = itertools.count()

    class Underruns(Stopwatch):
        def _speak(self):
            return [] if self.lags and 2000 < self.now_ms < 2000 + gap_ms else super()._speak()

    def make_agent():
        agent = Underruns()
        agent.lags = next(calls) == 2
        return agent

    scoring, recording = judge(make_agent, SILENT)

    assert recording.duration_ms > 6000 + 3000 + gap_ms - 100
    assert (scoring.outcome, scoring.failure_kind) == (Outcome.FAIL if kind else Outcome.PASS, kind)


def test_an_abrupt_ending_is_inconclusive_for_an_agent_that_always_ends_so():
    scoring, _ = judge(new_wording((5000,), fade_ms=0), SILENT)

    assert scoring.outcome is Outcome.INCONCLUSIVE


@pytest.mark.parametrize(("goes_on", "kind"), [(True, None), (False, FailureKind.SELF_INTERRUPTED)])
def test_an_agent_may_cut_its_own_filler_on_every_line_but_only_for_more_speech(goes_on, kind):
    class CutsItsFiller(Stopwatch):
        def _speak(self):
            if self.now_ms == 500:
                self._arm(self.now_ms)
            if self.now_ms == 1200 and goes_on:
                self._unsent = utterance((3000,), seed=7)
            return super()._speak()

    scoring, _ = judge(CutsItsFiller, SILENT, path=echo(45))

    assert (scoring.outcome, scoring.failure_kind) == (Outcome.FAIL if kind else Outcome.PASS, kind)


def test_a_short_greeting_is_followed_by_a_request_for_a_long_answer():
    scoring, _ = judge(new_wording((900,)), SILENT)

    assert scoring.outcome is Outcome.PASS
    assert scoring.reason == "the agent spoke for 6.0 s without breaking off"


def test_only_short_prompts_are_inconclusive():
    scoring, _ = judge(new_wording((900,), replies=(utterance((1500,)),)), SILENT)

    assert scoring.outcome is Outcome.INCONCLUSIVE


@pytest.mark.parametrize("controls_ms", [(5000, 5200), (5000, 3500)])
def test_a_tone_of_random_length_is_not_cut_for_being_shorter_than_in_a_control_call(controls_ms):
    tones = (utterance((length_ms,), fade_ms=0, steady=True) for length_ms in (*controls_ms, 4000))

    scoring, _ = judge(lambda: Stopwatch(next(tones)), SILENT, audible_dbfs=-45)

    assert scoring.outcome is Outcome.INCONCLUSIVE


def test_a_tone_of_fixed_length_that_ends_early_was_cut():
    agent = partial(Stopwatch, utterance((5000,), fade_ms=0, steady=True), clears=False)

    scoring, _ = judge(agent, SILENT, path=echo(10), audible_dbfs=-45)

    assert scoring.failure_kind is FailureKind.SELF_INTERRUPTED


def test_a_tool_that_is_quicker_than_in_the_control_calls_is_no_reply_to_itself():
    replies = (utterance((900, tool_ms, 4000), seed=1) for tool_ms in (2500, 2500, 500))

    scoring, _ = judge(lambda: Stopwatch(utterance((900,)), (next(replies),)), SILENT)

    assert scoring.outcome is Outcome.PASS


def test_breaking_off_and_starting_again_never_adds_up_to_a_long_prompt():
    scoring, _ = judge(new_wording((6000,), fade_ms=0, clears=False), SILENT, path=echo(10), controls=0)

    assert scoring.outcome is Outcome.INCONCLUSIVE
