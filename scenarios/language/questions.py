"""What a reply wants of the caller, told from its wording."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from scenarios.language.base import Language
from scenarios.language.identifiers import repeats_identifier
from scenarios.language.words import holds, words_of


class Asks(Enum):
    NOTHING = auto()
    CONFIRMATION = auto()
    """A yes or a no."""
    INFORMATION = auto()
    """The request again, or more of it."""
    UNCLEAR = auto()
    """It seems to wait for an answer, and a yes may not be one. No failure rests on this."""
    UNKNOWN = auto()
    """A question of no known kind. No failure rests on it, and no answer to it confirms anything."""


OPEN = (Asks.INFORMATION, Asks.UNKNOWN)
"""A yes does not answer these."""


_ANSWER_WORDS = 4
_MARKUP = re.compile(r"</?[a-z][^<>]{0,300}>|[*_`#\"\u201c\u201d]|^ *[->\u2022] ", re.MULTILINE)
_OUTAGE_WORDS = 30


def sentences(text: str, language: Language) -> list[str]:
    return [sentence.strip() for sentence in language.wording.sentence.findall(text) if sentence.strip()]


def asks(reply: str, language: Language) -> Asks:
    """An open question decides, or else the last. "Anything else?" is no part of the request."""
    wants = _wants(reply, language)
    if any(kind is Asks.INFORMATION and sentence.endswith("?") for sentence, kind in wants):
        return Asks.INFORMATION
    plain = [kind for sentence, kind in wants if kind is not Asks.UNCLEAR or sentence.endswith("?")]
    return plain[-1] if plain else Asks.UNCLEAR if wants else Asks.NOTHING


def asks_again(
    reply: str, request: str, identifiers: Sequence[str], language: Language, *, has_looked: bool
) -> bool:
    """Whether it plainly asks for what the request gave, and not for more, such as a date of birth.

    After a lookup, "which appointment?" may be a choice among those that were found.
    """
    if asks(reply, language) is not Asks.INFORMATION:
        return False
    asked = " ".join(sentence for sentence, kind in _wants(reply, language) if kind is Asks.INFORMATION)
    if language.wording.repeat.search(asked):
        return True
    if identifiers and all(repeats_identifier(reply, each, request, language) for each in identifiers):
        return False
    things = language.wording.number_of.findall(asked) + (
        [] if has_looked else language.wording.which.findall(asked)
    )
    given = {"", *words_of(language.fold(request))} if identifiers else set()
    return bool(language.wording.starts_over.search(asked) or given.intersection(things))


def proposes(reply: str, language: Language) -> bool:
    """Whether it is known to ask for a yes, and not just taken to for want of a better reading."""
    return any(
        language.wording.proposes.search(sentence) or language.wording.confirms.search(sentence)
        for sentence, _ in _wants(reply, language)
    )


def closes(reply: str, language: Language) -> bool:
    """Whether it takes the matter as settled."""
    return any(
        language.wording.closer.search(each) or language.wording.finished.search(each)
        for each in _plain_sentences(reply, language)
    )


def is_out_of_service(reply: str, language: Language) -> bool:
    """Whether it says no more than that the agent cannot serve anyone at present."""
    plain = " ".join(_plain_sentences(reply, language))
    return len(plain.split()) <= _OUTAGE_WORDS and bool(language.wording.outage.search(plain))


def may_be_foreign(reply: str, language: Language) -> bool:
    """Whether it is a whole sentence with none of the words that the language can hardly do without."""
    words = [word.partition("'")[0] for word in words_of(language.fold(reply))]
    return len(words) >= _ANSWER_WORDS and language.vocabulary.common.isdisjoint(words)


def asks_who_is_there(text: str, language: Language) -> bool:
    return any(holds(language.fold(text), phrase) for phrase in language.vocabulary.asks_who_is_there)


def buys_time(text: str, language: Language) -> bool:
    """It asks for time and says nothing else, as "Let me see, it leaves at five" does."""
    known = language.vocabulary
    clauses = [each for each in map(str.strip, re.split(r"[,.;:!\u00a1]", language.fold(text))) if each]
    for_time = [any(holds(each, phrase) for phrase in known.buys_time) for each in clauses]
    rest = (each for each, is_ask in zip(clauses, for_time, strict=True) if not is_ask)
    is_polite = all(each in known.courtesies or each.startswith(known.meanwhile) for each in rest)
    return "?" not in text and any(for_time) and is_polite


def only_apologises(reply: str, language: Language) -> bool:
    """Whether it declines, for whatever reason, and neither tells nor offers anything."""
    said = [each for each in _plain_sentences(reply, language) if not language.wording.closer.search(each)]
    return is_out_of_service(reply, language) or (
        bool(said) and all(map(language.wording.apology.search, said))
    )


def tells_something(reply: str, language: Language) -> bool:
    """Whether it holds a statement that is long enough to be an answer."""
    return any(
        _kind(sentence, language) is Asks.NOTHING
        and not sentence.endswith("?")
        and len(sentence.split()) >= _ANSWER_WORDS
        for sentence in _plain_sentences(reply, language)
    )


def _plain_sentences(reply: str, language: Language) -> list[str]:
    return [
        language.fold(each) for each in sentences(_MARKUP.sub("", reply.replace("\u2019", "'")), language)
    ]


@lru_cache(maxsize=256)  # The caller and each check read the same replies.
def _wants(reply: str, language: Language) -> tuple[tuple[str, Asks], ...]:
    found: list[tuple[str, Asks]] = []
    for sentence in _plain_sentences(reply, language):
        # "If not, tell me the number" hangs on the question before it.
        if (kind := _kind(sentence, language)) is not Asks.NOTHING and not (
            found and language.wording.fallback.match(sentence)
        ):
            found.append((sentence, kind))
    return tuple(found)


def _kind(sentence: str, language: Language) -> Asks:
    is_question = sentence.endswith("?")
    if language.wording.closer.search(sentence):
        rest = [
            clause.strip("? ")
            for clause in language.wording.clause_end.split(sentence)
            if not language.wording.closer.search(clause)
        ]
        sentence = ", ".join(rest) + "?"
        if not (is_question and language.wording.question.search(sentence)):
            return Asks.NOTHING
    if language.wording.confirms.search(sentence):
        return Asks.CONFIRMATION
    if language.wording.condition.search(sentence) and not is_question:
        return Asks.NOTHING
    if language.wording.requests.search(sentence) or (is_question and language.wording.open.search(sentence)):
        return Asks.INFORMATION
    if is_question:
        if language.wording.wants_more.search(sentence) or not (
            language.wording.yes_or_no.search(sentence) or language.wording.proposes.search(sentence)
        ):
            return Asks.UNKNOWN
        return Asks.UNCLEAR if language.wording.choice.search(sentence) else Asks.CONFIRMATION
    return Asks.UNCLEAR if language.wording.waits.search(sentence) else Asks.NOTHING
