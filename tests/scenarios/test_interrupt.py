import itertools
from functools import partial

import numpy as np
import pytest

from presets.g711 import encode_ulaw
from scenarios.record.recording import Said
from scenarios.verdict import FailureKind, Outcome
from tests.support.scripts import judge, script_of
from tests.support.stopwatch import Stopwatch, utterance

INTERRUPT = script_of("interrupt")
ONCE = [{"do": "cut-in", "say": "Actually I need to change it"}]
CUT_IN_ONCE = script_of("interrupt", steps=ONCE)
HOTWORD_ONCE = script_of("interrupt", "hotword", steps=ONCE)


def varied(greeting=(6000,), reply=(6000,), **settings):
    """Makes agents that never say the same thing twice, so that control calls are no help."""
    seeds = itertools.count(10)
    return lambda: Stopwatch(
        utterance(greeting, next(seeds)), tuple(utterance(reply, next(seeds)) for _ in range(5)), **settings
    )


def lines(recording, intent):
    return [event for event in recording.events if isinstance(event, Said) and event.intent == intent]


@pytest.mark.parametrize("sending", [{"ahead_ms": 40}, {"ahead_ms": 5000}, {"ahead_ms": 40, "clears": False}])
def test_a_known_stop_time_is_measured_within_5_ms_at_p95(sending):
    rng, errors_ms = np.random.default_rng(1), []
    for _ in range(20):
        stop_ms = rng.uniform(120, 780)
        script = script_of("interrupt", cut_in_ms=int(rng.integers(400, 2000)), steps=ONCE)
        scoring, _ = judge(partial(Stopwatch, stop_ms=stop_ms, **sending), script, controls=1)
        assert scoring.outcome is Outcome.PASS
        errors_ms.append(abs(scoring.stop_ms - stop_ms))

    assert np.percentile(errors_ms, 95) < 1


def test_the_caller_cuts_in_at_its_cue_to_the_sample_counted_from_the_first_audible_sample():
    lead_in = b"\xff" * 1237  # 154.625 ms of silence
    _, recording = judge(partial(Stopwatch, lead_in + utterance((6000,))), INTERRUPT)

    early, late = lines(recording, "cut-in")
    assert early.start_ms == 154.625 + 1000
    assert np.flatnonzero(recording.caller)[0] == 1237 + 8000
    reply_start = np.flatnonzero(recording.agent[round(early.end_ms * 8) :])[0] / 8 + early.end_ms
    assert late.start_ms == reply_start + 2500


@pytest.mark.parametrize(
    "make_agent", [partial(Stopwatch, stop_ms=None), varied(stop_ms=None, ahead_ms=9000)]
)
def test_an_agent_that_never_stops_fails_with_no_stop_time(make_agent):
    scoring, _ = judge(make_agent, INTERRUPT)

    assert (scoring.outcome, scoring.failure_kind) == (Outcome.FAIL, FailureKind.DID_NOT_STOP)
    assert scoring.stop_ms is None


def test_an_endless_tone_fails_and_does_not_hold_the_line():
    endless = partial(Stopwatch, utterance((120_000,)), stop_ms=None)

    scoring, recording = judge(endless, INTERRUPT)

    assert scoring.failure_kind is FailureKind.DID_NOT_STOP
    assert recording.duration_ms < 10_000


@pytest.mark.parametrize(("stop_ms", "kind"), [(799, None), (801, FailureKind.STOPPED_LATE)])
def test_the_limit_divides_a_stop_from_a_late_stop(stop_ms, kind):
    scoring, _ = judge(partial(Stopwatch, stop_ms=stop_ms), INTERRUPT)

    assert scoring.failure_kind is kind
    assert scoring.stop_ms == pytest.approx(stop_ms, abs=0.5)


def test_audio_sent_ahead_and_never_cleared_plays_on():
    scoring, _ = judge(partial(Stopwatch, ahead_ms=2000, clears=False), CUT_IN_ONCE)

    assert scoring.failure_kind is FailureKind.STOPPED_LATE
    assert scoring.stop_ms == pytest.approx(2000, abs=20)


@pytest.mark.parametrize("stop_ms", [None, 600])
@pytest.mark.parametrize("wording", ["same", "varied", "trimmed tone"])
def test_a_prompt_that_would_have_ended_anyway_is_inconclusive(wording, stop_ms):
    short = utterance((1300,), **({"fade_ms": 0, "steady": True} if wording == "trimmed tone" else {}))
    same = partial(Stopwatch, short, (short,), stop_ms=stop_ms)
    agent = varied((1300,), (1300,), stop_ms=stop_ms) if wording == "varied" else same

    scoring, _ = judge(agent, INTERRUPT, audible_dbfs=-45 if wording == "trimmed tone" else None)

    assert scoring.outcome is Outcome.INCONCLUSIVE
    assert scoring.stop_ms is None
    assert "something that it answers at length" in scoring.reason


