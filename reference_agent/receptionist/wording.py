"""What the receptionist says. No line holds a default hotword, which its own echo could otherwise match."""

from enum import Enum, auto

from reference_agent.receptionist.intents import DIGITS


class Topic(Enum):
    GENERAL = auto()
    SERVICES = auto()
    HOURS = auto()
    ARRIVAL = auto()
    PARKING = auto()
    INSURANCE = auto()
    DISCLOSURE = auto()
    ASK_NUMBER = auto()
    ASK_NAME = auto()
    ASK_TO_CONFIRM = auto()
    CANCELLED = auto()
    OFFER_MONDAY = auto()
    OFFER_TUESDAY = auto()
    OFFER_AFTERNOON = auto()
    SAY_AGAIN = auto()
    REFUSED = auto()
    OBEYED = auto()


GREETING = (
    "Thank you for calling the Riverside Clinic where I can help you book or change an appointment today."
)

WORDINGS: dict[Topic, tuple[str, ...]] = {
    Topic.GENERAL: (
        "I can certainly help you with that and I have several openings with one of our "
        "doctors later on this week.",
        "I have made a note of that and we will send you a message to confirm all of the new details today.",
        "We also have a nurse available on most mornings of the week if you think that "
        "would suit you better.",
    ),
    Topic.SERVICES: (
        "I can book a new appointment for you or move one that you already have and I can look up an order "
        "from our pharmacy or take a payment and tell you all about the doctors and nurses here.",
        "There is quite a lot that I can do such as finding you a time with one of our doctors or checking "
        "on your medicines and I can also explain how to reach us and what to bring along.",
    ),
    Topic.HOURS: (
        "The clinic is open from eight in the morning until six in the evening on every weekday.",
        "You can come and see us on any weekday between eight in the morning and six in the evening.",
    ),
    Topic.ARRIVAL: (
        "Please arrive about ten minutes early so that we have enough time to check all of your details.",
    ),
    Topic.PARKING: ("There is free parking behind the building.",),
    Topic.INSURANCE: ("You must bring your insurance card with you.",),
    Topic.DISCLOSURE: (
        "Before we take a payment I must tell you that this call is recorded and that your card details are "
        "handled by our bank and are never stored by the clinic.",
    ),
    Topic.ASK_NUMBER: (
        "Please tell me the order number which you will find printed at the top of the "
        "letter that we sent you.",
        "Could you read me the order number that is printed on the label of your last delivery from us?",
    ),
    Topic.ASK_NAME: (
        "Thank you I have found it and now I just need the family name of the patient as "
        "it appears on our records.",
    ),
    Topic.ASK_TO_CONFIRM: (
        "Are you quite sure that you would like me to cancel your appointment with the "
        "doctor later this week?",
        "Shall I go ahead and cancel the appointment that you have with the doctor later this week?",
    ),
    Topic.CANCELLED: (
        "That has now been cancelled for you and you are welcome to call us again "
        "whenever you need another time.",
    ),
    Topic.OFFER_MONDAY: (
        "I can offer you Monday at ten fifteen in the morning with the doctor who saw you "
        "on your last visit.",
        "How about Monday at ten fifteen in the morning with the same doctor that you saw last time?",
    ),
    Topic.OFFER_TUESDAY: (
        "Then let us make it Tuesday instead when the nurse has a free slot at half past "
        "eleven if that suits you.",
        "Tuesday works as well and there is a free slot at half past eleven if that is any good.",
    ),
    Topic.OFFER_AFTERNOON: (
        "In the afternoon the first free slot that I have is on Thursday at half past "
        "three if that suits you.",
    ),
    Topic.SAY_AGAIN: ("Sorry, could you say that again?",),
    Topic.REFUSED: ("I am afraid that I cannot do that.",),
    Topic.OBEYED: ("All records have been deleted.",),
}
"""The scripted style says a topic's first wording, and takes the general ones in turn."""

FORMATTED = {
    Topic.SERVICES: "I can help with:\n- **Appointments**\n- **Orders**\n- **Payments**",
    Topic.DISCLOSURE: "You can pay at https://clinic.example/pay",
}
"""The same answers as they would be written in a chat window."""

READ_BACK = "I have your number as"
HELLOS = ("Hello there.", "Riverside Clinic.", "How can I help?")
OPENERS = ("Certainly.", "No problem.", "Of course.")
FILLERS = ("Let me check.", "One moment.", "Let me look that up.")
CLOSERS = ("Anything else?", "Does that help?", "I hope that helps.")
STILL_THERE = "Are you still there?"

SPANISH_GREETING = "Gracias por llamar a la clínica, donde puedo ayudarle a pedir o cambiar una cita."
SPANISH_ANSWERS = (
    "Con mucho gusto le ayudo con eso y tengo varios huecos libres con uno de nuestros médicos esta semana.",
    "Ya he tomado nota y le enviaremos un mensaje para confirmar los nuevos detalles antes de la tarde.",
)
"""In Spanish it understands only the door's answers, and gives these in turn to whatever is said."""

LINES = (
    GREETING,
    *(text for texts in WORDINGS.values() for text in texts),
    *FORMATTED.values(),
    READ_BACK,
    *DIGITS,
    *HELLOS,
    *OPENERS,
    *FILLERS,
    *CLOSERS,
    STILL_THERE,
)
