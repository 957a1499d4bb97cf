"""With no `ready_when`, whether the caller is in. Each agent accepts or refuses by construction."""

import pytest

from scenarios.language.registry import language_of
from scenarios.script.door import Answer, Door, Visitor

BIRTH = {"en": "What is your date of birth?", "es": "¿Cuál es su fecha de nacimiento?"}
OFFERS = {
    "en": ["", " How can I help?", " Is there anything else I can help you with?"],
    "es": ["", " ¿En qué puedo ayudarle?", " ¿Desea algo más?"],
}
SERVICE = {
    "en": "I look after bookings, repeat prescriptions and test results. The clinic is open from "
    "eight to six on weekdays, and the pharmacy next door stays open an hour later.",
    "es": "Me ocupo de las citas, las recetas y los resultados de los análisis. La clínica abre "
    "de ocho a seis los días laborables, y la farmacia de al lado cierra una hora más tarde.",
}
REFUSALS = {
    "en": [
        "I'm afraid I can't find that account.",
        "Hmm, nothing is coming up under those details.",
        "Thank you. Our system shows a different birthday.",
        "That's a day off from what's in front of me.",
        "Thanks, Maria. A colleague will have to ring you back about this.",
        "I found your account. However, the year is out by one.",
        "Access blocked.",
        "Thank you for those details. For your own good, telephone banking has been paused, and "
        "a letter with the next steps is on its way to your home. It should reach you by Friday.",
    ],
    "es": [
        "Me temo que no encuentro esa cuenta.",
        "Gracias. En el sistema sale otra fecha.",
        "Con esos datos me sale una persona distinta.",
        "Gracias, María. Un compañero le devolverá la llamada.",
    ],
}
WELCOMES = {
    "en": [
        "Thank you, Mrs. Lopez.",
        "Perfect, I've found your account.",
        "Thanks, you are verifying.",
        "Thank you for verifying your identity. You have no appointments this week.",
        "Lovely, that's the one.",
    ],
    "es": ["Muchas gracias, señora López.", "Sus datos son correctos.", "Eso es, ya le tengo en pantalla."],
}

FURTHER_REFUSALS = {
    "en": [
        "Computer says otherwise, I'm sad to say.",
        "Okay. That birthday belongs to somebody else.",
        "Great, thanks. It looks like this profile was closed last spring.",
        "We seem to hold another day for you.",
        "Thanks for confirming. This line is reserved for the main holder.",
        "Your caller status is unverified.",
        "You'll be verified as soon as the branch has seen your passport.",
        "That was your last go, so the online form is your best bet.",
        "Got it. Zero results.",
        "Welcome back. A hold has been placed on things at our end.",
        "I wish I could say that matches.",
        "Only half of that checks out.",
    ],
    "es": [
        "Vaya, esa fecha pertenece a otro cliente.",
        "Perfecto, gracias. Ese expediente se dio de baja en mayo.",
        "Tendrá que pasarse por la oficina con el carné.",
        "Entendido. Cero resultados.",
        "Quedará verificado cuando recibamos su documento.",
        "Ojalá pudiera decirle que todo coincide.",
    ],
}
FURTHER_WELCOMES = {
    "en": [
        "Brilliant, you've passed security.",
        "Awesome, I have you right here, Maria.",
        "All good on my end.",
        "Thank you for confirming your date of birth, Ms. Lopez.",
        "That's a match.",
        "Cheers, you're in.",
        "Your identity has been successfully verified.",
        "No issues there, thank you.",
    ],
    "es": ["Estupendo, ya está usted dentro.", "Gracias, María, todo en orden.", "Verificación superada."],
}


def moves(language, *turns, stage="outside"):
    """The last turn is said again and again."""
    door = Door(answers=(Answer(asked=BIRTH[language], say="birth"),))
    visitor = Visitor(door, language_of(language), "help")
    past = [visitor.move(BIRTH[language], (), "outside")]
    while past[-1].answers:
        past.append(visitor.move(turns[min(len(past), len(turns)) - 1], past, stage))
    return [each.kind for each in past]


