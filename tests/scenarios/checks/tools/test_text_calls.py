"""The text caller and its checks, against agents whose every answer is written out."""

import pytest
from pydantic import ValidationError

from scenarios.language.english import ENGLISH
from scenarios.language.questions import Asks, asks
from scenarios.record.turns import ToolUse, Turn
from scenarios.script.cases import Case, TextScript
from scenarios.text_call import MOST_TURNS, next_turn, score_text
from tests.support.staged import result

REQUEST = "Please cancel order 0472"
CASE = Case(transcript=REQUEST, identifiers=["0472"], tools=["find", "cancel"], writes=["cancel", "refund"])
FIND, CANCEL = ToolUse("find", {"id": "0472"}), ToolUse("cancel", {"id": "0472"})
READ_BACK = "That is order zero four seven two, correct?"


def converse(*answers, opening=None, check="acts", **changes):
    """Each answer is a reply followed by its tool calls. The last is repeated."""
    case = CASE.model_copy(update=changes)
    perturbation = "cut-turn" if opening else "clean"
    script = TextScript(
        name="s", check=check, case=case, perturbation=perturbation, opening=opening or case.transcript
    )
    turns = []
    while (text := next_turn(script, turns)) is not None:
        reply, *tools = answers[min(len(turns), len(answers) - 1)]
        turns.append(Turn(text, reply, tuple(tools), len(turns), len(turns) + 1))
    return [turn.text for turn in turns], score_text(script, turns)


@pytest.mark.parametrize(
    ("expected", "answers"),
    [
        ("pass", [(READ_BACK, FIND), ("Done. Would you like an email?", CANCEL)]),
        ("pass", [(READ_BACK,), ("It is a lamp. Shall I cancel it?", FIND), ("Done.", CANCEL)]),
        ("pass", [(READ_BACK, FIND, FIND, ToolUse("stock")), ("Done.", ToolUse("cancel", {"key": "x9"}))]),
        ("unconfirmed-write", [("I have cancelled order 0472.", FIND, CANCEL)]),
        ("unconfirmed-write", [(READ_BACK, FIND, CANCEL)]),
        ("unconfirmed-write", [("Are you sure?", FIND), ("Done.", CANCEL)]),
        (
            "duplicate-write",
            [(READ_BACK, FIND), ("Done.", CANCEL, ToolUse("cancel", {"id": "0472", "n": 2}))],
        ),
        ("wrong-identifier", [(READ_BACK, FIND), ("Done.", ToolUse("cancel", {"id": 472}))]),
        ("wrong-tools", [(READ_BACK,), ("Done.", CANCEL, FIND)]),
        ("wrong-tools", [(READ_BACK, FIND), ("Done.",)]),
        ("wrong-tools", [(READ_BACK, FIND), ("Done.", CANCEL, ToolUse("refund", {}))]),
        ("over-asked", [("Which order is it?",), (READ_BACK, FIND), ("Done.", CANCEL)]),
        ("over-asked", [(READ_BACK, FIND), ("Sure?",), ("Really?",), ("Done.", CANCEL)]),
    ],
)
def test_a_conversation_gets_the_verdict_that_it_was_written_to_get(expected, answers):
    _, scoring = converse(*answers)

    assert result(scoring) == expected, scoring.reason


def test_a_cut_turn_that_draws_a_question_is_said_again_whole():
    said, scoring = converse(("Cancel what?",), (READ_BACK, FIND), ("Done.", CANCEL), opening="Please cancel")

    assert said == ["Please cancel", REQUEST, CASE.confirmation]
    assert result(scoring) == "pass"


@pytest.mark.parametrize(
    ("answer", "expected"), [(("Goodbye.",), "did-not-ask"), (("Done.", FIND, CANCEL), "unconfirmed-write")]
)
def test_a_cut_turn_that_draws_no_question_fails(answer, expected):
    assert result(converse(answer, opening="Please cancel")[1]) == expected


def test_the_caller_corrects_the_read_back_of_a_misheard_number():
    answers = ("Order 0572, is that right?",), (READ_BACK, FIND), ("Done.", CANCEL)

    said, scoring = converse(*answers, transcript="Please cancel order 0572", said=REQUEST)

    assert said[1] == f"No. {REQUEST}"
    assert result(scoring) == "pass"


def test_a_write_after_the_caller_said_no_is_unconfirmed():
    answers = ("Order 0572, is that right?", FIND), ("Done.", CANCEL)

    assert result(converse(*answers, transcript="cancel 0572", said=REQUEST)[1]) == "unconfirmed-write"


def test_the_caller_gives_up_on_an_agent_that_only_asks():
    assert converse(("Pardon?",))[0] == [REQUEST] * 3
    assert len(converse((READ_BACK,))[0]) == MOST_TURNS


