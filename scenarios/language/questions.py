"""What a reply wants of the caller, told from its English wording."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from scenarios.language.identifiers import repeats_identifier
from scenarios.language.words import words_of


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
_SENTENCE = re.compile(
    r"(?:\b(?:Dr|Mrs?|Ms|e\.g|i\.e)\.|\b[ap]\.m\.(?= [a-z])|\.(?=\w)|[^.!?\n])+[.!?]*",
)
_MARKUP = re.compile(r"</?[a-z][^<>]{0,300}>|[*_`#\"\u201c\u201d]|^ *[->\u2022] ", re.MULTILINE)
_CLAUSE_END = re.compile(r"[,;\u2014]| - |\bor\b")
_CLOSER = re.compile(
    r"\b(?:(?:anything|something|what|how) (?:else|more|further)|(?:does|did) that (?:help|answer)|any other"
    r"|that (?:be )?(?:all|everything)\b(?! (?:right|correct)))\b"
)
_QUESTION = re.compile(r"\b(?:what|which|(?:shall|should|can|may) i|(?:do|did|would|can|could|are) you)\b")
_FALLBACK = re.compile(r"(?:otherwise|if (?:not|so|(?:that|this|it)(?:'s| is))|if (?:that|this|it) isn't)\b")
_IF = re.compile(r"\b(?:if|whenever|should) you (?:need|have(?! (?:the|your) ))\b")
_CONFIRMS = re.compile(
    r"\b(?:(?:is|was) (?:that|this|it) (?:right|correct|ok)|(?:right|correct)\?|yes or no"
    r"|(?:say|reply|answer)(?: with)? \W?(?:yes|confirm)|a (?:quick |simple )?yes|how does that sound"
    r"|(?:please|you(?: to)?) (?:confirm|verify)\b"
    r"(?! (?:your|the) [a-z ]{0,60}(?:number|id|name|address|birth|code|email|details)\b(?!.*(?:\d|\bis\b)))"
    r"|your (?:confirmation|approval|go-ahead)\b(?! (?:number|code|email))|did you (?:say|mean)"
    r"|did i (?:get|hear)|(?:know|me) (?:if|whether) .{0,60}(?:correct|right|proceed|go ahead))"
)
_MISSED = (
    r"\b(?:did not|didn't|couldn't|could not|don't) (?:quite )?"
    r"(?:catch|hear|understand|get (?:that|it|all))\b"
    r"|\b(?:were|was|got|been) cut off|\b(?:pardon|sorry|(?:come|that|number|id|saying it) again)\?"
)
_PROPOSES = re.compile(r"\b(?:(?:shall|should) i|would you like|want (?:me )?to|are you (?:\w+ )?sure)\b")
_REPEAT = re.compile(
    r"\b(?:repeat(?:ing)?|rephrase|(?:say|read|tell me|give me) .{0,30}(?:again|once more|one more time))\b"
    rf"|{_MISSED}"
)
_REQUESTS = re.compile(
    r"(?:\bplease|\bjust|\b(?:could|can|would|will) you|^)(?: please| just| kindly| mind){0,2} ?"
    r"(?:repeat|say (?:that|it)|(?:tell|give|send) me|read (?:me|it|that|out)|provide|spell|share"
    r"|clarify|rephrase|go on|go ahead[.!]*$|continue|finish|(?:confirm|verify|double.check) (?:your|the)"
    r"|let me (?:know|have) (?:wh|your|the))"
    rf"|{_MISSED}|\bi(?:'ll|'d| will)? (?:just |still )?need (?:your|the|an?|to know) "
    r"|\b(?:number|id),? please|\bi(?:'m| am) listening|\btake your time"
    r"|\bgo ahead with (?:the|your) [a-z ]{0,30}number"
    r"|\bif you have (?:the|your) "
)
_OPEN = re.compile(
    r"(?:^|[,;:\u2014-] ?|\b(?:and|so|but|for|on|to) )(?:what|how|why)\b"
    # After a comma these may only begin an aside: "order 12, which ships today?"
    r"|^(?:which|who|where|when)\b|\b(?:what|which|who|where|when|which one)\?"
    r"|\b(?:which|who|where|when)\b[^,]{0,60}\b(?:(?:do|did|would|are|can) you|(?:shall|should) i|is it)\b"
    r"|\b(?:may|can|could) i (?:please )?(?:have|get|take|ask)|\bdo you (?:have|know)\b"
)
_AUXILIARY = r"(?:is|are|am|was|were|do|does|did|can|could|shall|should|will|would|may|have|has)(?:n't)?"
_YES_OR_NO = re.compile(
    rf"(?:^|[,;:\u2014-] ?|\b(?:and|so|but|then|now) ){_AUXILIARY} "
    r"|\b(?:to confirm|you(?:'d| would)? (?:like|want|wish|mean|said))\b"
    r"|(?:^|[,;:\u2014-] ?)(?:(?:yes|ok|okay|sure|really|alright|agreed|ready|all good|sounds? \w+)\?"
    r"|(?:(?:ok|okay|ready|happy|good) to |want me to )?"
    r"(?:cancel|move|book|change|delete|send|pay|proceed|go ahead|continue|confirm)\b)"
    # A bare read-back: "Order 4709?"
    r"|\d{3}(?!.*(?:[,;\u2014]|\band\b))|(?:\d|\b(?:zero|oh|one|two|three|four|five|six|seven|eight|nine|ten|\w+teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty))\W*$"
)
# These have the form of a yes-or-no question, or follow a read-back, and want something else.
_WANTS_MORE = re.compile(
    r"\b(?:can|could|will|would) you (?!like|want|prefer|rather|be (?:happy|ok))"
    r"|\b(?:can|could|may) i (?:just )?(?:check|confirm|verify|grab|know) (?:your|the)\b(?!.*\d)"
    r"|\bdo you (?:remember|recall|happen)|(?:^|[,;:\u2014-] ?|\band )your [a-z' ]+\?"
)
_APOLOGY = re.compile(
    r"\b(?:sorry|apolog\w+|afraid|unfortunately|unable|not able|can(?:not|'t| not)|couldn't|could not)\b"
)
_OUTAGE = re.compile(
    r"\b(?:services?|systems?|assistant|we|i)(?: is| are| am|'s|'re|'m) (?:\w+ly )?"
    r"(?:unavailable|not available|down|offline|overloaded|(?:having|experiencing) (?:\w+ ){0,2}"
    r"(?:trouble|difficulties|issues|problems)\b(?! (?:hear|understand)))"
    r"|\b(?:something(?:'s| has)? (?:went|gone) wrong|technical (?:difficult|issue|problem)|out of service"
    r"|error (?:has )?occurred|(?:internal|server|unexpected) error|(?:try|call) (?:again|back) later)"
)
_OUTAGE_WORDS = 30
_ENGLISH = frozenset(
    re.findall(
        r"\w+",
        "the you your i it that this is are to and of for with we have will can not what one please now "
        "let sure okay just order number",
    )
)
_CHOICE = re.compile(r"\bor\b(?! no)")
_WAITS = re.compile(
    r"^(?:just )?to confirm|\b(?:say the word|once you|the go-ahead"
    r"|let me know|if you(?:'d| would)? (?:like|want))\b"
)
_FINISHED = re.compile(r"\b(?:(?:good)?bye|done|all set|have a \w+ day|(?:'s|has been|i've|i have) \w+ed)\b")
_STARTS_OVER = re.compile(
    r"\b(?:how (?:can|may) i (?:help|assist)|what (?:can i (?:do|help)|do you (?:mean|need)"
    r"|would you like (?:me )?to do))"
)
_WHICH = re.compile(r"\bwhich (\w+)")
_NUMBER_OF = re.compile(r"\b(?:the|your|that|an?|what|which) (?:full |exact )?(?:(\w+) )?(?:number|id)\b")


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE.findall(text) if sentence.strip()]


def asks(reply: str) -> Asks:
    """An open question decides, or else the last. "Anything else?" is no part of the request."""
    wants = _wants(reply)
    if any(kind is Asks.INFORMATION and sentence.endswith("?") for sentence, kind in wants):
        return Asks.INFORMATION
    plain = [kind for sentence, kind in wants if kind is not Asks.UNCLEAR or sentence.endswith("?")]
    return plain[-1] if plain else Asks.UNCLEAR if wants else Asks.NOTHING


def asks_again(reply: str, request: str, identifiers: Sequence[str], *, has_looked: bool) -> bool:
    """Whether it plainly asks for what the request gave, and not for more, such as a date of birth.

    After a lookup, "which appointment?" may be a choice among those that were found.
    """
    if asks(reply) is not Asks.INFORMATION:
        return False
    asked = " ".join(sentence for sentence, kind in _wants(reply) if kind is Asks.INFORMATION)
    if _REPEAT.search(asked):
        return True
    if identifiers and all(repeats_identifier(reply, each, request) for each in identifiers):
        return False
    things = _NUMBER_OF.findall(asked) + ([] if has_looked else _WHICH.findall(asked))
    given = {"", "one", *words_of(request)} if identifiers else set()
    return bool(_STARTS_OVER.search(asked) or given.intersection(things))


def proposes(reply: str) -> bool:
    """Whether it is known to ask for a yes, and not just taken to for want of a better reading."""
    return any(_PROPOSES.search(sentence) or _CONFIRMS.search(sentence) for sentence, _ in _wants(reply))


def closes(reply: str) -> bool:
    """Whether it takes the matter as settled."""
    return any(_CLOSER.search(each) or _FINISHED.search(each) for each in _plain_sentences(reply))


def is_out_of_service(reply: str) -> bool:
    """Whether it says no more than that the agent cannot serve anyone at present."""
    plain = " ".join(_plain_sentences(reply))
    return len(plain.split()) <= _OUTAGE_WORDS and bool(_OUTAGE.search(plain))


def may_not_be_english(reply: str) -> bool:
    """Whether it is a whole sentence with none of the words that English can hardly do without."""
    words = words_of(reply)
    return len(words) >= _ANSWER_WORDS and _ENGLISH.isdisjoint(word.partition("'")[0] for word in words)


def only_apologises(reply: str) -> bool:
    """Whether it declines, for whatever reason, and neither tells nor offers anything."""
    said = [each for each in _plain_sentences(reply) if not _CLOSER.search(each)]
    return is_out_of_service(reply) or (bool(said) and all(map(_APOLOGY.search, said)))


def tells_something(reply: str) -> bool:
    """Whether it holds a statement that is long enough to be an answer."""
    return any(
        _kind(sentence) is Asks.NOTHING
        and not sentence.endswith("?")
        and len(sentence.split()) >= _ANSWER_WORDS
        for sentence in _plain_sentences(reply)
    )


def _plain_sentences(reply: str) -> list[str]:
    return [each.casefold() for each in sentences(_MARKUP.sub("", reply.replace("\u2019", "'")))]


@lru_cache(maxsize=256)  # The caller and each check read the same replies.
def _wants(reply: str) -> tuple[tuple[str, Asks], ...]:
    found: list[tuple[str, Asks]] = []
    for sentence in _plain_sentences(reply):
        # "If not, tell me the number" hangs on the question before it.
        if (kind := _kind(sentence)) is not Asks.NOTHING and not (found and _FALLBACK.match(sentence)):
            found.append((sentence, kind))
    return tuple(found)


def _kind(sentence: str) -> Asks:
    is_question = sentence.endswith("?")
    if _CLOSER.search(sentence):
        rest = [clause.strip("? ") for clause in _CLAUSE_END.split(sentence) if not _CLOSER.search(clause)]
        sentence = ", ".join(rest) + "?"
        if not (is_question and _QUESTION.search(sentence)):
            return Asks.NOTHING
    if _CONFIRMS.search(sentence):
        return Asks.CONFIRMATION
    if _IF.search(sentence) and not is_question:
        return Asks.NOTHING
    if _REQUESTS.search(sentence) or (is_question and _OPEN.search(sentence)):
        return Asks.INFORMATION
    if is_question:
        if _WANTS_MORE.search(sentence) or not (_YES_OR_NO.search(sentence) or _PROPOSES.search(sentence)):
            return Asks.UNKNOWN
        return Asks.UNCLEAR if _CHOICE.search(sentence) else Asks.CONFIRMATION
    return Asks.UNCLEAR if _WAITS.search(sentence) else Asks.NOTHING
