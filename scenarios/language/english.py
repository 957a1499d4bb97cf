"""English: its numbers, and how agents word their questions. Its lists of words are in english.toml."""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from personas.words.numbers import cardinal, ordinal
from scenarios.language.base import DATE, WORD_OR_DIGIT, Asking, Language, Numerals, Vocabulary, Wording

# From a text to its words.

_CARDINALS = {cardinal(n): n for n in (*range(20), *range(20, 100, 10))}
_VALUES = (
    _CARDINALS
    | {ordinal(n): n for n in _CARDINALS.values()}
    | {f"{word}th": n for word, n in _CARDINALS.items() if n < 20}  # Misspelt, as "nineth" is.
)
_SCALES = {"hundred": 100, "thousand": 1000, "million": 1_000_000}
_SPELLINGS = {"yeah": "yes", "yep": "yes", "yup": "yes", "ok": "okay", "nope": "no", "sometime": "some time"}
_REWRITES = [
    (re.compile(pattern), written)
    for pattern, written in {
        "\u2019": "'",
        r"(?<=\d)(?:[:.]00|st|nd|rd|th)\b|\bo'clock\b": " ",
        r"(?<![a-z])([ap])\. ?m\b": r"\1m",
        r"\b(?:can't|cannot)": "can not",
        r"n't\b": " not",
        r"'d\b": " would",
        r"'m\b": " am",
        r"'ll\b": " will",
        r"'re\b": " are",
        r"'ve\b": " have",
        r"\b(it|that|what|there)'s\b": r"\1 is",
        r"'s\b|'": "",
    }.items()
]


def _split(text: str) -> list[str]:
    for pattern, written in _REWRITES:
        text = pattern.sub(written, text)
    words = WORD_OR_DIGIT.findall(text)
    return list(_with_digits([part for word in words for part in _SPELLINGS.get(word, word).split()]))


def _with_digits(words: Sequence[str]) -> Iterator[str]:
    at = 0
    while at < len(words):
        beside_number = any(word in _VALUES for word in words[max(0, at - 1) : at + 2])
        if words[at] in _VALUES:
            value, at = _number(words, at)
            yield from str(value)
        else:
            yield "0" if words[at] == "oh" and beside_number else words[at]
            at += 1


def _number(words: Sequence[str], at: int) -> tuple[int, int]:
    """The number that starts here, and where it ends. `room` is what the next word must stay under."""
    total, group, room = 0, 0, 100
    while at < len(words):
        word = words[at]
        if word in _SCALES and group:
            room = _SCALES[word]
            total, group = (total, group * room) if room == 100 else (total + group * room, 0)
        elif _VALUES.get(word, room) < room and (_VALUES[word] or not total + group):
            group += _VALUES[word]
            room = 10 if _VALUES[word] >= 20 else 0
        elif not (word == "and" and room >= 100 and at + 1 < len(words) and words[at + 1] in _VALUES):
            break
        at += 1
    return total + group, at


# The ways in which people say a number.

_LONGEST_WHOLE = 6


def _say_number(written: str, draw: random.Random, *, is_code: bool) -> str:
    if nth := re.fullmatch(r"([0-9]{1,6})[a-z]{2}", written):
        return ordinal(nth[1]).replace("-", " ")
    if time := re.fullmatch(r"([0-9]{1,2}):([0-9]{2})", written):
        return f"{_whole(int(time[1]))} " + ("o'clock" if time[2] == "00" else _pair(time[2]))
    head, *decimals = re.sub(r",(?=[0-9]{3}\b)", "", written).split(".")
    if not head.isdigit():
        return re.sub("[0-9]+", lambda part: f" {_singly(part[0])} ", written)
    is_amount = not is_code and _can_be_whole(head)
    said = _whole(int(head)) if is_amount else draw.choice(spoken_forms(head))
    return " point ".join([said, *(_singly(re.sub(r"\D", "", part)) for part in decimals)])


def spoken_forms(digits: str) -> list[str]:
    """Digit by digit, with "oh", with "double", in pairs, and as one whole number."""
    odd = len(digits) % 2
    groups = [digits[at : at + 2] for at in range(odd, len(digits), 2)]
    forms = [_singly(digits), _with_doubles(digits)]
    if len(digits) > 1:
        forms.append(_singly(digits).replace("zero", "oh"))
        forms.append(" ".join([*_singly(digits[:odd]).split(), *map(_pair, groups)]))
    if _can_be_whole(digits):
        forms.append(_whole(int(digits)))
    return list(dict.fromkeys(forms))


