"""From a BCP 47 tag to its language. Only the tag's first part counts.

To add a language, write a module and a data file like spanish.py and spanish.toml, following base.py, and
list the module here.
"""

import re
from dataclasses import fields, replace
from functools import cache
from importlib import import_module
from typing import TypeGuard

from personas.model import Persona
from presets.model import BadValue
from scenarios.language.base import WORD_OR_DIGIT, Asking, Language, Vocabulary, Wording
from scenarios.language.english import ENGLISH
from scenarios.language.words import words_of

WHOLE = {"en": "english", "es": "spanish"}
"""The module of each language that talkover knows the words of."""

# ISO 639-1, and the languages with speech models that have no two-letter code.
_CODES = (
    "aa ab ae af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de dv dz "
    "ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie ig ii "
    "ik io is it iu ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi "
    "mk ml mn mr ms mt my na nb nd ne ng nl nn no nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw "
    "sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw ta te tg th ti tk tl tn to tr ts tt tw ty ug uk "
    "ur uz ve vi vo wa wo xh yi yo za zh zu ast ceb ckb cmn fil gsw haw kok mai yue"
)
_TAG = re.compile("[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8}){0,4}")
_TELLING_WORDS = 2
_NEVER = re.compile("(?!)")


def is_known(tag: object) -> TypeGuard[str]:
    return isinstance(tag, str) and bool(_TAG.fullmatch(tag)) and _code(tag) in _CODES.split()


def known_tag(tag: str) -> str:
    if not is_known(tag):
        raise BadValue(f"there is no language {tag[:40]!r}", "write a BCP 47 tag, such as en, es or pt-BR")
    return tag


def language_of(tag: str) -> Language:
    return _language(_code(tag))


def plainly_other(text: str, language: Language) -> Language | None:
    """The language that has several of the text's words, if this one has none."""

    def known_to(each: Language) -> int:
        return len(each.vocabulary.common.intersection(words_of(each.fold(text))))

    if known_to(language):
        return None
    return next((other for other in map(_language, WHOLE) if known_to(other) >= _TELLING_WORDS), None)


def bystander_for(persona: Persona, language: Language) -> Persona:
    """Somebody else who speaks the language: one of its own voices, or else the caller's at another pitch."""
    if voice := next((each for each in language.vocabulary.voices[::-1] if each != persona.voice), None):
        return Persona(name="bystander", voice=voice)
    return Persona(
        name="bystander", voice=persona.voice, pitch_semitones=4 if persona.pitch_semitones <= 0 else -4
    )


def _code(tag: str) -> str:
    return tag.partition("-")[0].lower()


@cache
def _language(code: str) -> Language:
    if name := WHOLE.get(code):
        language: Language = getattr(import_module(f"{__package__}.{name}"), name.upper())
        return language
    silent = {field.name: _NEVER for field in fields(Wording)} | {"sentence": ENGLISH.wording.sentence}
    return replace(
        ENGLISH,
        code=code,
        name=f"the language {code}",
        vocabulary=Vocabulary(),
        split=WORD_OR_DIGIT.findall,
        wording=Wording(**silent),
        asking=Asking(),
        is_whole=False,
    )
