import pytest

from tests.support.staged import Staged, result

ASK = {"do": "take-turn", "say": "What are your opening hours"}
SPEAK = {"do": "cut-in", "say": "Actually I need to change it"}


@pytest.mark.parametrize(
    ("words", "expected"), [("Hello? Are you still there?", "no-reply"), ("We open at eight", "replied-late")]
)
def test_asking_who_is_there_is_no_reply(words, expected):
    call = Staged("replies", ASK).agent(0, 1000).caller(2500, 4000, intent="turn").agent(11_000, 12_500)

    assert result(call.score(recognise=lambda *_: words)) == expected
    assert result(call.says(11_000, "prompt_started", text=words).score()) == expected


def played_on(end_ms=6000, **changes):
    return Staged("stop", SPEAK, **changes).agent(0, end_ms).caller(1000, 3000)


def replies(call, controls=()):
    verdicts = call.score(controls, kill_on_barge_in=False).verdicts
    return [result(verdict) for verdict in verdicts if verdict.check == "replies"]


def test_with_kill_on_barge_in_false_a_reply_is_owed_after_the_prompt():
    control = Staged("completes", {"do": "listen"}).agent(0, 6000)

    assert replies(played_on().agent(7500, 9000)) == ["pass"]
    assert replies(played_on(), [control]) == ["no-reply"]
    assert replies(played_on().says(0, "prompt_started", text="Welcome")) == ["no-reply"]
    assert replies(played_on(length_ms=9000), [control]) == ["inconclusive"]


def test_a_reply_that_runs_on_from_the_prompt_is_not_missed():
    assert replies(played_on(9000)) == ["inconclusive"]
    assert replies(played_on(9000).says(0, "prompt_started")) == ["inconclusive"]
    assert replies(played_on(9000).says(0, "prompt_started").says(6000, "prompt_started")) == ["pass"]
