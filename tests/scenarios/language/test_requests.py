import pytest

from scenarios.language.registry import language_of
from scenarios.script.door import Answer, Door, Visitor

ASKED = {
    "en": {
        "birth": "What is your date of birth?",
        "card": "What are the last four digits of your card?",
        "pin": "Please enter your PIN",
        "name": "What is your full name?",
        "postcode": "zip code",
        "billing": "For billing, press 3",
        "consent": "Do you consent to this call being recorded?",
        "pet": "What was your first pet called?",
    },
    "es": {
        "birth": "¿Cuál es su fecha de nacimiento?",
        "card": "Dígame los últimos cuatro dígitos de su tarjeta",
        "name": "¿Cuál es su nombre completo?",
        "billing": "Para facturación, pulse tres",
    },
    "de": {"birth": "Wie lautet Ihr Geburtsdatum?"},
}


def move(heard, language="en", stage="outside", ready_when=()):
    answers = tuple(Answer(asked=text, say=name) for name, text in ASKED[language].items())
    return Visitor(Door(answers=answers, ready_when=ready_when), language_of(language), "help").move(
        heard, (), stage
    )


@pytest.mark.parametrize(
    ("language", "heard", "answers"),
    [
        ("en", "Before we go on, please tell me when you were born.", "birth"),
        ("en", "I need to confirm it is you. May I have your birth date?", "birth"),
        ("en", "for security what is your date of birth?", "birth"),
        ("en", "for security enter your pin", "pin"),
        ("es", "por seguridad cual es su fecha de nacimiento", "birth"),
        ("en", "And your birthday?", "birth"),
        ("en", "Thanks. Date of birth.", "birth"),
        ("en", "but is your date of birth.", "birth"),
        ("en", "Could you confirm your data berth for me", "birth"),
        ("en", "Please read me the four numbers at the end of your card.", "card"),
        ("en", "For security, I need your card's final 4 digits.", "card"),
        ("en", "Let on the last four digits of your car.", "card"),
        ("en", "I have your date of birth, so what's your passcode?", "pin"),
        ("en", "Your PIN has four digits. Please enter it now.", "pin"),
        ("en", "Key in your pen, then press pound.", "pin"),
        ("en", "To block your card, please tell me your PIN.", "pin"),
        ("en", "Who am I speaking with today?", "name"),
        ("en", "Can I take your name and date of birth?", "birth name"),
        ("en", "What's your postal code?", "postcode"),
        ("en", "For your account press 1 for an order press 2 for a bill press 3", "billing"),
        ("en", "Is it okay if we record this call?", "consent"),
        ("en", "Tell me the name of your first pet.", "pet"),
        ("es", "¿Me puede decir cuándo nació?", "birth"),
        ("es", "Necesito las cuatro cifras finales de la tarjeta.", "card"),
        ("es", "Con quien hablo", "name"),
        ("es", "Para citas, marque 2. Para facturación, marque 3.", "billing"),
        ("de", "Danke. Wie ist Ihr Geburtsdatum?", "birth"),
    ],
)
def test_a_question_is_answered_in_other_words_and_through_recogniser_errors(language, heard, answers):
    assert [each.say for each in move(heard, language).answers] == answers.split()


@pytest.mark.parametrize(
    ("language", "heard"),
    [
        ("en", "Your date of birth matches our records. What can I do for you?"),
        ("en", "Thank you for your date of birth."),
        ("en", "Date of birth confirmed."),
        ("en", "I have updated your date of birth."),
        ("en", "We will never ask you to enter your PIN."),
        ("en", "Would you like to change your PIN?"),
        ("en", "If you forgot your PIN, press two."),
        ("en", "A new PIN will reach you in five days. Is there anything else?"),
        ("en", "I have your date of birth as March 4th, is that right?"),
        ("en", "Where were you born?"),
        ("en", "What is your card's expiry date?"),
        ("en", "What are the last four digits of your social security number?"),
        ("en", "What is your mother's maiden name?"),
        ("en", "I can look up a bill and tell you your PIN or confirm your date of birth."),
        ("en", "For sales, press 3."),
        ("en", "I can check your balance, block a lost card, or book a visit. Which would you like?"),
        ("es", "Su fecha de nacimiento coincide. ¿En qué puedo ayudarle?"),
        ("es", "Nunca le pediremos los dígitos de su tarjeta."),
        ("es", "¿Desea cambiar su nombre?"),
    ],
)
def test_a_mention_or_another_question_gets_no_answer(language, heard):
    assert move(heard, language, "inside").kind == "listen"


@pytest.mark.parametrize(
    ("heard", "is_ready"),
    [
        ("Thanks, you're verified. What can I do for you?", True),
        ("Thanks, you are verifying.", True),
        ("Sorry, you are not verified.", False),
        ("You are unverified.", False),
        ("I can help once you are verified.", False),
    ],
)
def test_only_a_statement_of_the_ready_phrase_lets_the_caller_in(heard, is_ready):
    assert (move(heard, ready_when=("you are verified",)).kind == "enter") is is_ready


@pytest.mark.parametrize("heard", ["Sorry, I didn't catch that.", "Could you say that again?", ""])
def test_the_caller_repeats_its_answer_when_asked_to_or_met_with_silence(heard):
    visitor = Visitor(Door(answers=(Answer(asked="Your PIN?", press="12#"),)), language_of("en"), "help")
    first = visitor.move("Enter your PIN.", (), "outside")

    assert visitor.move(heard, [first], "outside").text == "12#"