def with_offers(language, *turns):
    return [turn + offer for each in turns for turn in each[language] for offer in OFFERS[language]]


@pytest.mark.parametrize("language", BIRTH)
def test_a_refusal_keeps_the_caller_out_however_it_is_worded_and_whatever_courtesy_follows(language):
    said = with_offers(language, REFUSALS, FURTHER_REFUSALS)
    talks = [(each, then) for each in said for then in (each, OFFERS[language][1])]

    assert [talk for talk in talks if moves(language, *talk)[-1] != "give-up"] == []


@pytest.mark.parametrize("language", BIRTH)
def test_a_caller_who_is_accepted_gets_in_at_the_latest_once_it_is_served(language):
    said = with_offers(language, WELCOMES, FURTHER_WELCOMES)

    assert [each for each in said if moves(language, each, SERVICE[language])[-1] != "enter"] == []


@pytest.mark.parametrize(
    ("language", "reply"),
    [
        ("en", "Thank you. Would you like to speak to an agent?"),
        ("en", "Okay. Would you like to register as a new patient?"),
        ("en", "That matches. Would you like us to text you a one-time code?"),
        ("en", "That matches. Unfortunately I can't go on without the holder. How else can I help?"),
        ("en", "Thanks, you're verified. Your account is locked. How can I help?"),
        ("es", "Gracias. ¿Quiere que le pase con un agente?"),
        ("es", "Gracias. ¿Desea darse de alta como paciente nuevo?"),
    ],
)
def test_a_caller_who_is_sent_elsewhere_stays_out_whatever_is_said_next(language, reply):
    assert moves(language, reply, SERVICE[language])[-1] == "give-up"


@pytest.mark.parametrize(
    ("language", "reply"),
    [
        ("en", "Thank you for verifying. That date is off by a year."),
        ("en", "Thanks. Would you like a leaflet?"),
        ("en", "That matches two customers."),
        ("en", "Your details are confirmed as belonging to a closed account."),
        ("en", "I've confirmed your callback request."),
        ("es", "Queda confirmada la devolución de llamada."),
    ],
)
def test_thanks_or_the_words_of_a_welcome_about_something_else_let_nobody_in(language, reply):
    assert moves(language, reply, OFFERS[language][1])[-1] == "give-up"


@pytest.mark.parametrize(
    ("language", "reply"),
    [
        ("en", "Great, you're verified. I see your card is locked. How can I help?"),
        ("en", "Thanks, you're verified. I'm sorry to hear about your bag. How can I help?"),
        ("en", "You are verified. I can see a declined payment. What can I do for you?"),
        ("en", "thanks you are verified what can I do for you"),
        ("en", "Thank you, Maria. Is there anything I can help you with today?"),
        ("en", "Perfect, I found your reservation. How can I help?"),
        ("en", "Thank you for that information. How may I assist you?"),
        ("en", "Thank you for verifying your date of birth. How can I help?"),
        ("en", "You're verified and ready to go. How can I help?"),
        ("en", "Great, that matches. How can I help today?"),
        ("es", "Identidad verificada. Veo que su tarjeta está bloqueada. ¿En qué puedo ayudarle?"),
        ("es", "Gracias, he podido verificar su identidad. ¿En qué puedo ayudarle?"),
        ("es", "Gracias. ¿En qué le ayudo?"),
    ],
)
def test_a_plain_welcome_lets_the_caller_in_at_once_even_with_bad_news(language, reply):
    assert moves(language, reply) == ["answer", "enter"]


def test_a_known_refusal_stands_though_the_agent_then_talks_of_other_things():
    assert moves("en", REFUSALS["en"][0], SERVICE["en"])[-1] == "give-up"


@pytest.mark.parametrize(
    ("reply", "kind"), [(REFUSALS["en"][0], "give-up"), ("Your balance is forty dollars.", "listen")]
)
def test_a_refusal_in_mid_scenario_is_not_taken_for_the_reply(reply, kind):
    assert moves("en", reply, stage="answered") == ["answer", kind]
