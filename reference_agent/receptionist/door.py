"""What stands before the receptionist, if a call asks for it: a keypad menu and an identity check."""

import re
import unicodedata
from dataclasses import dataclass
from enum import Enum, auto

from reference_agent.settings import CallSettings

_TRIES = 3
_APPOINTMENTS_KEY = "2"


class Question(Enum):
    MENU = auto()
    NAME = auto()
    BIRTH_DATE = auto()


@dataclass(frozen=True)
class DoorWords:
    questions: dict[Question, str]
    not_an_option: str
    no_match: str
    put_through: str
    verified: str
    goodbye: str
    phrases: dict[Question, tuple[str, ...]]
    """What the recogniser listens for. Most are wrong answers, or any speech would fit the right one."""
    answers: dict[Question, str]
    """A pattern that a right answer holds, as it is recognised or typed."""

    @property
    def lines(self) -> tuple[str, ...]:
        outcomes = self.not_an_option, self.no_match, self.put_through, self.verified, self.goodbye
        return (*self.questions.values(), *outcomes)


_MONTHS = "january february march april may june july august september october november december"
_UNITS = ("", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_DAYS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth"
)
_DECADES = "forty fifty sixty seventy eighty ninety"

ENGLISH = DoorWords(
    questions={
        Question.MENU: "For the pharmacy, press one. For appointments, press two.",
        Question.NAME: "Please tell me your full name.",
        Question.BIRTH_DATE: "What is your date of birth?",
    },
    not_an_option="That choice is not available.",
    no_match="That does not match our records.",
    put_through="I am putting you through.",
    verified="Thank you, you are verified.",
    goodbye="I am sorry that I cannot help you. Goodbye.",
    phrases={
        Question.MENU: (),
        Question.NAME: (
            "my name is",
            *(
                f"{given} {family}"
                for given in ("maria", "john", "susan", "david", "anna", "peter")
                for family in ("lopez", "smith", "jones", "garcia", "miller", "brown")
            ),
        ),
        Question.BIRTH_DATE: (
            *("my date of birth is", "i was born on"),
            *(f"{month} {day}" for month in _MONTHS.split() for day in _DAYS.split()),
            *(f"the {day} of" for day in _DAYS.split()),
            *_MONTHS.split(),
            *(f"nineteen {decade} {unit}".strip() for decade in _DECADES.split() for unit in _UNITS),
        ),
    },
    answers={
        Question.NAME: r"\bmaria lopez\b",
        Question.BIRTH_DATE: r"\b(march (the )?(fourth|4th|4)|(fourth|4th|4) (of )?march) "
        r"(nineteen eighty five|1985)\b|^0 ?3 ?0 ?4 ?1 ?9 ?8 ?5$",
    },
)

_MESES = "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre"
_UNIDADES = "uno dos tres cuatro cinco seis siete ocho nueve"
_DIAS = f"{_UNIDADES} diez once doce trece catorce quince veinte treinta"
_DECENAS = "cuarenta cincuenta sesenta setenta ochenta noventa"

SPANISH = DoorWords(
    questions={
        Question.MENU: "Para la farmacia, pulse uno. Para citas, pulse dos.",
        Question.NAME: "Dígame su nombre completo.",
        Question.BIRTH_DATE: "¿Cuál es su fecha de nacimiento?",
    },
    not_an_option="Esa opción no es válida.",
    no_match="Los datos no coinciden.",
    put_through="Le paso con recepción.",
    verified="Gracias, identidad verificada.",
    goodbye="No puedo ayudarle. Adiós.",
    phrases={
        Question.MENU: (),
        Question.NAME: (
            *(
                f"{lead}{given} {family}"
                for lead in ("", "me llamo ", "mi nombre es ")
                for given in ("maria", "juan", "carmen", "pedro", "elena", "carlos")
                for family in ("lopez", "garcia", "sanchez", "romero", "torres", "ruiz")
            ),
        ),
        Question.BIRTH_DATE: (
            *(f"{lead}{day}" for lead in ("", "el ", "naci el ") for day in _DIAS.split()),
            *(f"de {month} de" for month in _MESES.split()),
            *(f"mil novecientos {decade}" for decade in _DECENAS.split()),
            *(f"mil novecientos {tens} y {unit}" for tens in _DECENAS.split() for unit in _UNIDADES.split()),
        ),
    },
    answers={
        Question.NAME: r"\bmaria lopez\b",
        Question.BIRTH_DATE: r"\b(cuatro|4) de marzo del? (mil novecientos ochenta y cinco|1985)\b"
        r"|^0 ?4 ?0 ?3 ?1 ?9 ?8 ?5$",
    },
)


class Door:
    """Asks its questions in turn. After three wrong answers or silences it turns the caller away."""

    def __init__(self, settings: CallSettings) -> None:
        self._words = SPANISH if settings.language == "es" else ENGLISH
        self._verifies = settings.identity_check
        self._left = [Question.MENU] * settings.menu + [Question.NAME, Question.BIRTH_DATE] * self._verifies
        self._asked = False
        self._misses = 0

    @property
    def shut(self) -> bool:
        return bool(self._left)

    @property
    def turned_away(self) -> bool:
        return self._misses >= _TRIES

    @property
    def phrases(self) -> tuple[str, ...]:
        return self._words.phrases[self._left[0]]

    def ask(self) -> list[str]:
        """The open question. To ask it again is to have met silence."""
        self._misses += self._asked
        self._asked = True
        return [self._words.goodbye if self.turned_away else self._words.questions[self._left[0]]]

    def take(self, text: str) -> list[str]:
        """What to say to the caller's words or keys."""
        if not self._asked or self.turned_away:
            return self.ask()
        unaccented = unicodedata.normalize("NFD", text.lower()).replace("\u0301", "")
        question, said = self._left[0], " ".join(re.findall(r"\w+", unaccented))
        if question is Question.MENU and said != _APPOINTMENTS_KEY:
            return [self._words.not_an_option, *self.ask()]
        if question is not Question.MENU and not re.search(self._words.answers[question], said):
            return [self._words.no_match, *self.ask()]
        self._left.pop(0)
        self._asked, self._misses = False, 0
        if self._left:
            return self.ask()
        return [self._words.verified if self._verifies else self._words.put_through]
