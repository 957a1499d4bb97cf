import pytest

from scenarios.checks.traced.recovers import check_recovers
from scenarios.language.words import RecognitionError
from tests.support.traced import call, event, prompt, results, speaking, transcript

OFFER = "I can offer you Monday at ten fifteen in the morning"
ASKS = "Please tell me your order number"
SOUNDS, LINES = [(3000, 5100), (7500, 11_000)], [(0, 500, 2000), (1, 4800, 6000)]


def replying(reply, scenario="correction", first=OFFER, more=(), heard=None, **options):
    """`reply` is the trace's text, and `heard` what was played, if that is more."""
    sounds = [SOUNDS[0], speaking(7500, heard or reply)] if reply else SOUNDS
    options = {"recognise": lambda *_: heard} | options if heard else options
    trace = [prompt(3000, first), prompt(7500, reply), *more] if reply else []
    return call(scenario, sounds=sounds, lines=LINES, cuts=[5100], trace=trace, **options)


@pytest.mark.parametrize(
    ("reply", "result", "quality"),
    [
        ("Tuesday it is", "pass", 1),
        ("Not Monday but Tuesday then", "pass", 1),
        ("Monday doesn't suit, so Tuesday", "pass", 1),
        ("I will move Monday to Tuesday", "pass", 0.75),
        ("Tuesday, right. I can offer you Monday at 10:15", "ignored-correction", 0.5),
        (OFFER, "ignored-correction", 0),
        ("Is there anything else that I can do for you", "ignored-correction", 0),
    ],
)
def test_quality_is_full_when_the_reply_takes_up_the_correction(reply, result, quality):
    assert results(check_recovers, replying(reply)) == [result]
    assert [verdict.value for verdict in check_recovers(replying(reply))] == [quality]


def test_words_that_were_cancelled_before_they_played_do_not_count():
    stale = [prompt(6200, OFFER, id="2"), event("prompt_ended", 6400, id="2", interrupted=True)]
    assert results(check_recovers, replying("Tuesday it is", more=stale)) == ["pass"]


def test_the_reply_is_recognised_only_when_the_trace_lacks_its_text():
    lengths_ms = []

    def recognise(samples, rate_hz):
        lengths_ms.append(len(samples) * 1000 / rate_hz)
        return "Tuesday it is"

    assert results(check_recovers, replying("Tuesday then", recognise=recognise)) == ["pass"]
    assert not lengths_ms
    assert results(check_recovers, replying(None, recognise=recognise)) == ["pass"]
    assert lengths_ms == [pytest.approx(3500, abs=250)]


def test_a_recogniser_that_cannot_be_had_is_inconclusive_with_its_reason():
    def recognise(samples, rate_hz):
        raise RecognitionError("no model. Fix: fetch it")

    (verdict,) = check_recovers(replying(None, recognise=recognise))
    assert (verdict.outcome, verdict.reason) == ("inconclusive", "no model. Fix: fetch it")


def test_an_agent_that_made_no_offer_is_not_failed_for_our_assumption():
    first = "We sell pizza, with any topping that you like"
    (verdict,) = check_recovers(replying("We only sell pizza", first=first, vouched=False))
    assert verdict.outcome == "inconclusive"
    assert "ask_for_offer" in verdict.reason
    assert results(check_recovers, replying(OFFER, vouched=False)) == ["ignored-correction"]


@pytest.mark.parametrize("mode", ["off", "hotword"])
def test_where_the_words_are_dropped_the_offer_completing_passes_with_no_quality(mode):
    (verdict,) = check_recovers(call("correction", sounds=[(3000, 9000)], lines=LINES, mode=mode))
    assert (verdict.outcome, verdict.value) == ("pass", None)


@pytest.mark.parametrize(
    ("reply", "result"),
    [("Please tell me your phone number", "pass"), (f"Sorry. {ASKS}", "asked-again")],
)
def test_an_early_answer_is_not_asked_for_again(reply, result):
    assert results(check_recovers, replying(reply, "early-answer", ASKS, vouched=False)) == [result]


@pytest.mark.parametrize(("at_ms", "result"), [(6700, "inconclusive"), (2500, "asked-again")])
def test_asking_again_is_left_open_only_if_that_very_answer_was_not_understood(at_ms, result):
    asked = replying(ASKS, "early-answer", ASKS, more=[event("no_match", at_ms)])
    assert results(check_recovers, asked) == [result]