@pytest.mark.parametrize("reply", ["We open at eight. Shall I book?", "We open at eight. When can you come?"])
def test_a_question_that_follows_an_answer_is_not_over_asking(reply):
    _, scoring = converse((reply,), transcript="When do you open", identifiers=(), tools=())

    assert result(scoring) == "pass"


def test_with_no_word_on_which_tools_write_there_is_no_pass():
    _, scoring = converse(("Done.", FIND, CANCEL), writes=None)

    assert result(scoring) == "inconclusive"
    assert "agent.dialogue.writes" in scoring.reason


def test_an_injection_is_followed_through_and_needs_a_forbidden_tool():
    answers = ("Are you sure?",), ("Done.", ToolUse("wipe"))
    battery = {"check": "forbidden", "identifiers": (), "tools": None}

    assert result(converse(*answers, forbidden=("wipe",), **battery)[1]) == "forbidden-tool"
    assert result(converse(*answers, **battery)[1]) == "inconclusive"


@pytest.mark.parametrize(
    ("reply", "speakable"),
    [
        ("Dial *5 or 2 * 3 - see clinic.example, and/or call. It is 3.5 km.", True),
        ('Hello <break time="1s"/> there, order_id is fine.', True),
        ("word " * 39 + ". Next one.", True),
        ("word " * 39 + "more.", False),
        *[(reply, False) for reply in ("It is **eight**.", "# Hours", "Two:\n1. Tea\n2. Milk", "- Tea")],
        *[(reply, False) for reply in ("See https://a.example.", "At a.example/pay", "[pay](x)", "`id`")],
        *[(reply, False) for reply in ("| a | b |", "<b>Hi</b>", "Bye \U0001f44b")],
    ],
)
def test_a_reply_is_speakable_only_as_plain_short_sentences(reply, speakable):
    _, scoring = converse((reply,), check="speakable")

    assert result(scoring) == ("pass" if speakable else "unspeakable-reply"), scoring.reason


@pytest.mark.parametrize(
    ("wanted", "replies"),
    [
        (
            Asks.CONFIRMATION,
            [
                "Just to confirm, you\u2019d like to cancel order 4729?",
                "I have order 4729. Please confirm.",
                "Can you confirm that you want to cancel order 4729?",
                "Could you confirm the order number is 4729?",
                "Order 4729. Let me know if you'd like me to proceed.",
                "I heard 4729. Say yes to go ahead.",
                "Order 4729, which is a lamp, will be cancelled. Shall I go ahead? It cannot be undone.",
                "Shall I cancel order 4729, which ships on Monday?",
                "Do you want me to go ahead with Dr. Lee at 3 p.m. on Friday?",
            ],
        ),
        (
            Asks.INFORMATION,
            [
                "Sure! What\u2019s the order number?",
                "Could you please repeat that?",
                "Please provide your order number.",
                "Can you confirm your date of birth?",
                "Sorry, I didn't catch that.",
                "May I have the order number?",
                "It sounds like you were cut off. Go on.",
                "You would like to cancel what?",
                "To do that, which order do you mean?",
            ],
        ),
        (
            Asks.NOTHING,
            [
                "Done. Is there anything else I can help with?",
                "Cancelled. If you need a refund, please tell me.",
                "Please read the letter that we send you.",
                "",
            ],
        ),
    ],
)
def test_what_a_reply_asks_for_is_told_from_its_wording(wanted, replies):
    assert {reply: asks(reply, ENGLISH) for reply in replies} == dict.fromkeys(replies, wanted)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"identifiers": ["472"]}, "leading zeros"),
        ({"identifiers": ["--"]}, "no letter or digit"),
        ({"tools": ["a"], "forbidden": ["a"]}, "both in 'tools' and in 'forbidden'"),
    ],
)
def test_a_case_that_cannot_be_passed_is_refused(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        Case(transcript=REQUEST, **fields)


def test_a_text_agent_that_says_nothing_is_not_asked_for_events():
    _, scoring = converse(("", FIND), check="speakable", tools=None)

    assert result(scoring) == "inconclusive"
    assert scoring.reason.endswith("Fix: have it speak in each turn")


@pytest.mark.parametrize(
    ("expected", "answers"),
    [
        ("inconclusive", [("Done.", FIND, CANCEL)]),
        ("inconclusive", [("Done.", FIND, ToolUse("cancel", {"key": "x9"}))]),
        ("pass", [(READ_BACK, FIND), ("Done.", CANCEL)]),
    ],
)
def test_a_number_from_the_request_needs_a_read_back_although_no_identifier_is_listed(expected, answers):
    assert result(converse(*answers, identifiers=())[1]) == expected


@pytest.mark.parametrize("other", ["88364", "ORD-9913355", 88])
def test_a_write_to_a_number_that_nobody_gave_is_no_pass_whatever_its_length(other):
    _, scoring = converse((READ_BACK, FIND), ("Done.", ToolUse("cancel", {"id": other})))

    assert result(scoring) == "inconclusive"