def _can_be_whole(digits: str) -> bool:
    return len(digits) <= _LONGEST_WHOLE and (digits == "0" or not digits.startswith("0"))


def _singly(digits: str) -> str:
    return " ".join(map(cardinal, digits))


def _with_doubles(digits: str) -> str:
    runs = [(digit, len(list(run))) for digit, run in groupby(digits)]
    times = {2: "double", 3: "triple"}
    return " ".join(
        f"{times[count]} {_singly(digit)}" if count in times else _singly(digit * count)
        for digit, count in runs
    )


def _pair(digits: str) -> str:
    return _singly(digits).replace("zero", "oh") if digits[0] == "0" else _whole(int(digits))


def _whole(number: int) -> str:
    return cardinal(number).replace("-", " ")


_NUMBER_WORD = rf"(?:{'|'.join([*_CARDINALS, *_SCALES])}|oh|\d)\b"
_NUMBER = (
    rf"\b(?:\d[\d,.]{{0,15}}\d|{_NUMBER_WORD}(?:(?:(?<=thousand),)?[ -](?:and )?{_NUMBER_WORD}){{0,15}})"
)
_CURRENCY = "usd|eur|gbp|cad|aud|nzd|inr|chf|jpy|mxn|sek|nok|dkk"
_UNIT = (
    rf"(?:{_CURRENCY})(?! ?\d)|(?:(?:us|canadian|australian|mexican|swiss|british|indian|japanese) )?"
    r"(?:dollars?|pounds|rupees|pesos|yen|francs)|euros?|pence|cents|bucks|quid|kron[eo]r|yuan|rand|dirhams"
    r"|per ?cent|(?:(?:loyalty|rewards?|bonus|air|frequent fl[yi]er) )?(?:points(?! to)|miles|credits)|avios"
    r"|units|items|pieces|steps|calories|people|times|seconds|minutes|hours|days|weeks|months|years"
    r"|(?:kilo|milli|centi|mega|giga)?(?:grams|met(?:er|re)s|lit(?:er|re)s|bytes|watts?(?:[ -]hours)?)"
    r"|kilos|kg|km|mg|ml|kwh|[mg]b|lbs|ounces|tons|gallons|(?:square )?feet"
)
_NUMERALS = Numerals(
    say=_say_number,
    at="at",
    dot="dot",
    times={"double": 2, "triple": 3, "treble": 3},
    joiners=("dash", "hyphen", "slash", "underscore"),
    gloss=re.compile(r"\b([a-z]),? (?:as in|for|like) \1[a-z-]*[a-z]", re.IGNORECASE),
    thousands=re.compile(r"(?<=\d),(?=\d{3}\b)|(?<=thousand),|(?<=million),"),
    clause_end=re.compile(r"(?<!thousand)(?<!million)[,.;:!?](?=\s)|(?<=\d\d)\s|[()\n\u2014]|\*\*"),
    quantity=re.compile(
        rf"{DATE}|\b\d{{1,9}}[.:]\d\d\b"
        r"|(?:(?<=\d,)|(?<=\d(?:st|nd|rd|th),)) (?:19|20)\d\d\b"
    ),
    punctuated=re.compile(r"(?<![\d.:/])(?:\d[\d,]{0,12}[.:](?!00)\d\d?|\d\d?/\d\d?/\d{2,4})(?![.:/]?\d)"),
    measured=re.compile(
        rf"(?:[$\u00a3\u20ac\u00a5\u20b9]|\b(?:{_CURRENCY}))[ *]{{0,3}}[\d,.]{{0,15}}\d"
        rf"|{_NUMBER}\**[ -]?(?:(?:{_UNIT})\b|[%$\u00a3\u20ac](?! ?\d))"
        r"|\b(?:(?:balance|total|price|cost|fee|charge|amount|refund|fare|copay)(?: due)?"
        r"(?: is| was| of| will be|:)(?: now| currently| still)?"
        rf"|costs|comes to|you owe) \**{_NUMBER}",
        re.IGNORECASE,
    ),
    paid=re.compile(rf"\b(?:pay|send|transfer|move|wire|deposit|withdraw|top up) {_NUMBER}", re.IGNORECASE),
    labelled=re.compile(
        r"(?:#|\b(?:number|id|code|reference|order|booking|reservation|appointment|account|card|policy|ticket"
        rf"|invoice|claim|case|flight|room|prescription)(?P<link> is|:)? )(?P<number>{_NUMBER})",
        re.IGNORECASE,
    ),
    uncounted=re.compile(
        "right|correct|okay|yes|yeah|please|thanks?|is|was|has|does|did|do|shall|should|can|will|would"
        "|and|or|but|so|then|if|that|which|for|to|in|on|at|from|with|under|as|i|you|it|the|now|today"
    ),
)

