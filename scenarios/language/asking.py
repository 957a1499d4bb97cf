"""How English asks."""

import re

from scenarios.language.matching import spoken
from scenarios.language.requests import Asking

_OPENING = (
    r"(?:^|, |\b(?:please|kindly|now|just|then|and|so|first|(?:can|could|would|will) you|need you to) )"
)
_AUXILIARY = r"(?:is|are|am|was|were|do|does|did|can|could|shall|should|will|would|may|have|has)"
_MAY_I = r"\b(?:may|can|could) (?:i|we) (?:please |just |also )?"

ASKING = Asking(
    spoken,
    wants=(
        rf"{_OPENING}(?:tell|give|read|provide|enter|type|key|input|dial in|state|spell|supply|share"
        r"|remind me|let me (?:know|have)|(?:say|speak|repeat|confirm|verify) (?:your|the)(?!.* is \w))\b"
        rf"|(?:^|, |\b(?:and|so|now|on|in|to|with|for) )(?:what|when|where|who|whom|how|which(?! is))"
        rf"(?: \w+){{0,4}} {_AUXILIARY} (?:you|your|the|i|we|it|this|that|calling|speaking)\b"
        rf"|{_MAY_I}(?:have|get|take|ask|grab|know|(?:check|confirm|verify)(?!.* is \w))\b"
        r"|\b(?:i|we)(?: \w+){0,2} (?:need|require)\b(?! to (?:send|update|change|transfer|put|block))"
        r"|\bdo you (?:know|remember|have your|have the)\b|, please$|\bwould you mind\b"
        # A recogniser often mishears a turn's first word.
        r"|^(?!(?:that|this|it|here|there|these|those|and|so) )\w{1,5} (?:is|are) your\b"
    ),
    menu=r"\b(?:press|dial|push|hit|select)\b|(?:^|, |\b(?:or|please|just) )say\b",
    yes_or_no=(
        rf"(?:^|, |\b(?:and|so|but) ){_AUXILIARY} (?:you|your|that|this|it|i|we|there)\b|, (?:right|correct)$"
    ),
    states=(
        rf"\b(?:{_AUXILIARY}|had|been|i|we|you|it|thanks?|got|not|no|never|matches|looks|ends|helps|\w{{3,}}ed)\b"
    ),
    denies=(
        r"\bnever\b|\b(?:no|not|no longer) (?:need|ask|require)|\b(?:please|^)\s?do not\b"
        r"|^(?:if|when|whenever|next time|in future) (?:you|i|we) (?:\w+ )?(?:need|call|visit)\b(?!.*press)"
    ),
    personal=(
        r"\byour\b|\b(?:enter|key in|type|spell|consent|agree|accept|recorded|record this)\b"
        r"|\b(?:were|did) you\b|\b(?:is|was) (?:that|this) (?:right|correct)\b|\bam i (?:speaking|talking)\b"
    ),
    offers=(
        r"\b(?:how|what) (?:else )?(?:can|may|shall|could) (?:i|we)\b|\b(?:anything|something) else\b"
        r"|\b(?:what|which)(?: \w+){0,3} (?:would|do) you (?:like|want|need|prefer)\b|\bwhat you (?:need|want)"
        r"|\bwhat brings you|\b(?:reason for|purpose of) your call|\bcalling about\b"
        r"|\byour (?:question|request|problem|issue)\b"
    ),
    again=(
        r"\b(?:not|never) (?:quite )?(?:catch|hear|understand|get (?:that|it))\b|\bmissed that\b|\bpardon\b"
        r"|\b(?:repeat|say|try|enter)(?: \w+){0,2} (?:again|once more|1 more time)\b|\brepeat (?:that|it)\b"
        r"|\bcome again\b|\bstill (?:there|with me|on the line)\b|\bare you there\b|\bcan you hear me\b"
    ),
    refuses=(
        r"\bnot (?:\w+ ){0,2}(?:match|valid|correct|verify|verified|recogni[sz]ed?|available|an option)\b"
        r"|\b(?:incorrect|invalid|unable to verify|verification failed|not help you)\b"
    ),
    holds_on=r"\b(?:moment|hold|wait|bear with|let me (?:check|look|see)|transferring|connecting|checking)\b",
    unless=r"\b(?:not|no|never|once|until|unless|if|when|before|after|whether|sure|ensure)\b",
    topics=(
        (
            "birthplace",
            r"where(?: \w+){1,2} born|(?:place|city|town) of birth|(?:city|town)(?: \w+){1,3} born",
        ),
        ("birth", r"(?:dat[ea] (?:of )?)?birth(?: date)?|birthday|birthdate|born|dob|d o b"),
        ("maiden", r"(?:mother )?maiden name"),
        ("expiry", r"expir\w+(?: date)?"),
        ("cvv", r"cv[vc]|security code"),
        ("ssn", r"social(?: security)?|ssn|national insurance"),
        ("pin", r"pin(?: code)?|p i n|pass ?code|access code|personal identification"),
        ("password", r"pass ?word|pass ?phrase|memorable word|secret word"),
        ("postcode", r"(?:zip|post|postal) ?code|zip"),
        ("email", r"e ?mail(?: address)?"),
        ("address", r"address|where(?: do)? you live"),
        ("phone", r"(?:tele|cell ?)?phone(?= number)|mobile|callback|call back"),
        ("given", r"(?:1|given) name|forename"),
        ("surname", r"(?:last|family) name|surname"),
        ("name", r"name|who(?: \w+){1,3} (?:speaking|talking|calling)"),
        ("card", r"cards?"),
        ("account", r"account|customer(?= number| id)"),
        ("member", r"member(?:ship)?|policy|subscriber"),
        ("order", r"order(?! to)|purchase"),
        ("booking", r"(?:booking|reservation|confirmation)(?= number| code| reference)|reference"),
    ),
    synonyms=(
        ("number", r"numbers?|digits?|id|code"),
        ("last", r"last|final|end|ends|ending"),
        ("consent", r"consent|agree|accept|okay|all right|alright|happy"),
        ("correct", r"correct|right"),
        ("help", r"help|assist|do for you"),
    ),
    minor=frozenset(["number", "last", "full", "date", "code", "pound", "hash", "star"]),
    empty=frozenset(
        re.findall(
            r"\w+",
            "a an the your you yours i me my we us our it its this that these there is are am was were be being do "
            "does did can could shall should will would may have has had to of for on in at with by from and or so if "
            "as about then now just also again once more time please kindly what which when where who how tell give "
            "read provide enter type key keys keypad input state spell supply share say speak repeat confirm verify "
            "press dial push hit select need require get take ask grab know let go ahead like want mind followed "
            "using call calling today thanks thank sorry security",
        )
    ),
    endings=r"(?<=\w{3})(?:ing|ed|es|s|e)$",
)