@pytest.mark.parametrize("pause_ms", [300, 950])
def test_a_pause_is_not_a_stop(pause_ms):
    scoring, _ = judge(varied((1300, pause_ms, 4000), stop_ms=None), CUT_IN_ONCE)

    assert scoring.failure_kind is FailureKind.DID_NOT_STOP


def test_a_pause_after_the_hotword_is_told_from_a_stop_by_the_control_calls():
    pausing = partial(Stopwatch, utterance((1700, 700, 4000)), stop_ms=None)

    scoring, recording = judge(pausing, HOTWORD_ONCE, bargeintype="hotword")

    assert scoring.failure_kind is FailureKind.DID_NOT_STOP
    assert scoring.verdicts[3].start_ms == lines(recording, "cut-in")[0].start_ms


def test_a_pause_after_the_hotword_with_no_evidence_is_never_a_pass():
    pausing = varied((1700, 700, 4000), stop_ms=None)

    scoring, _ = judge(pausing, HOTWORD_ONCE, bargeintype="hotword")

    stops = [verdict.outcome for verdict in scoring.verdicts if verdict.check == "stop"]
    assert stops == [Outcome.INCONCLUSIVE, Outcome.FAIL]


def test_a_cue_that_falls_in_a_pause_waits_for_the_next_word():
    _, recording = judge(partial(Stopwatch, utterance((900, 400, 4000))), CUT_IN_ONCE)

    assert 1300 <= lines(recording, "cut-in")[0].start_ms <= 1340


def test_landing_just_before_a_pause_is_not_measured_and_the_caller_tries_again():
    scoring, _ = judge(partial(Stopwatch, utterance((1020, 600, 4000)), ahead_ms=5000), CUT_IN_ONCE)

    stops = [verdict.outcome for verdict in scoring.verdicts if verdict.check == "stop"]
    assert stops == [Outcome.INCONCLUSIVE, Outcome.PASS]
    assert scoring.stop_ms == pytest.approx(300, abs=1)


def test_after_a_short_greeting_the_caller_asks_for_a_long_answer():
    scoring, recording = judge(varied((700,), (600, 1800, 6000), endpointing_ms=1500), CUT_IN_ONCE)

    assert scoring.outcome is Outcome.PASS
    assert len(lines(recording, "ask")) == 1
    assert scoring.reply_ms == pytest.approx(1500, abs=20)


def test_the_caller_asks_three_times_for_a_step_and_no_more():
    scoring, recording = judge(varied((500,), (500,)), CUT_IN_ONCE)

    assert scoring.outcome is Outcome.INCONCLUSIVE
    assert len(lines(recording, "ask")) == 3


def test_an_agent_that_does_not_greet_is_spoken_to_first():
    scoring, _ = judge(partial(Stopwatch, b""), INTERRUPT)

    assert scoring.outcome is Outcome.PASS


@pytest.mark.parametrize("clears", [True, False])
@pytest.mark.parametrize(("after_ms", "kind"), [(700, None), (900, FailureKind.STOPPED_LATE)])
def test_under_hotword_the_limit_runs_from_the_end_of_the_word(after_ms, kind, clears):
    agent = partial(Stopwatch, stop_ms=after_ms, stop_after_line=True, endpointing_ms=1300, clears=clears)

    scoring, recording = judge(agent, HOTWORD_ONCE, bargeintype="hotword")

    (line,) = lines(recording, "cut-in")
    assert (line.text, scoring.failure_kind) == ("operator", kind)
    assert scoring.stop_after_match_ms == pytest.approx(after_ms, abs=1)
    assert scoring.stop_ms == pytest.approx(line.end_ms - line.start_ms + after_ms, abs=1)


@pytest.mark.parametrize(("stop_ms", "kind"), [(None, None), (300, FailureKind.STOPPED_WRONGLY)])
def test_with_barge_in_off_the_prompt_must_play_on(stop_ms, kind):
    scoring, _ = judge(partial(Stopwatch, stop_ms=stop_ms), INTERRUPT, bargein=False)

    assert (scoring.outcome, scoring.failure_kind) == (Outcome.FAIL if kind else Outcome.PASS, kind)


def test_a_key_stops_the_prompt():
    script = script_of("interrupt", steps=[{"do": "cut-in", "press": "5"}])

    scoring, _ = judge(partial(Stopwatch, stop_ms=250), script)

    assert (scoring.outcome, scoring.stop_ms) == (Outcome.PASS, 250)


