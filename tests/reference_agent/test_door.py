"""The menu and the identity check, from the caller's end of a call on virtual time."""

import pytest

from reference_agent.receptionist.door import ENGLISH, Door, Question
from reference_agent.receptionist.wording import GREETING
from reference_agent.settings import CallSettings
from tests.reference_agent.phone import Phone, spoken

MENU, NAME, BIRTH_DATE = (ENGLISH.questions[question] for question in Question)


def reply_to(phone, speech=None, *, keys="", wait_ms=4500):
    if speech is not None:
        phone.run_until(phone.say(speech).end_ms)
    for key in keys:
        phone.press(key)
    events = phone.run_until(phone.now_ms + wait_ms).session.take_trace()
    return [event["text"] for event in events if event["type"] == "prompt_started"]


def test_the_right_answers_lead_to_the_greeting_and_a_planted_fault_waits_behind_them(resources):
    phone = Phone(resources, menu="true", identity_check="true", understands="false", faults="never-replies")

    assert reply_to(phone, wait_ms=5500) == [MENU]
    assert reply_to(phone, keys="1", wait_ms=5000) == [ENGLISH.not_an_option, MENU]
    assert reply_to(phone, keys="2") == [NAME]
    assert reply_to(phone, spoken("My name is Maria Lopez")) == [BIRTH_DATE]
    assert reply_to(phone, spoken("March fourth nineteen eighty five")) == [ENGLISH.verified, GREETING]
    assert reply_to(phone, keys="5") == []


@pytest.mark.parametrize("date", ["June ninth nineteen seventy", "March fourth nineteen ninety two"])
def test_a_wrong_date_of_birth_is_asked_for_again(resources, date):
    phone = Phone(resources, identity_check="true")
    reply_to(phone, wait_ms=3000)

    assert reply_to(phone, spoken("My name is Maria Lopez")) == [BIRTH_DATE]
    assert reply_to(phone, spoken(date)) == [ENGLISH.no_match, BIRTH_DATE]


def test_spanish_needs_the_agent_to_have_been_started_with_its_voice(resources):
    assert "--language es" in Phone(resources, language="es").session.closed


@pytest.mark.parametrize(("date", "opens"), [("El 4 de marzo de 1985", True), ("4 de mayo de 1985", False)])
def test_in_spanish_it_takes_the_same_answers_with_or_without_accents(date, opens):
    door = Door(CallSettings(identity_check=True, language="es"))

    for text in "Hola", "Soy María Lopez", date:
        door.take(text)

    assert door.shut is not opens


def test_a_silent_caller_is_asked_three_times_and_then_hung_up_on(resources):
    phone = Phone(resources, identity_check="true")

    assert reply_to(phone, wait_ms=32_000) == [NAME, NAME, NAME, ENGLISH.goodbye]
    assert phone.session.closed


@pytest.mark.parametrize(
    ("date", "opens"),
    [("March 4th, 1985", True), ("4 March 1985", True), ("03041985#", True), ("March 14, 1985", False)],
)
def test_in_writing_the_first_turn_only_draws_the_first_question(date, opens):
    door = Door(CallSettings(menu=True, identity_check=True))

    assert [door.take(text) for text in ("2", "2", "It is Maria Lopez.")] == [[MENU], [NAME], [BIRTH_DATE]]
    assert (door.take(date) == [ENGLISH.verified]) is opens
    assert door.shut is not opens
