"""The words in a recogniser's result."""

from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree

from workers.protocols.mrcp.messages import MessageError


def words_in(result: bytes) -> str:
    """What the best interpretation heard, or failing that what it meant. Raises MessageError."""
    try:
        root = ElementTree.fromstring(result.strip(b" \t\r\n\0"))
    except (ParseError, ValueError, LookupError) as error:  # also entities, and unknown encodings
        raise MessageError(f"a result that cannot be read as XML ({str(error)[:80]})") from error
    # Servers differ over the namespace. Interpretations come best first.
    if root.tag.rpartition("}")[2] != "result":
        raise MessageError(f"a result whose root is {root.tag[:60]!r}, and NLSML's is 'result'")
    best = root.find("{*}interpretation")
    if best is None or any(best.find(f".//{{*}}{name}") is not None for name in ("nomatch", "noinput")):
        return ""
    parts = (part for name in ("input", "instance") for part in best.findall(f"{{*}}{name}"))
    texts = (" ".join(" ".join(part.itertext()).split()) for part in parts)
    return next(filter(None, texts), "")
