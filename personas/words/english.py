"""The written forms that are spelled out for Piper, which reads $42.50 as "dollar forty two point five zero".

A digit outside every form is refused, since a guess would have the caller say what the script did not mean.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import date

from personas.voices.base import VoiceError

_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_MONTH = "|".join([*_MONTHS, *(m.lower() for m in _MONTHS if m not in ("March", "May"))])
_MONTH += "|Sept|" + "|".join(month[:3] for month in _MONTHS)
_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<year>(?:19|20)\d\d))?"
_WHOLE = r"(?:[1-9]\d{0,2}(?:,\d{3}){1,4}|[1-9]\d{0,14}|0)"
_AMOUNT = rf"{_WHOLE}(?:\.\d+)?"
_HALF = r" ?(?P<half>[AaPp])(?:[Mm]|\.[Mm]\.?)"
_NO_UNIT = r"(?! (?:dollars|pounds|euros))"
_CODE_WORDS = r"pin|code|extension|account|reference|number|card|zip|ending(?: in| with)?|ends(?: in| with)"

# A form stands alone: it is no part of a longer run of digits, letters and signs.
_BEFORE = r"(?<![\w$£€¥₹+])(?<!\d[-\u2013.,:/])(?<!\w/)"
_AFTER = r"(?![\w%°$£€/+]|['\u2019]s|[-\u2013.,:]\d)"
_FORMS = {
    kind: re.compile(f"{_BEFORE}(?:{pattern}){_AFTER}", re.ASCII)
    for kind, pattern in {
        "date": r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4}|\d\d?-\d\d?-\d{4}|\d\d?\.\d\d?\.\d{4}",
        "month-day": rf"(?P<month>{_MONTH})\.? {_DAY}{_YEAR}",
        "day-month": rf"(?P<the>[Tt]he )?{_DAY} (?:of )?(?P<month>{_MONTH}){_YEAR}",
        "time-12": rf"(?P<hour>1[0-2]|0?[1-9])(?:[:.](?P<minute>[0-5]\d))?{_HALF}",
        "time-24": r"(?P<hour>2[0-3]|[01]?\d):(?P<minute>[0-5]\d)(?: o'clock)?",
        "money": rf"(?P<minus>-)?(?P<sign>[$£€])(?P<amount>{_AMOUNT})(?: (?P<scale>thousand|[mb]illion))?",
        "spaced-thousands": r"(?P<amount>[1-9]\d{0,2}(?: \d{3}){0,3} 000)(?! \d)",
        "phone": r"\+\d{1,15}(?:[-. ]\(?\d{1,8}\)?){0,5}|(?:1[-. ])?(?:\(\d{3}\) ?|\d{3}[-. ])\d{3}[-. ]\d{4}"
        r"|\d{3}-\d{4}|\d+(?:-\d+){2,}|0\d+(?:[- ]\d{2,})*|\d{3,4}(?: \d{3,4})+",
        "named-code": rf"(?P<lead>(?i:{_CODE_WORDS})(?: is|:)? )(?P<code>\d{{3,}}){_NO_UNIT}",
        "ordinal": rf"(?P<amount>{_WHOLE})(?:st|nd|rd|th)",
        "percent": rf"(?P<minus>(?<!\w)-)?(?P<amount>{_AMOUNT}) ?%",
        "code": r"[A-Z]+-?\d[A-Z\d]*|\d+[A-J]|\d+[A-Z]+\d[A-Z\d]*"
        rf"|(?:(?!\d\d\d?000\b)\d{{5,}}|911){_NO_UNIT}",
        "year": rf"(?:19|20)\d\d{_NO_UNIT}",
        "number": rf"(?P<hash>#)?(?P<minus>-)?(?P<amount>{_AMOUNT}|\.\d+)",
    }.items()
}
_SOUND = re.compile(
    r"\b(?:m+-?h+m+|h+m+|mm+|uh+[- ]?(?:huh+|uh+)|nuh-uh|sh+|ps+t|tsk|pf+t|br{2,}|gr{2,})\b", re.IGNORECASE
)


def objection(text: str, *, locale: str) -> VoiceError | None:
    """Why Piper would not say the text as a person does, if so."""
    if sound := _SOUND.search(text):
        fix = 'use a word such as "yeah" or "okay", or a voice made of recordings'
        return VoiceError(f"Piper cannot say {sound[0][:40]!r} as a person does", fix)
    english = locale.startswith("en_")
    if english and (foreign := next((word for word in text.split() if any(map(_is_foreign, word))), None)):
        fix = "write it in Latin letters, or use a voice of its language"
        return VoiceError(f"an English voice cannot read {foreign[:40]!r}", fix)
    for piece in _pieces(text) if english else [text]:
        if isinstance(piece, str):
            if stray := next((word for word in piece.split() if any(map(_is_figure, word))), None):
                return VoiceError(f"there is no one way to say {stray[:40]!r}", "write it in words")
        elif "date" in piece[0] or "month" in piece[0]:
            readings = _dates(*piece)
            if len(readings) != 1:
                cause = "could be either of two dates" if readings else "is not a date"
                return VoiceError(f"{piece[1][0]!r} {cause}", "write it in words, such as March 3, 2026")
    return None


def spelled_out(text: str, *, locale: str) -> str:
    """For a text with no `objection`."""
    british = locale != "en_US"
    return "".join(piece if isinstance(piece, str) else _say(*piece, british) for piece in _pieces(text))


def _is_foreign(character: str) -> bool:
    is_letter = unicodedata.category(character) in ("Lu", "Ll", "Lo")
    return is_letter and "LATIN" not in unicodedata.name(character, "")


def _is_figure(character: str) -> bool:
    return unicodedata.category(character) in ("Nd", "No", "Sc")


def _pieces(text: str) -> list[str | tuple[str, re.Match[str]]]:
    """The forms and the text between them. Of two that start together, the one listed first wins."""
    pieces: list[str | tuple[str, re.Match[str]]] = []
    at = 0
    while found := [(kind, match) for kind, form in _FORMS.items() if (match := form.search(text, at))]:
        kind, match = min(found, key=lambda item: item[1].start())
        pieces += [text[at : match.start()], (kind, match)]
        at = match.end()
    return [*pieces, text[at:]]


def _dates(kind: str, match: re.Match[str]) -> set[date]:
    if kind == "date":
        a, b, c = map(int, re.findall(r"\d+", match[0]))
        orders = [(a, b, c)] if a > 99 else [(c, a, b), (c, b, a)]
    else:
        month = [name[:3] for name in _MONTHS].index(match["month"][:3].title()) + 1
        orders = [(int(match["year"] or 2000), month, int(match["day"]))]  # 2000 has a 29 February.
    readings = set()
    for order in orders:
        with suppress(ValueError):
            readings.add(date(*order))
    return {reading for reading in readings if reading.year >= 1000}


def _say(kind: str, match: re.Match[str], british: bool) -> str:
    from personas.words import numbers

    part = match.groupdict()
    lead = "number " * bool(part.get("hash")) + "minus " * bool(part.get("minus"))
    match kind:
        case "date" | "month-day" | "day-month":
            (when,) = _dates(kind, match)
            month, day = _MONTHS[when.month - 1], numbers.ordinal(when.day)
            day_first = kind == "day-month" or (kind == "date" and british)
            said = f"{part.get('the') or 'the '}{day} of {month}" if day_first else f"{month} {day}"
            return f"{said} {numbers.year(when.year, british)}" if part.get("year", True) else said
        case "time-12" | "time-24":
            return numbers.clock(int(part["hour"]), int(part["minute"] or 0), part.get("half"))
        case "money":
            return lead + numbers.money(part["sign"], part["amount"], part["scale"], british)
        case "phone":
            return "plus " * match[0].startswith("+") + numbers.digits(match[0])
        case "named-code":
            return f"{part['lead']}{numbers.digits(part['code'])}"
        case "code":
            runs = re.findall(r"\d+|[A-Z]+", match[0])
            said = " ".join(numbers.digits(run) if run.isdigit() else " ".join(run) for run in runs)
            return said.replace("A", "eigh")  # The letter, which would be read as the article.
        case "ordinal":
            return numbers.ordinal(part["amount"], british)
        case "year":
            return numbers.year(int(match[0]), british)
    return lead + numbers.cardinal(part["amount"], british) + " percent" * (kind == "percent")
