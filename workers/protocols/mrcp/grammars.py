"""The grammars that a call's script needs, in SRGS."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, tostring

from scenarios.model import Script
from scenarios.steps import TakeTurn
from scenarios.words import words_of

KEYS = tuple("0123456789*#")


def srgs(phrases: Iterable[str], language: str, mode: str = "voice") -> bytes:
    """Matches any one of the phrases."""
    attributes = {"xmlns": "http://www.w3.org/2001/06/grammar", "xml:lang": language}
    grammar = Element("grammar", attributes, version="1.0", mode=mode, root="input")
    choice = SubElement(SubElement(grammar, "rule", id="input"), "one-of")
    for phrase in dict.fromkeys(" ".join(words_of(phrase)) for phrase in phrases):
        SubElement(choice, "item").text = phrase
    document: bytes = tostring(grammar, "utf-8", xml_declaration=True)
    return document


def turns_of(script: Script) -> list[str]:
    """All that the caller may say. A turn with pauses is one phrase, so that half of it matches nothing."""
    turns = [script.ask_for_long_answer]
    for step in script.steps:
        if say := getattr(step, "say", None):
            turns.append(" ".join(say) if isinstance(step, TakeTurn) else say)
    return turns


def presses_keys(script: Script) -> bool:
    return any(getattr(step, "press", None) for step in script.steps)