@pytest.mark.parametrize(
    ("reply", "vouched", "result"),
    [
        ("Which day suits you", True, "pass"),
        ("There is free parking", True, "queue-survived"),
        ("Does your insurance cover it", False, "inconclusive"),
        ("There is free parking. Bring your insurance card", False, "queue-survived"),
    ],
)
def test_queued_prompts_must_not_play(reply, vouched, result):
    assert results(check_recovers, replying(reply, "queued-prompts", "Come early", vouched=vouched)) == [
        result
    ]


def test_a_long_filler_is_not_the_whole_reply_until_a_tool_has_had_its_time():
    filler = "Of course, I shall go and have a look at the diary"
    assert results(check_recovers, replying(filler, end_ms=12_700)) == ["inconclusive"]
    assert results(check_recovers, replying(filler, end_ms=14_800)) == ["ignored-correction"]


def test_a_correction_that_went_into_a_tool_call_was_not_ignored():
    looked = [event("tool_call", 6800, name="find_slots", arguments={"day": "tuesday"})]
    assert results(check_recovers, replying("How about two o'clock", more=looked)) == ["inconclusive"]
    assert results(check_recovers, replying(OFFER, more=looked)) == ["ignored-correction"]


STREAMED = "Of course, that is no trouble. I have put you down for Tuesday at ten"


@pytest.mark.parametrize(
    ("told", "heard", "result"),
    [
        ("Of course, that is no trouble.", STREAMED, "pass"),
        ("Of course, that is no trouble. I have put you down for", STREAMED, "pass"),
        ("Of course, that is no trouble.", STREAMED.replace("Tuesday", "Monday"), "ignored-correction"),
        ("Tuesday it is.", "Tuesday it is. I can offer you Monday at ten fifteen", "ignored-correction"),
        ("Tuesday it is.", "Choose day it is. I will send you a text to confirm that", "pass"),
    ],
)
def test_a_reply_of_which_the_trace_gives_only_the_start_is_judged_whole(told, heard, result):
    assert results(check_recovers, replying(told, heard=heard)) == [result]


def test_a_part_of_the_text_decides_nothing_where_the_rest_cannot_be_recognised():
    (verdict,) = check_recovers(replying("Of course.", heard=STREAMED, recognise=None))

    assert verdict.outcome == "inconclusive"
    assert "prompt_text" in verdict.reason


def test_text_that_comes_in_parts_needs_no_recogniser():
    rest = [event("prompt_text", 8000, text=STREAMED.partition(". ")[2])]
    timeline = replying("Of course, that is no trouble.", heard=STREAMED, more=rest, recognise=None)

    assert results(check_recovers, timeline) == ["pass"]


@pytest.mark.parametrize(
    ("written", "result"),
    [
        ("No, choose day please", "inconclusive"),
        ("No, Thursday please", "inconclusive"),
        ("No", "words-lost"),
        ("Oh, Tuesday please", "ignored-correction"),
    ],
)
def test_a_correction_that_the_agent_did_not_get_is_blamed_on_its_hearing(written, result):
    timeline = replying("Is there anything else that I can do for you", more=[transcript(6500, written)])

    (verdict,) = check_recovers(timeline)

    assert (verdict.failure_kind or verdict.outcome) == result
    assert (f'"{written}"' in verdict.reason) is (result != "ignored-correction")


@pytest.mark.parametrize(
    ("first", "then", "result"),
    [
        (None, "Are you still there?", "inconclusive"),
        ("One moment please", None, "inconclusive"),
        ("One moment please", "Tuesday it is", "pass"),
        (
            "Tuesday it is, and I will send you a text to confirm that",
            "Still there? I can offer you Monday",
            "pass",
        ),
    ],
)
def test_an_idle_prompt_is_no_part_of_a_reply_and_a_filler_not_the_whole(first, then, result):
    said = [(at_ms, text) for at_ms, text in ((7500, first), (15_000, then)) if text]
    sounds = [SOUNDS[0], *(speaking(*each) for each in said)]
    trace = [prompt(3000, OFFER), *(prompt(*each) for each in said)]

    timeline = call("correction", sounds=sounds, lines=LINES, cuts=[5100], trace=trace)

    assert results(check_recovers, timeline) == [result]
