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
        ("de", "Danke. Und wie lautet bitte Ihr Geburtsdatum?", "birth"),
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
        ("en", "What is your child's name?"),
        ("en", "What is the name of the medication?"),
        ("en", "What is your wife's date of birth?"),
        ("en", "What would you like your new PIN to be?"),
        ("es", "¿Cuál es el nombre del medicamento?"),
        ("de", "Wie lautet Ihre PIN?"),
        ("de", "Wie lautet Ihr Geburtsort?"),
    ],
)
def test_a_mention_or_another_question_gets_no_answer(language, heard):
    assert not move(heard, language, "inside").answers


@pytest.mark.parametrize(
    ("heard", "gives_code", "kind"),
    [
        ("Your session has expired. What is your mother's maiden name?", False, "give-up"),
        ("For that I need the code we texted you. Please enter it.", False, "give-up"),
        ("What is your PIN?", True, "listen"),
        ("What is your order number?", False, "listen"),
        ("We will never ask for your PIN. How can I help?", False, "listen"),
    ],
)
def test_a_new_identity_check_in_mid_scenario_is_not_taken_for_a_reply(heard, gives_code, kind):
    visitor = Visitor(Door(ready_when=("hello",)), language_of("en"), "help", gives_code=gives_code)

    assert visitor.move(heard, (), "inside").kind == kind


@pytest.mark.parametrize(
    ("heard", "is_ready"),
    [
        ("Thanks, you're verified. What can I do for you?", True),
        ("Thanks, you are verifying.", True),
        ("Sorry, you are not verified.", False),
        ("You are unverified.", False),
        ("I can help once you are verified.", False),
        ("Great, you're verified, what can I do for you?", True),
        ("No problem you are verified.", True),
        ("I'll tell you as soon as you are verified.", False),
        ("I need to check that you are verified.", False),
        ("You are verified once I have your postcode.", False),
        ("I am unable to say you are verified.", False),
        ("You are verifying your identity with Acme.", False),
        ("You are verified? I don't think so.", False),
        ("You are verified for step one. What is your mother's maiden name?", False),
    ],
)
def test_only_a_statement_of_the_ready_phrase_lets_the_caller_in(heard, is_ready):
    assert (move(heard, ready_when=("you are verified",)).kind == "enter") is is_ready


@pytest.mark.parametrize(
    ("language", "phrase", "opposite"),
    [
        ("en", "Your identity check has passed", "Your identity check has failed."),
        ("en", "You are now logged in", "You are now logged out."),
        ("en", "Verified", "You must be verified to continue."),
        ("en", "How can I help?", "I cannot say how I can help."),
        ("es", "Identidad verificada", "En cuanto tenga su identidad verificada le ayudo."),
        ("de", "Verifiziert", "Sie sind nicht verifiziert."),
        ("de", "Vielen Dank, Sie sind jetzt verifiziert", "Vielen Dank, Sie sind nicht verifiziert."),
    ],
)
def test_a_ready_phrase_is_told_from_its_opposite(language, phrase, opposite):
    assert move(phrase, language, ready_when=(phrase,)).kind == "enter"
    assert move(opposite, language, ready_when=(phrase,)).kind != "enter"


@pytest.mark.parametrize(
    ("language", "turns", "gets_in"),
    [
        ("en", ["Thank you."], True),
        ("en", ["Sorry for the wait. How can I help?"], True),
        ("en", ["I did not catch that.", "Thank you."], True),
        ("en", ["That does not match.", "Great, that matches."], True),
        ("en", ["That does not match.", "Please visit a branch."], False),
        ("en", ["Those details are wrong. How else can I help?"], False),
        ("en", ["Please visit a branch with photo ID."], False),
        ("en", ["Your account has been locked."], False),
        ("en", ["I'm afraid I can't discuss this.", "Visit a branch.", "Visit a branch."], False),
        ("en", ["And the town you grew up in?"], False),
        ("en", ["What street do you live on?"] * 3, False),
        ("es", ["Gracias. ¿En qué puedo ayudarle?"], True),
        ("es", ["Acceso denegado."], False),
        ("es", ["¿Cuántos años tiene?"], False),
    ],
)
def test_with_no_ready_phrase_a_refusal_or_a_further_question_keeps_the_caller_out(language, turns, gets_in):
    asked, past = ASKED[language]["birth"], []
    visitor = Visitor(Door(answers=(Answer(asked=asked, say="birth"),)), language_of(language), "help")

    for heard in (asked, *turns):
        past.append(visitor.move(heard, past, "outside"))

    assert any(each.kind == "enter" for each in past) is gets_in


@pytest.mark.parametrize("heard", ["Sorry, I didn't catch that.", "Could you say that again?", ""])
def test_the_caller_repeats_its_answer_when_asked_to_or_met_with_silence(heard):
    visitor = Visitor(Door(answers=(Answer(asked="Your PIN?", press="12#"),)), language_of("en"), "help")
    first = visitor.move("Enter your PIN.", (), "outside")

    assert visitor.move(heard, [first], "outside").text == "12#"
