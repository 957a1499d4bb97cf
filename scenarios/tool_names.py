"""When two names stand for one tool, and when one may be a slip for the other."""

from difflib import SequenceMatcher
from functools import lru_cache

_ALIKE = 0.85


@lru_cache(maxsize=1024)
def tool_key(name: str) -> str:
    """`cancel_order`, `cancelOrder` and `Cancel order()` are one tool."""
    return "".join(filter(str.isalnum, name.casefold())) or name


@lru_cache(maxsize=1024)
def may_be_slip(written: str, called: str) -> bool:
    """A few letters apart, or the called name with a prefix such as `shop.` or `mcp__shop__`."""
    last = called.replace("__", ".").replace("/", ".").replace(":", ".").rpartition(".")[2]
    alike = (SequenceMatcher(None, tool_key(written), tool_key(name)).ratio() for name in {called, last})
    return max(alike) >= _ALIKE
