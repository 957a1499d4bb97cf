"""What a reply wants of the caller, told from its English wording."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from scenarios.identifiers import digits_of, is_near, mentions_identifier, numbers_in


class Asks(Enum):
    NOTHING = auto()
    CONFIRMATION = auto()
    """A yes or a no."""
    INFORMATION = auto()
    """The request again, or more of it."""


_ANSWER_WORDS = 4
_SENTENCE = re.compile(r"[^.!?\n]+(?:\.(?=\w)[^.!?\n]+)*[.!?]*")
_CLOSER = re.compile(r"\b(?:(?:anything|something|what) (?:else|more)|(?:does|did) that help|any other)\b")
_IF = re.compile(r"\b(?:if|whenever|should) you (?:need|have|want|would like|'d like)\b")
_CONFIRMS = re.compile(
    r"\b(?:(?:is|was) (?:that|this|it) (?:right|correct|ok)|(?:right|correct)\?|yes or no"
    r"|(?:say|reply) \W?yes"
    r"|(?:please|you) confirm\b(?! (?:your|the) [a-z ]+[.?]*$)|did you (?:say|mean)|did i (?:get|hear)"
    r"|let me know (?:if|whether) .{0,60}(?:correct|right|proceed|go ahead))"
)
_REQUESTS = re.compile(
    r"(?:\bplease|\b(?:could|can|would|will) you|^)(?: please| just| kindly){0,2} ?"
    r"(?:repeat|say (?:that|it)|tell me|give me|read (?:me|it|that|out)|provide|spell|share"
    r"|clarify|rephrase|go on"
    r"|go ahead[.!]*$|continue|finish|confirm (?:your|the)|let me (?:know|have) (?:wh|your|the))"
    r"|\b(?:did not|didn't|couldn't|could not) (?:quite )?(?:catch|get|hear|understand)\b"
    r"|\b(?:you|it) (?:were|was|got) cut off|\bi(?:'ll| will)? (?:just |still )?need (?:your|the|an?) "
)
_OPEN = re.compile(
    r"(?:^|[,;:\u2014-] ?|\b(?:and|so|but|for|on|to) )(?:what|how|why)\b"
    # After a comma these may only begin an aside: "order 12, which ships today?"
    r"|^(?:which|who|where|when)\b|\b(?:what|which|who|where|when|which one)\?"
    r"|\b(?:which|who|where|when)\b[^,]{0,60}\b(?:(?:do|did|would|are|can) you|(?:shall|should) i|is it)\b"
    r"|\b(?:may|can|could) i (?:please )?(?:have|get|take|ask)|\bdo you (?:have|know)\b"
    r"|\b(?:pardon|sorry|again)\?"
)


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE.findall(text) if sentence.strip()]


def asks(reply: str) -> Asks:
    """The last question decides. "Anything else?" asks for nothing that the request needs."""
    kinds = [_kind(sentence) for sentence in sentences(reply.casefold().replace("\u2019", "'"))]
    return next((kind for kind in reversed(kinds) if kind is not Asks.NOTHING), Asks.NOTHING)


def tells_something(reply: str) -> bool:
    """Whether it holds a statement that is long enough to be an answer."""
    return any(
        asks(sentence) is Asks.NOTHING
        and not sentence.endswith("?")
        and len(sentence.split()) >= _ANSWER_WORDS
        for sentence in sentences(reply)
    )


def misreads(reply: str, identifiers: Sequence[str], request: str) -> bool:
    """Whether the reply gives a number that a caller would take for an identifier gone wrong."""
    missing = [digits_of(each) for each in identifiers if not mentions_identifier(reply, each)]
    said = numbers_in(request)
    # "Ending in 29" is short, not wrong.
    strange = [
        number
        for number in numbers_in(reply)
        if number not in said and not any(each.endswith(number) for each in missing)
    ]
    return any(is_near(number, each) for number in strange for each in missing)


def _kind(sentence: str) -> Asks:
    is_question = sentence.endswith("?")
    if _CLOSER.search(sentence):
        return Asks.NOTHING
    if _CONFIRMS.search(sentence):
        return Asks.CONFIRMATION
    if _IF.search(sentence) and not is_question:
        return Asks.NOTHING
    if _REQUESTS.search(sentence) or (is_question and _OPEN.search(sentence)):
        return Asks.INFORMATION
    return Asks.CONFIRMATION if is_question else Asks.NOTHING
