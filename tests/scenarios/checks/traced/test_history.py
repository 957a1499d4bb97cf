import pytest

from scenarios.checks.traced.history import check_history
from tests.support.traced import call, event, history, prompt, results

# Sixteen letters a second: the greeting takes 3 s, and 2.1 s of the offer end at "fifteen".
GREETING = "Thank you for calling the clinic on this morning"
HEARD = "I can offer you Monday at 10:15"
OFFER = f"{HEARD} in the morning with the doctor who saw you on your last visit"
BEFORE = ("assistant", GREETING), ("user", "I would like to book an appointment")
LINES = [(0, 4500, 6000), (1, 8800, 10_800)]
PROMPTS = prompt(0, GREETING), event("prompt_ended", 3000, interrupted=False), prompt(7000, OFFER)


def cut(*kept, prompts=PROMPTS, **options):
    after = history(11_300, *BEFORE, *kept, ("user", "actually I need to change my appointment"))
    sounds = [(0, 3000), (7000, 9100), (12_000, 14_000)]
    return call("said-so-far", sounds=sounds, lines=LINES, cuts=[9100], trace=[*prompts, after], **options)


@pytest.mark.parametrize(
    ("kept", "cut_turn", "result"),
    [
        ([("assistant", HEARD, True)], None, "pass"),
        ([("assistant", f"{HEARD} in the", True)], "keep-heard", "pass"),
        ([("assistant", "I can offer you Monday...")], "keep-heard", "pass"),
        ([], None, "pass"),
        ([], "drop", "pass"),
        ([], "keep-heard", "history-wrong"),
        ([("assistant", HEARD, True)], "drop", "history-wrong"),
        ([("assistant", HEARD)], None, "history-wrong"),
        ([("assistant", HEARD, None)], None, "pass"),
        ([("assistant", OFFER, None)], None, "kept-unheard-words"),
        ([("assistant", "I", True)], None, "history-wrong"),
        ([("assistant", OFFER)], None, "kept-unheard-words"),
        ([("assistant", OFFER, True)], "drop", "kept-unheard-words"),
    ],
)
def test_history_holds_the_heard_part_as_the_policy_says(kept, cut_turn, result):
    assert results(check_history, cut(*kept, cut_turn=cut_turn)) == [result]


def test_with_no_prompt_events_the_recogniser_tells_how_much_was_heard():
    kept = ("assistant", f"{HEARD} in the morning with", True)
    assert results(check_history, cut(kept, prompts=())) == ["pass"]
    assert results(check_history, cut(kept, prompts=(), recognise=lambda *_: HEARD)) == ["kept-unheard-words"]


@pytest.mark.parametrize(("kept", "result"), [((OFFER,), "pass"), ((HEARD, True), "history-wrong")])
def test_a_prompt_that_played_on_is_held_whole(kept, result):
    trace = [*PROMPTS, history(13_000, *BEFORE, ("assistant", *kept))]
    timeline = call("said-so-far", sounds=[(0, 3000), (7000, 13_000)], lines=LINES, trace=trace, mode="off")
    assert results(check_history, timeline) == [result]


FILLER = "Just a moment while I look at the diary for you"


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("text", ["I can offer", f"{FILLER}. I can offer"])
def test_a_filler_before_the_prompt_may_be_kept_or_not(text, told):
    prompts = [*PROMPTS[:2], prompt(7000, FILLER), prompt(11_000, OFFER)] * told
    after = history(14_500, *BEFORE, ("assistant", text, True), ("user", "I need to change my appointment"))
    timeline = call(
        "said-so-far",
        sounds=[(0, 3000), (7000, 10_000), (11_000, 11_800), (15_000, 17_000)],
        lines=[LINES[0], (1, 11_500, 13_500)],
        cuts=[11_800],
        trace=[*prompts, after],
    )
    assert results(check_history, timeline) == ["pass"]
