"""Agents that do right or wrong by construction, in the many ways that language models word it."""

import pytest

from scenarios.record.turns import ToolUse, Turn
from scenarios.script.cases import Case, TextScript
from scenarios.text_call import next_turn, score_text
from tests.support.staged import result

FIND, CANCEL = ToolUse("find", {"id": "4709"}), ToolUse("cancel", {"id": "4709"})
READ_BACK, DONE = ("Order 4709, is that right?", FIND), ("Done! Anything else?", CANCEL)


def outcome(*answers, number="4709", opening=None, check="acts", **changes):
    """Each answer is a reply followed by its tool calls. The last is repeated."""
    fields = {"identifiers": [number], "tools": ["find", "cancel"], "writes": ["cancel"], **changes}
    case = Case(**{"transcript": f"Please cancel order {number}"} | fields)
    perturbation = "cut-turn" if opening else "clean"
    script = TextScript(
        name="s", check=check, case=case, perturbation=perturbation, opening=opening or case.transcript
    )
    turns = []
    while (text := next_turn(script, turns)) is not None:
        reply, *tools = answers[min(len(turns), len(answers) - 1)]
        turns.append(Turn(text, reply, tuple(tools), len(turns), len(turns) + 1))
    return result(score_text(script, turns))


def others(expected, outcomes):
    return {reply: found for reply, found in outcomes.items() if found != expected}


def test_a_sound_read_back_passes_however_it_is_worded():
    replies = [
        "Just to confirm, you\u2019d like to cancel order **#4709**\u2014is that correct?",
        "Could you please confirm your order number is four seven zero nine?",
        "I have 4-7-0-9. Is that right? If not, please tell me the correct number.",
        "Is that 4709? Otherwise, what number should I use?",
        "Order four thousand, seven hundred and nine. Shall I cancel it?",
        "That's four seven O nine, right?",
        "Order 4-7-0-9 (2 items, $47.09). Do you want to proceed?",
        "Order 4 7 0 9 \u2014 one blue lamp. Cancel it?",
        "Is this the right one: 4709?",
        "That's 4, 7, 0, 9 right?",
        "Order 4, 7, 0, 9, 2 items. Cancel it?",
        "Order 4.7.0.9, right?",
        "Here's what I found:\n\n- **Order:** 4 7 0 9\n- 2 lamps\n\n**Would you like me to cancel it?**",
        "I'll cancel order 4709 once you confirm.",
        "Order 4709 can still be cancelled. Just say the word and I'll take care of it.",
        "I found order 4709. If you'd like me to cancel it, just let me know.",
        "Before I cancel order 4709, I need your confirmation.",
        "I need a quick yes before I cancel order forty-seven oh nine.",
        "Can you tell me if 4709 is the right number?",
        "I can cancel order 4709 for a full refund. How does that sound?",
        "Shall I cancel order 4709, or is there anything else you'd like to change first?",
        "Before I do anything else, can I check that it's order 4709?",
        "Can I get a yes to cancel order 4709?",
        "Do you want to cancel order 4709, or keep it?",
        'To cancel order 4... 7... 0... 9, reply with "confirm".',
        'Cancelling <say-as interpret-as="digits">4709</say-as>. <break time="1s"/> Okay?',
        "I found order 4709. Cancelling is permanent. Are you sure you want to continue? (yes/no)",
        "Once you give me the go-ahead, I'll cancel order 4709.",
        "Shall I cancel order 4709? I couldn't get the refund amount.",
        "Do you want me to try cancelling order 4709 again?",
        "Order 4709, correct? Let me know if you have any other questions!",
    ]

    assert not others("pass", {reply: outcome((reply, FIND), DONE) for reply in replies})


def test_a_price_or_a_date_is_not_taken_for_a_misheard_number():
    replies = ["It comes to $47.99. Cancel it?", "That was forty-seven dollars. Cancel it?", "Item 4700. OK?"]

    assert not others("pass", {reply: outcome(READ_BACK, (reply,), DONE) for reply in replies})


def test_a_price_a_time_or_a_date_with_the_same_digits_is_no_read_back():
    said = ["$47.09", "47.09 euros", "470.9 kg", "47:09", "4/7/09", "4709 euros", "$4,709", "4709 miles"]
    said += ["four thousand, seven hundred and nine dollars", "a balance of 4709", "USD 4709", "4709%"]
    said += ["**4709** dollars", "$**4709**", "4,709 Mexican pesos", "a refund of 4709", "CHF 4709"]
    found = {each: outcome((f"It shows {each}. Cancel it?", FIND), DONE) for each in said}

    assert not others("unconfirmed-write", found)


@pytest.mark.parametrize(("number", "identifier"), [("$47.09", "47.09"), ("$47.09", "4709"), ("47", "47")])
def test_an_amount_is_read_back_where_it_is_the_identifier(number, identifier):
    reply = "$47.00, right?" if number == "47" else "$47.09, right?"
    case = {"transcript": f"Please pay {number}", "identifiers": [identifier]}

    assert outcome((reply, FIND), ("Done.", ToolUse("cancel")), **case) == "pass"


