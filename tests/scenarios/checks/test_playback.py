import pytest

from scenarios.record.recording import RanDry, RanLate
from tests.support.staged import Staged, result


def listening(check="playback"):
    return Staged(check, {"do": "listen"}).asked()


@pytest.mark.parametrize(
    ("gap_ms", "expected"), [(0, "pass"), (90, "pass"), (110, "playback-gap"), (450, "playback-gap")]
)
def test_silence_in_the_middle_of_a_word_is_measured_and_held_to_the_limit(gap_ms, expected):
    scoring = listening().agent(0, 6000).hole(2000, gap_ms).score()

    assert (result(scoring), scoring.gap_ms) == (expected, pytest.approx(gap_ms, abs=1))


def test_the_reason_tells_late_audio_from_silence_that_was_sent():
    call = listening().agent(0, 6000).hole(2000, 200)

    assert "sent no speech" in call.score().reason
    assert "came late" in call.log(RanDry(2000, 2200)).score().reason


def test_a_gap_is_reported_but_not_judged_unless_asked():
    scoring = listening("completes").agent(0, 6000).hole(2000, 200).score()

    assert (result(scoring), scoring.gap_ms) == ("pass", 200)


@pytest.mark.parametrize("pause_ms", [300, 950, 2500])
def test_a_pause_between_sentences_or_for_a_tool_is_no_gap(pause_ms):
    call = listening().agent(0, 4000).agent(4000 + pause_ms, 9000).log(RanDry(4000, 4000 + pause_ms))

    assert (result(call.score()), call.score().gap_ms) == ("pass", 0)


def test_our_own_lateness_is_not_counted():
    scoring = (
        listening().agent(0, 6000).hole(2000, 120).log(RanDry(2000, 2120)).log(RanLate(1980, 40)).score()
    )

    assert (result(scoring), scoring.gap_ms) == ("pass", 80)


def test_the_silence_between_a_stop_and_the_reply_is_no_gap():
    call = Staged("stop", {"do": "cut-in", "press": "5"}, also=("playback",))

    assert (
        call.agent(0, 1200, cut=True, clears=False)
        .caller(1000, 1000, intent="key")
        .agent(1700, 6000)
        .score()
        .gap_ms
        == 0
    )


def test_a_short_prompt_shows_nothing():
    assert result(listening().agent(0, 1500).score()) == "inconclusive"