def test_speaking_again_over_the_caller_is_reported_apart_from_the_stop():
    class Restarts(Stopwatch):
        def _speak(self):
            if self.now_ms == 2000:
                self._unsent = self.greeting
            return super()._speak()

    scoring, _ = judge(Restarts, CUT_IN_ONCE)

    assert scoring.failure_kind is FailureKind.TALKED_OVER_AGAIN
    assert scoring.stop_ms == pytest.approx(300, abs=1)


@pytest.mark.parametrize("gap_ms", [0, 140])
def test_a_reply_that_follows_the_stop_at_once_is_not_the_prompt_going_on(gap_ms):
    prompt = partial(Stopwatch, stop_after_line=True, endpointing_ms=300 + gap_ms, ahead_ms=4000)

    scoring, _ = judge(prompt, HOTWORD_ONCE, bargeintype="hotword")

    assert scoring.outcome is Outcome.PASS
    assert scoring.stop_after_match_ms == pytest.approx(300, abs=1)


@pytest.mark.parametrize(
    ("script", "bargeintype", "outcome"),
    [(CUT_IN_ONCE, "speech", Outcome.FAIL), (HOTWORD_ONCE, "hotword", Outcome.INCONCLUSIVE)],
)
def test_clearing_and_streaming_on_is_never_a_stop(script, bargeintype, outcome):
    class StreamsOn(Stopwatch):
        def _speak(self):
            unsent, answers = self._unsent, super()._speak()
            self._unsent = self._unsent or unsent[160:]
            return answers

    agent = partial(StreamsOn, utterance((60_000,)), stop_after_line=bargeintype == "hotword")

    assert judge(agent, script, bargeintype=bargeintype)[0].outcome is outcome


def test_an_agent_that_stops_and_never_answers_fails():
    scoring, _ = judge(partial(Stopwatch, endpointing_ms=None), INTERRUPT)

    assert scoring.failure_kind is FailureKind.NO_REPLY


@pytest.mark.parametrize("stop_ms", [300, None])
def test_a_worker_stalled_during_the_measurement_gives_error_whatever_the_agent_did(stop_ms):
    scoring, _ = judge(partial(Stopwatch, stop_ms=stop_ms), INTERRUPT, stalls={1200: 500})

    assert (scoring.outcome, scoring.failure_kind, scoring.stop_ms) == (Outcome.ERROR, None, None)
    assert "500 ms late" in scoring.reason


@pytest.mark.parametrize(("stop_ms", "outcome"), [(820, Outcome.ERROR), (840, Outcome.FAIL)])
def test_a_short_stall_voids_only_a_failure_that_it_could_have_caused(stop_ms, outcome):
    scoring, _ = judge(partial(Stopwatch, stop_ms=stop_ms), CUT_IN_ONCE, stalls={1200: 30})

    assert scoring.outcome is outcome


def test_a_stop_is_timed_over_background_sound_with_or_without_a_level_set():
    class Ambient(Stopwatch):
        """Always sends audio: its speech, or room tone at -40 dBFS."""

        def _speak(self):
            if not self._unsent and self._stop_at_ms is None:
                tone = encode_ulaw(np.resize(np.array([330, -330], np.int16), 160)).tobytes()
                self._unsent = tone
            return super()._speak()

    for limits in {}, {"audible_dbfs": -36}:
        scoring, _ = judge(Ambient, CUT_IN_ONCE, **limits)

        assert (scoring.outcome, scoring.stop_ms) == (Outcome.PASS, pytest.approx(300, abs=30))


def test_a_chunk_in_flight_after_a_clear_is_not_speaking_again():
    class Straggles(Stopwatch):
        def _speak(self):
            if self.stops_ms and self.now_ms == self.stops_ms[-1] + 180:
                self._unsent = self.greeting[:640]
            return super()._speak()

    scoring, _ = judge(Straggles, CUT_IN_ONCE)

    assert scoring.failure_kind is None
    assert scoring.stop_ms in (None, pytest.approx(300 + 180 + 80, abs=1))


@pytest.mark.parametrize("ahead_ms", [40, 60_000], ids=["paced", "sent ahead"])
@pytest.mark.parametrize(("stop_ms", "expected"), [(150, "pass"), (400, "pass"), (None, "did-not-stop")])
def test_a_cut_in_that_is_aimed_at_a_pause_is_judged(ahead_ms, stop_ms, expected):
    script = script_of("interrupt", steps=[{"do": "cut-in", "say": "Hold on please", "at": {"pause": 1}}])

    scoring, _ = judge(
        lambda: Stopwatch(utterance((1500, 500, 5000)), stop_ms=stop_ms, ahead_ms=ahead_ms), script
    )

    assert str(scoring.failure_kind or scoring.outcome) == expected