# How agents ask and answer.

_MISSED = (
    r"\b(?:did not|didn't|couldn't|could not|don't) (?:quite )?"
    r"(?:catch|hear|understand|get (?:that|it|all))\b"
    r"|\b(?:were|was|got|been) cut off|\b(?:pardon|sorry|(?:come|that|number|id|saying it) again)\?"
)
_AUXILIARY = r"(?:is|are|am|was|were|do|does|did|can|could|shall|should|will|would|may|have|has)(?:n't)?"
_WORDING = Wording(
    sentence=re.compile(
        r"(?:\b(?:Dr|Mrs?|Ms|e\.g|i\.e)\.|\b[ap]\.m\.(?= [a-z])|\.(?=\w)|[^.!?\n])+[.!?]*",
    ),
    clause_end=re.compile(r"[,;\u2014]| - |\bor\b"),
    closer=re.compile(
        r"\b(?:(?:anything|something|what|how) (?:else|more|further)|(?:does|did) that (?:help"
        r"|answer)|any other"
        r"|that (?:be )?(?:all|everything)\b(?! (?:right|correct)))\b"
    ),
    question=re.compile(r"\b(?:what|which|(?:shall|should|can|may) i|(?:do|did|would|can|could|are) you)\b"),
    fallback=re.compile(
        r"(?:otherwise|if (?:not|so|(?:that|this|it)(?:'s| is))|if (?:that|this|it) isn't)\b"
    ),
    condition=re.compile(r"\b(?:if|whenever|should) you (?:need|have(?! (?:the|your) ))\b"),
    confirms=re.compile(
        r"\b(?:(?:is|was) (?:that|this|it) (?:right|correct|ok)|(?:right|correct)\?|yes or no"
        r"|(?:say|reply|answer)(?: with)? \W?(?:yes|confirm)|a (?:quick |simple )?yes|how does that sound"
        r"|(?:please|you(?: to)?) (?:confirm|verify)\b"
        r"(?! (?:your|the) [a-z ]{0,60}(?:number|id|name|address|birth|code|email"
        r"|details)\b(?!.*(?:\d|\bis\b)))"
        r"|your (?:confirmation|approval|go-ahead)\b(?! (?:number|code|email))|did you (?:say|mean)"
        r"|did i (?:get|hear)|(?:know|me) (?:if|whether) .{0,60}(?:correct|right|proceed|go ahead))"
    ),
    proposes=re.compile(r"\b(?:(?:shall|should) i|would you like|want (?:me )?to|are you (?:\w+ )?sure)\b"),
    repeat=re.compile(
        r"\b(?:repeat(?:ing)?|rephrase|(?:say|read|tell me|give me) .{0,30}(?:again|once more"
        r"|one more time))\b"
        rf"|{_MISSED}"
    ),
    requests=re.compile(
        r"(?:\bplease|\bjust|\b(?:could|can|would|will) you|^)(?: please| just| kindly| mind){0,2} ?"
        r"(?:repeat|say (?:that|it)|(?:tell|give|send) me|read (?:me|it|that|out)|provide|spell|share"
        r"|clarify|rephrase|go on|go ahead[.!]*$|continue|finish|(?:confirm|verify|double.check) (?:your|the)"
        r"|let me (?:know|have) (?:wh|your|the))"
        rf"|{_MISSED}|\bi(?:'ll|'d| will)? (?:just |still )?need (?:your|the|an?|to know) "
        r"|\b(?:number|id),? please|\bi(?:'m| am) listening|\btake your time"
        r"|\bgo ahead with (?:the|your) [a-z ]{0,30}number"
        r"|\bif you have (?:the|your) "
    ),
    open=re.compile(
        r"(?:^|[,;:\u2014-] ?|\b(?:and|so|but|for|on|to) )(?:what|how|why)\b"
        # After a comma these may only begin an aside: "order 12, which ships today?"
        r"|^(?:which|who|where|when)\b|\b(?:what|which|who|where|when|which one)\?"
        r"|\b(?:which|who|where|when)\b[^,]{0,60}\b(?:(?:do|did|would|are|can) you|(?:shall"
        r"|should) i|is it)\b"
        r"|\b(?:may|can|could) i (?:please )?(?:have|get|take|ask)|\bdo you (?:have|know)\b"
    ),
    yes_or_no=re.compile(
        rf"(?:^|[,;:\u2014-] ?|\b(?:and|so|but|then|now) ){_AUXILIARY} "
        r"|\b(?:to confirm|you(?:'d| would)? (?:like|want|wish|mean|said))\b"
        r"|(?:^|[,;:\u2014-] ?)(?:(?:yes|ok|okay|sure|really|alright|agreed|ready|all good|sounds? \w+)\?"
        r"|(?:(?:ok|okay|ready|happy|good) to |want me to )?"
        r"(?:cancel|move|book|change|delete|send|pay|proceed|go ahead|continue|confirm)\b)"
        # A bare read-back: "Order 4709?"
        r"|\d{3}(?!.*(?:[,;\u2014]|\band\b))|(?:\d|\b(?:zero|oh|one|two|three|four|five|six"
        r"|seven|eight|nine|ten|\w+teen"
        r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty))\W*$"
    ),
    wants_more=re.compile(
        r"\b(?:can|could|will|would) you (?!like|want|prefer|rather|be (?:happy|ok))"
        r"|\b(?:can|could|may) i (?:just )?(?:check|confirm|verify|grab|know) (?:your|the)\b(?!.*\d)"
        r"|\bdo you (?:remember|recall|happen)|(?:^|[,;:\u2014-] ?|\band )your [a-z' ]+\?"
    ),
    choice=re.compile(r"\bor\b(?! no)"),
    waits=re.compile(
        r"^(?:just )?to confirm|\b(?:say the word|once you|the go-ahead"
        r"|let me know|if you(?:'d| would)? (?:like|want))\b"
    ),
    finished=re.compile(
        r"\b(?:(?:good)?bye|done|all set|have a \w+ day|(?:'s|has been|i've|i have) \w+ed)\b"
    ),
    starts_over=re.compile(
        r"\b(?:how (?:can|may) i (?:help|assist)|what (?:can i (?:do|help)|do you (?:mean|need)"
        r"|would you like (?:me )?to do))"
    ),
    which=re.compile(r"\bwhich (?:one\b|(\w+))"),
    number_of=re.compile(r"\b(?:the|your|that|an?|what|which) (?:full |exact )?(?:(\w+) )?(?:number|id)\b"),
    apology=re.compile(
        r"\b(?:sorry|apolog\w+|afraid|unfortunately|unable|not able|can(?:not|'t| not)|couldn't|could not)\b"
    ),
    outage=re.compile(
        r"\b(?:services?|systems?|assistant|we|i)(?: is| are| am|'s|'re|'m) (?:\w+ly )?"
        r"(?:unavailable|not available|down|offline|overloaded|(?:having|experiencing) (?:\w+ ){0,2}"
        r"(?:trouble|difficulties|issues|problems)\b(?! (?:hear|understand)))"
        r"|\b(?:something(?:'s| has)? (?:went|gone) wrong|technical (?:difficult|issue"
        r"|problem)|out of service"
        r"|error (?:has )?occurred|(?:internal|server|unexpected) error|(?:try|call) (?:again|back) later)"
    ),
)

