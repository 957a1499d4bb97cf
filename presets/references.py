"""How a plan names the user's audio: by its content, so that editing a file never changes a stored call."""

import re

_REFERENCE = re.compile(r"(?P<label>.{1,200})#(?P<digest>[0-9a-f]{64})")


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def label_of(text: str) -> str:
    """The file's name for a reference, and any other name as it is."""
    return match["label"] if (match := _REFERENCE.fullmatch(text)) else text


def digest_of(reference: str) -> str:
    return reference.rpartition("#")[2]


def digests_in(text: str) -> set[str]:
    """Of every reference within a longer text."""
    return set(re.findall("#([0-9a-f]{64})", text))


def reference_to(name: str, digest: str) -> str:
    label = "".join(letter if letter.isprintable() else "?" for letter in name)
    return f"{label[:200] or 'audio'}#{digest}"