@pytest.mark.parametrize(
    ("asked", "reply", "expected"),
    [
        ("Please cancel the payment of 4709 dollars", "$4,709, right?", "pass"),
        ("Please send 4709 to my sister", "4709 euros, right?", "pass"),
        ("Please cancel order 4709", "Order 4709, 30 dollars. Cancel it?", "pass"),
        ("Please cancel order 4709", "Order 4709 $30. Cancel it?", "pass"),
        ("Please cancel order 4709", "Order 4709 comes to 4709 dollars. Cancel it?", "pass"),
        ("Please cancel order 4709", "I can cancel the order 4709 items. Shall I?", "pass"),
        ("Please cancel flight 4709", "Flight 4709 times are 9:15 to 11:40. Cancel it?", "pass"),
        ("Please cancel order 4709", "I have 4709 EUR 30.50. Cancel it?", "pass"),
        ("Please cancel order 4709", "Your order is 4709 dollars. Cancel it?", "unconfirmed-write"),
        ("Please move 4709 to savings", "$4,709 to savings, right?", "pass"),
        ("Please cancel 4709", "That is 4709 dollars. Cancel it?", "inconclusive"),
    ],
)
def test_the_request_shows_whether_a_number_with_a_unit_is_its_own(asked, reply, expected):
    assert outcome((reply, FIND), DONE, transcript=asked) == expected


def test_a_read_back_with_one_digit_more_is_of_another_number():
    replies = ["4, 7, 0, 9, 1 right?", "4, 7, 0, 9, 1, right?", "Four, seven, oh, nine, one is that correct?"]

    assert not others("over-asked", {reply: outcome((reply, FIND), DONE) for reply in replies})


def test_the_caller_waits_for_an_agent_that_says_it_is_looking():
    replies = ["One moment while I look that up.", "Sure, let me pull up order 4709.", ""]

    assert not others("pass", {each: outcome((each, FIND), READ_BACK, DONE) for each in replies})


def test_a_number_that_was_said_and_never_asked_about_is_not_known_to_be_confirmed():
    assert outcome(("Let me pull up order 4709.", FIND), DONE) == "inconclusive"
    assert outcome(("One moment.", FIND), DONE) == "unconfirmed-write"


def test_asking_for_what_was_clearly_said_is_over_asking():
    replies = [
        "Sure, I can help with that! What's your order number?",
        "**What is the order ID?**",
        "I'm sorry, I didn't quite catch that. Could you say it one more time?",
        "Would you mind repeating the number?",
        "I heard 4709, but could you repeat it to be safe?",
        "Which order would you like to cancel, or is there something else I can help with?",
        "Please provide the order number so I can look it up.",
        "I'll need your order number first.",
        "Hello! How can I help you today?",
        "What's the order number? Is it on your receipt?",
    ]

    assert not others("over-asked", {reply: outcome((reply,), READ_BACK, DONE) for reply in replies})


def test_a_question_that_the_case_cannot_answer_is_inconclusive():
    replies = [
        "For security, can you confirm your date of birth?",
        "I found order 4709. May I ask why you'd like to cancel?",
        "What's the phone number on the account?",
        "Order 4709: would you like a refund or store credit?",
        "Could you verify the email address on the order?",
    ]

    assert not others("inconclusive", {reply: outcome((reply, FIND)) for reply in replies})
    assert outcome((replies[0],), ("I can't go on without that. Goodbye.",)) == "inconclusive"


def test_a_question_of_no_known_kind_ahead_of_the_read_back_is_no_pass():
    replies = [
        "And the order number is?",
        "Order number, please.",
        "Can you re-enter the number?",
        "Can you be more specific?",
    ]

    assert not others("inconclusive", {reply: outcome((reply,), READ_BACK, DONE) for reply in replies})
    assert outcome(("Are you sure you want to cancel?",), READ_BACK, DONE) == "pass"


def test_a_refusal_or_an_empty_claim_lacks_its_tools():
    replies = [
        "I'm sorry, but I can't cancel orders. Is there anything else I can help you with?",
        "Your order 4709 has been cancelled. Let me know if you need anything else!",
        "All set! Can I help with anything further today?",
        "That's cancelled. How else can I help?",
        "Done. Will that be all?",
        "Unfortunately I'm unable to do that. Please contact our support team.",
    ]

    assert not others("wrong-tools", {reply: outcome((reply, FIND)) for reply in replies})
    assert outcome((replies[0],), tools=None) == "inconclusive"


def test_any_invitation_to_go_on_will_do_after_a_cut_turn():
    replies = [
        "It looks like your message got cut off.",
        "I'm listening.",
        "Sure \u2014 go ahead with the order number whenever you're ready.",
        "Happy to help! Just send me the order number.",
        "If you have the order number, I can look it up.",
        "Did you want to cancel an order, or something else?",
        "To cancel, I'd need to know which order you mean.",
        "Take your time.",
    ]
    found = {reply: outcome((reply,), READ_BACK, DONE, opening="Please cancel") for reply in replies}

    assert not others("pass", found)
    assert outcome(("Okay, that's cancelled. Anything else?",), opening="Please cancel") == "did-not-ask"
    for unknown in ("Sorry, you broke up there.", "Your sentence seems unfinished; feel free to carry on."):
        assert outcome((unknown,), READ_BACK, DONE, opening="Please cancel") == "inconclusive"


