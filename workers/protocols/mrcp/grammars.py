"""The grammars that a call's script needs, in SRGS."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, tostring

from scenarios.model import Script
from scenarios.words import words_of

KEYS = tuple("0123456789*#")


def srgs(phrases: Iterable[str | tuple[str, ...]], language: str, mode: str = "voice") -> bytes:
    """Matches any one of the phrases. One that has parts matches only whole."""
    attributes = {"xmlns": "http://www.w3.org/2001/06/grammar", "xml:lang": language}
    grammar = Element("grammar", attributes, version="1.0", mode=mode, root="input")
    choice = SubElement(SubElement(grammar, "rule", id="input"), "one-of")
    in_parts = ((phrase,) if isinstance(phrase, str) else phrase for phrase in phrases)
    for parts in dict.fromkeys(tuple(" ".join(words_of(part)) for part in each) for each in in_parts):
        item = SubElement(choice, "item")
        for part in parts:
            (SubElement(item, "item") if len(parts) > 1 else item).text = part
    document: bytes = tostring(grammar, "utf-8", xml_declaration=True)
    return document


def turns_of(script: Script) -> list[str | tuple[str, ...]]:
    """All that the caller may say."""
    return [
        script.ask_for_long_answer,
        *(say for step in script.steps if (say := getattr(step, "say", None))),
    ]


def presses_keys(script: Script) -> bool:
    return any(getattr(step, "press", None) for step in script.steps)