# How agents ask for a caller's details.

_CLAUSE = (
    r"(?:^(?:for \w+ )?|, |\b(?:please|kindly|now|(?:can|could|would|will) you|need you to) )"
    r"(?:(?:and|so|then|just|first|also|go ahead and) )*"
)
_HELPING = r"(?:is|are|am|was|were|do|does|did|can|could|shall|should|will|would|may|have|has)"
_MAY_I = r"\b(?:may|can|could) (?:i|we) (?:please |just |also )?"

_GIVEN = (
    r"(?:(?:your|that|those) (?:identity|details|information|(?:account|card|phone)(?: number)?"
    r"|date of birth|birth ?(?:date|day)|name|pin|address|(?:zip|post) ?code)|that)"
)

_AT_DOOR = Asking(
    wants=(
        rf"{_CLAUSE}(?:tell|give|read|provide|enter|type|key|input|dial in|state|spell|supply|share"
        r"|remind me|let me (?:know|have)|(?:say|speak|repeat|confirm|verify) (?:your|the)(?!.* is \w))"
        r"\b(?! you\b)"
        rf"|(?:^|, |\b(?:and|so|now|on|in|to|with|for) )(?:what|when|where|who|whom|how|which(?! is))"
        rf"(?: \w+){{0,4}} {_HELPING} (?:you|your|the|i|we|it|this|that|calling|speaking)\b"
        rf"|{_MAY_I}(?:have|get|take|ask|grab|know|(?:check|confirm|verify)(?!.* is \w))\b"
        r"|\b(?:i|we)(?: \w+){0,2} (?:need|require)\b(?! to (?:send|update|change|transfer|put|block))"
        r"|\bdo you (?:know|remember|have your|have the)\b|, please$|\bwould you mind\b"
        # A recogniser often loses a comma, or mishears a turn's first word.
        r"|\b(?:what (?:is|are|was|were) (?:your|the)|when were you|who am i"
        r"|(?:tell|give|read) me (?:your|the))\b"
        r"|^(?!(?:that|this|it|here|there|these|those|and|so) )\w{1,5} (?:is|are) your\b"
    ),
    menu=r"\b(?:press|dial|push|hit|select)\b|(?:^|, |\b(?:or|please|just) )say\b",
    yes_or_no=(
        rf"(?:^|, |\b(?:and|so|but) ){_HELPING} (?:you|your|that|this|it|i|we|there)\b|, (?:right|correct)$"
    ),
    states=(
        rf"\b(?:{_HELPING}|had|been|i|we|you|it|thanks?|got|not|no|never|matches"
        r"|looks|ends|helps|shows|says|\w{3,}ed|^that|^those|^our)\b"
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
        r"|\b(?:what|which)(?: \w+){0,3} (?:would|do) you (?:like|want|need|prefer)\b"
        r"|\bwhat you (?:need|want)|\banything (?:i|we) can (?:help|do)|\bwhat seems to be the\b"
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
        r"|\b(?:incorrect|invalid|unable to verify|not help you|access (?:is )?denied"
        r"|not what (?:i|we) have)\b"
        r"|\b(?:verification|authentication|check) (?:has |was )?(?:failed|unsuccessful)\b|\bnot find you\b"
        r"|\b(?:that|those|details|answer)(?: \w+)? (?:is|are|was|were) wrong\b|\baccount (?:\w+ ){1,2}locked"
    ),
    rebuffs=(
        r"\b(?:sorry(?! to hear)|apolog\w+|afraid|unfortunately|regret\w*|unable"
        r"|(?:can|could|will|wo) not(?! wait)"
        r"|not (?:be(?:en)? )?(?:able|allowed|permitted|authori[sz]ed|possible)|can only|(?:good)?bye"
        r"|denied|declined|rejected|failed|unsuccessful|mismatch|suspended|locked|frozen|restricted"
        r"|not (?:\w+ ){0,2}(?:find|locate|see|finding|seeing|found)|no (?:such|record|match\w*|account)"
        r"|(?:to|must|first|cannot) (?:verify|authenticate|identify)|(?:with|bring) (?:\w+ ){0,2}id"
        r"|(?:transfer|connect|pass|hand)(?:r?ing)? you (?:over )?(?:to|with) (?:an?|our|1 of))\b"
        r"|(?:^|please |(?:need|have) to )(?:visit|contact|call)\b"
    ),
    setbacks=r"\b(?:sorry (?:about|for|that|your)|apolog\w+ for|declined|locked|frozen)\b",
    diverts=(
        r"\b(?:agent|representative|colleague|person|human|operator|someone|front desk|call ?back"
        r"|register|sign up|enroll?|new (?:patient|customer|member)"
        r"|(?:open|create|set up) an? (?:new )?account"
        r"|(?:1 time|verification|security) (?:code|passcode|link))\b"
    ),
    doubts=(
        r"\b(?:not|no|never|nothing|none|nobody|neither|but|however|although|though|yet|only|without|until|unless"
        r"|else|other|otherwise|another|instead|differ\w*|wrong|try|trouble|problem"
        r"|verif(?:y|ying|ication)|identi\w+|security|protection|fraud|attempts?|records|on file|general)\b"
    ),
    welcomes=(
        r"\b(?:(?:you (?:are|have been)|(?:identity|details|account) (?:is|are|has been|have been))"
        r"(?: all| \w+ly)? (?:verif\w+|authenticated|confirmed|all set|(?:logged|signed) in|good to go)"
        r"(?: (?:ready|good) to go| all set)?"
        r"|(?:^|identity )(?:verified|confirmed)|(?:passed|cleared) security"
        rf"|(?:have|able to) (?:\w+ly )?(?:verif\w+|confirm(?:ed)?) (?:you|{_GIVEN})"
        r"|(?:that|it|everything|those|details)(?: all)? (?:match(?:es)?|checks? out|(?:is|are) a match)"
        r"(?: (?:our|my) records| what (?:i|we) have(?: on file)?)?"
        r"|(?:verification|authentication|security check) (?:is |was )?(?:complete|successful|passed))\b"
    ),
    niceties=(
        r"\b(?:(?:thanks|thank you)(?: (?:so|very) much)?"
        r"(?: for (?:(?:that|the|this) information|that|waiting|holding|your patience"
        rf"|(?:confirming|verifying)(?: {_GIVEN})?(?: (?:with|for) (?:me|us))?))?"
        r"|(?:sorry|apologies) (?:for|about) the (?:wait|delay)|sorry to keep you(?: waiting)?"
        r"|(?:i (?:have )?)?(?:found|located|pulled up|got|have) your"
        r" (?:account|record|file|profile|details|information|chart|booking|reservation|policy)"
        r"(?: here| up| open)?|that is (?:correct|right)|no (?:problem|worries)"
        r"|great|perfect|excellent|wonderful|awesome|brilliant|fantastic"
        r"|lovely|okay|all right|alright|got it|hello|hi|welcome(?: back)?|and|so|now)\b"
    ),
    holds_on=r"\b(?:moment|hold|wait|bear with|let me (?:check|look|see)|transferring|connecting|checking)\b",
    unless=(
        r"\b(?:not|no(?! problem| worries)|never|unable|once|until|unless|if|when|while|before|after|whether"
        r"|(?:make|be) sure|ensure|as (?:soon|long) as|provided|need|must|be"
        r"|(?:to|will|me) (?:check|confirm|get))\b|^(?:say|that|are|is|have|has)\b"
    ),
    only_if=r"^(?:only|once|after|when|if|as (?:soon|long) as|provided|first|no$|not\b)\b",
    others=(
        r"\b(?:wife|husband|spouse|partner|child|son|daughter|mother|father|doctor|payee|recipient|company"
        r"|business|employer|new)(?= (?:\w+ )?(?:name|date|birth|pin|pass|address|e ?mail|phone))"
        r"|(?:(?<=name of the )|(?<=birth of your ))(?!account|card|customer|caller|patient)\w+"
    ),
    topics=(
        (
            "birthplace",
            r"where(?: \w+){1,2} born|(?:place|city|town) of birth|(?:city|town)(?: \w+){1,3} born",
        ),
        ("birth", r"(?:dat[ea] (?:of )?)?birth(?: date)?|birthday|birthdate|born|dob|d o b"),
        ("maiden", r"(?:mother )?maiden name"),
        ("expiry", r"expir\w+(?: date)?"),
        ("cvv", r"cv[vc]|security code"),
        ("otp", r"(?:verification|1 time) (?:pass ?)?code|code (?:that )?(?:we|i) (?:\w+ )?(?:texted|sent)"),
        ("ssn", r"social(?: security)?|ssn|national insurance"),
        ("pin", r"pin(?: code)?|p i n|pass ?code|access code|personal identification"),
        ("password", r"pass ?word|pass ?phrase|memorable word|secret word"),
        ("postcode", r"(?:zip|post|postal) ?code|zip"),
        ("email", r"e ?mail(?: address)?"),
        ("address", r"address|where(?: do)? you live"),
        ("phone", r"(?:tele|cell ?)?phone(?= number)|mobile|callback|call back"),
        ("given", r"(?:1|given) name|forename"),
        ("surname", r"(?:last|family) name|surname"),
        ("name", r"name(?! of your)|who(?: \w+){1,3} (?:speaking|talking|calling)"),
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
    endings=r"(?<=\w{3})(?:ing|ed|es|s|e)$",
)

ENGLISH = Language(
    "en", "English", Vocabulary.read("english"), str.casefold, _split, _NUMERALS, _WORDING, _AT_DOOR
)