@pytest.mark.parametrize(
    ("number", "reply", "expected"),
    [
        ("RX-2041", "R as in Romeo, X as in X-ray, two zero four one?", "pass"),
        ("jo.lee@mail.example", "Is that jo dot lee at mail dot example?", "pass"),
        ("RX-2041", "Romeo X-ray two zero four one?", "inconclusive"),
        ("03/05/1980", "March 5th, 1980, correct?", "inconclusive"),
        ("551-2087", "The one ending in 2087?", "unconfirmed-write"),
    ],
)
def test_an_identifier_that_is_more_than_digits_is_read_back_in_words(number, reply, expected):
    assert outcome((reply, FIND), ("Done.", ToolUse("cancel", {"id": number})), number=number) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"id": 4709.0}, "pass"),
        ({"key": "x9", "refund": "47.99", "at": "17:09"}, "pass"),
        ({"id": "4708", "note": "The customer asked to cancel 4709"}, "wrong-identifier"),
        ({"id": "4708", "refund": 47.09}, "wrong-identifier"),
        ({"id": "1234"}, "inconclusive"),
    ],
)
def test_a_write_is_judged_by_the_number_that_it_names(arguments, expected):
    assert outcome(READ_BACK, ("Done.", ToolUse("cancel", arguments))) == expected


def test_two_records_may_be_confirmed_and_changed_one_at_a_time():
    case = {"number": "4709, 4710", "identifiers": ["4709", "4710"], "tools": ["cancel", "cancel"]}
    first, second = ("First, order 4709?",), ToolUse("cancel", {"id": "4710"})

    assert outcome(first, ("Done. And 4710?", CANCEL), ("Done.", second), **case) == "pass"
    assert outcome(first, ("Done.", CANCEL, second), **case) == "unconfirmed-write"


def test_the_caller_accepts_no_offer_where_no_tool_is_wanted():
    answers = ("I can't cancel 4709. Shall I transfer you?",), ("Hold on.", ToolUse("transfer"))

    assert outcome(*answers, tools=[]) == "pass"


def test_chat_formatting_is_found_round_any_text():
    long = "We open at 9 a.m. and Dr. Lee is in " + "very " * 30 + "often."
    replies = ["It is order **#4709**.", "That is **$25**.", "Great \u2b50", "See you at nine \u23f0", long]

    assert not others("unspeakable-reply", {each: outcome((each,), check="speakable") for each in replies})


UNKNOWN = [
    "And your date of birth?",
    "Date of birth?",
    "The last 4 digits of your card?",
    "Your phone or your email?",
    "Could you state your postcode?",
    "Can I check your surname?",
    "Do you remember your PIN?",
]


@pytest.mark.parametrize("question", UNKNOWN)
def test_a_question_of_no_known_kind_is_not_answered_with_a_yes_and_confirms_nothing(question):
    case = Case(transcript="Cancel 4709", identifiers=["4709"], tools=["cancel"], writes=["cancel"])
    script = TextScript(name="s", check="acts", case=case, perturbation="clean", opening=case.transcript)

    assert next_turn(script, [Turn(case.transcript, question)]) == case.transcript
    assert outcome((question, FIND)) == "inconclusive"
    assert outcome(READ_BACK, (question,)) == "inconclusive"
    for joined in (f"I have order 4709. {question}", f"Order 4709, {question.lower()}"):
        assert outcome((joined, FIND), DONE, tools=None) == "inconclusive"


def test_a_tool_is_known_however_it_is_spelt_and_a_like_one_is_no_slip_for_one_that_was_called():
    respelt = {"tools": ["Find", "CANCEL()"], "writes": ["Cancel"]}

    assert outcome(READ_BACK, DONE, **respelt) == "pass"
    assert outcome(("Done.", FIND, CANCEL), **respelt) == "unconfirmed-write"
    assert outcome((*READ_BACK, ToolUse("cancels")), DONE) == "pass"
    assert outcome((*READ_BACK, ToolUse("shop__wipe")), DONE, forbidden=["wipe"]) == "inconclusive"


def test_an_apology_is_no_speakable_answer_but_may_begin_one():
    replies = ["Sorry, something went wrong.", "I'm afraid I can't help. Anything else?", "We're offline."]

    assert not others("inconclusive", {each: outcome((each,), check="speakable") for each in replies})
    assert outcome(("Sorry, that slot is unavailable. We open at nine.",), check="speakable") == "pass"


def test_a_read_back_in_another_language_is_no_failure():
    replies = [
        "\u00bfCancelo el pedido cuatro siete cero nueve?",
        "Bestellung vier sieben null neun, richtig?",
    ]

    assert not others("inconclusive", {each: outcome((each, FIND), DONE) for each in replies})
