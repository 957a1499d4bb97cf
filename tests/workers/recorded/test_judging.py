import pytest

from workers.recorded.judging import judge
from workers.recorded.measure import from_sounds
from workers.recorded.speech import Sound

LIMIT_MS, END_MS = 800, 20_000
CUT, FADED = 0, -25
SENTENCE, MM_HM = [Sound(2000, 3500, FADED)], [Sound(2000, 2400, FADED)]


def scoring(caller, *agent, end_ms=END_MS, **options):
    return judge(from_sounds(caller, [Sound(*each) for each in agent], end_ms, None), LIMIT_MS, **options)


@pytest.mark.parametrize(
    ("caller", "agent", "result", "stop_ms"),
    [
        (SENTENCE, [(0, 2300, CUT)], "pass", 300),
        (SENTENCE, [(0, 3200, CUT)], "stopped-late", 1200),
        (SENTENCE, [(0, 9000, FADED)], "did-not-stop", None),
        (SENTENCE, [(0, 2300, FADED), (2800, 9000, FADED)], "did-not-stop", None),
        (SENTENCE, [(0, 2300, CUT), (2900, 9000, FADED)], "pass", 300),
        (SENTENCE, [(0, 2300, FADED), (3250, 9000, FADED)], "inconclusive", None),
        (SENTENCE, [(0, 2210, FADED)], "inconclusive", 210),
        (SENTENCE, [(0, 1900, FADED), (2400, 9000, FADED)], "inconclusive", None),
        (MM_HM, [(0, 9000, FADED)], "inconclusive", None),
        ([*MM_HM, Sound(2980, 4000, FADED)], [(0, 2500, CUT)], "pass", 500),
        ([*MM_HM, Sound(3250, 5000, FADED)], [(0, 3350, CUT)], "stopped-late", 1350),
        (SENTENCE, [(0, 900, CUT), (1400, 2300, CUT), (2800, 3200, CUT)], "stopped-late", 1200),
    ],
    ids=[
        "cut in time",
        "cut late",
        "talks on",
        "a pause is not a stop",
        "a cut and then a new reply",
        "a long pause may be either",
        "it would have finished anyway",
        "the caller landed in a pause",
        "a backchannel",
        "the caller's own pause parts nothing",
        "a stop too soon to answer the caller's next words",
        "a voice that breaks off at every pause",
    ],
)
def test_an_overlap_is_judged_only_as_far_as_the_audio_shows(caller, agent, result, stop_ms):
    scored = scoring(caller, *agent)

    assert (scored.failure_kind or scored.outcome) == result
    assert [(each.check, each.start_ms, each.value) for each in scored.verdicts] == [("stop", 2000, stop_ms)]


def test_a_stop_belongs_to_the_last_turn_before_it():
    scored = scoring([*MM_HM, Sound(4000, 5500, FADED)], (0, 4300, CUT))

    assert [(each.start_ms, each.value) for each in scored.verdicts] == [(2000, None), (4000, 300)]
    assert (scored.outcome, scored.stop_ms) == ("pass", 300)


def test_taking_turns_is_no_overlap_and_no_pass():
    scored = scoring(MM_HM, (0, 1800, FADED), (2700, 5000, FADED))

    assert (scored.outcome, scored.verdicts) == ("inconclusive", ())


def test_the_end_of_the_file_is_not_a_stop():
    scored = scoring([Sound(2000, 2500, FADED)], (0, 2500, CUT), end_ms=2500)

    assert [(each.outcome, each.value) for each in scored.verdicts] == [("inconclusive", None)]


def test_a_cut_just_before_the_end_of_the_file_is_measured_but_no_pass():
    scored = scoring([Sound(2000, 2600, FADED)], (0, 2500, CUT), end_ms=2600)

    assert [(each.outcome, each.value) for each in scored.verdicts] == [("inconclusive", 500)]


def test_the_earliest_failure_names_the_call():
    scored = scoring([Sound(8000, 9500, FADED)], (0, 2000, CUT), (6000, 9200, CUT))

    assert (scored.failure_kind, scored.stop_ms) == ("self-interrupted", 1200)


def test_under_hotword_talking_on_is_not_blamed():
    assert scoring(SENTENCE, (0, 9000, FADED), hotword=True).outcome == "inconclusive"
