import pytest

from scenarios.script.model import Limits, Rules
from scenarios.timeline.sounds import Span
from workers.recorded.listening import Echo
from workers.recorded.measure import from_speech
from workers.recorded.speech import Speech

LIMIT_MS, END_MS = 800, 20_000
CUT, FADED = 0, -25
SENTENCE, MM_HM = [Speech(2000, 3500, FADED)], [Speech(2000, 2400, FADED)]


def scoring(caller, *agent, end_ms=END_MS, hotword=False, **options):
    rules = Rules(Limits(stop_ms=LIMIT_MS), "hotword" if hotword else "speech")
    return from_speech(caller, [Speech(*each) for each in agent], end_ms, rules, **options).scoring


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
        ([*MM_HM, Speech(2980, 4000, FADED)], [(0, 2500, CUT)], "pass", 500),
        ([*MM_HM, Speech(3250, 5000, FADED)], [(0, 3350, CUT)], "stopped-late", 1350),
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
    scored = scoring([*MM_HM, Speech(4000, 5500, FADED)], (0, 4300, CUT))

    assert [(each.start_ms, each.value) for each in scored.verdicts] == [(2000, None), (4000, 300)]
    assert (scored.outcome, scored.stop_ms) == ("pass", 300)


def test_taking_turns_is_no_overlap_and_no_pass():
    scored = scoring(MM_HM, (0, 1800, FADED), (2700, 5000, FADED))

    assert (scored.outcome, scored.verdicts) == ("inconclusive", ())


def test_the_end_of_the_file_is_not_a_stop():
    scored = scoring([Speech(2000, 2500, FADED)], (0, 2500, CUT), end_ms=2500)

    assert [(each.outcome, each.value) for each in scored.verdicts] == [("inconclusive", None)]


def test_a_cut_just_before_the_end_of_the_file_is_measured_but_no_pass():
    scored = scoring([Speech(2000, 2600, FADED)], (0, 2500, CUT), end_ms=2600)

    assert [(each.outcome, each.value) for each in scored.verdicts] == [("inconclusive", 500)]


def test_the_earliest_failure_names_the_call():
    scored = scoring([Speech(8000, 9500, FADED)], (0, 2000, CUT), (6000, 9200, CUT))

    assert (scored.failure_kind, scored.stop_ms) == ("self-interrupted", 1200)


def test_under_hotword_talking_on_is_not_blamed():
    assert scoring(SENTENCE, (0, 9000, FADED), hotword=True).outcome == "inconclusive"


def test_the_scoring_carries_the_timeline_and_each_verdict_its_rule():
    scored = scoring([*SENTENCE, Speech(5000, 5400, FADED)], (0, 2300, CUT), (4200, 9000, FADED))

    utterances, turns = scored.timeline.utterances, scored.timeline.turns
    assert [(each.start_ms, each.part, each.ended) for each in utterances] == [
        (0, "greeting", "cut"),
        (4200, "reply", "complete"),
    ]
    assert [(each.stopped, each.answered_by) for each in turns] == [(0, 1), (None, None)]
    assert [each.rule for each in scored.verdicts] == ["broke-off", "may-be-backchannel"]


def test_a_goodbye_is_owed_no_reply():
    caller = [*SENTENCE, Speech(9500, 11_000, FADED)]

    assert scoring(caller, (0, 2300, CUT), (4200, 9000, FADED), end_ms=40_000).outcome == "pass"


def test_a_later_overlap_does_not_excuse_talking_on_through_the_first():
    scored = scoring([*SENTENCE, Speech(12_000, 13_500, FADED)], (0, 9000, FADED), (11_000, 12_300, CUT))

    assert [each.failure_kind or each.outcome for each in scored.verdicts] == ["did-not-stop", "pass"]
    assert scored.configuration.measured_bargeintype is scored.gap_ms is None


def test_each_stop_with_no_caller_is_told_but_a_short_break_is_none():
    agent = (0, 1000, FADED), (1300, 2000, CUT), (4000, 6000, CUT), (6800, 7500, FADED), (7800, 9000, CUT)

    scored = scoring([], *agent, echo=Echo(20, 100))

    assert [(each.check, each.start_ms) for each in scored.verdicts] == [
        ("completes", 2000),
        ("completes", 9000),
        ("echo", 0),
    ]


def test_a_dead_caller_channel_is_named_and_not_blamed_on_the_agent():
    scored = scoring([], (0, 2000, CUT), dead=[Span(0, END_MS)])

    assert (scored.outcome, scored.verdicts[0].rule) == ("inconclusive", "caller-dead")


def test_a_reply_that_ends_in_a_firm_consonant_has_not_interrupted_itself():
    assert scoring(MM_HM, (3000, 4500, -9)).verdicts == ()
    assert scoring(MM_HM, (3000, 4500, CUT)).failure_kind == "self-interrupted"
