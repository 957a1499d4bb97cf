"""Placeholders in a route's text. Planning fills in axes; the worker fills in what belongs to one call.

`{name}` is a placeholder, `{{name}}` is the text `{name}`, and every other brace is text, so JSON needs no
escaping.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Any
from urllib.parse import quote

from orchestrator.plan.document.validation import validate
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.problems import child, refusal
from orchestrator.spec import Route

SECRET_PREFIX = "TALKOVER_SECRET_"
MAX_TRACE_URL_CHARS = 200

_NAME = r" *[A-Za-z_][\w.-]* *"
_LATE_NAME = r"call_id|trace_url|secret\.[A-Za-z0-9_]+"
_ANY = re.compile(rf"\{{(\{{(?:{_NAME})\}})\}}|\{{({_NAME})\}}")
_LATE = re.compile(rf"\{{(\{{(?:{_LATE_NAME})\}})\}}|\{{({_LATE_NAME})\}}")
_LOOKS_LATE = re.compile(rf"\{{(?:{_LATE_NAME})\}}")
_CONTROL_CHARACTER = re.compile("[\0-\x08\n-\x1f\x7f]")


def names(template: str) -> list[str]:
    """Each once, in the order of the text."""
    return list(dict.fromkeys(name.strip() for _, name in _ANY.findall(template) if name))


def is_late(name: str) -> bool:
    return re.fullmatch(_LATE_NAME, name) is not None


def fits_a_header(text: str) -> bool:
    return not _CONTROL_CHARACTER.search(text)


def escape(text: str) -> str:
    """The template that stands for exactly this text."""
    return re.sub(rf"\{{{_NAME}\}}", r"{\g<0>}", text)


class Template:
    """A text, taken apart once so that it is quick to fill for many cells."""

    def __init__(self, text: str) -> None:
        self.uses: dict[str, int] = {}
        """The placeholders that planning fills, and how often each stands in the text."""
        self.secret_names: set[str] = set()
        self.fixed_chars = 0
        places: dict[str, int] = {}
        parts = _ANY.split(text)
        pieces = []
        for before, escaped, spaced in zip_longest(parts[::3], parts[1::3], parts[2::3]):
            literal, name = before + (escaped or ""), (spaced or "").strip()
            self.fixed_chars += len(literal)
            pieces.append(literal.replace("{", "{{").replace("}", "}}"))
            if is_late(name):
                # NUL is in no matrix, so it can fence the real placeholders off from text.
                pieces.append(f"\0{{{{{name}}}}}\0")
                self.secret_names |= {name.removeprefix("secret.")} if name.startswith("secret.") else set()
                self.fixed_chars += MAX_TRACE_URL_CHARS if name == "trace_url" else 0
            elif name:
                self.uses[name] = self.uses.get(name, 0) + 1
                pieces.append(f"{{{places.setdefault(name, len(places))}}}")
        self._format = "".join(pieces).format

    def fill(self, values: Sequence[str]) -> str:
        """Takes a value for each of `uses`, and escapes what `fill_route` would mistake for a placeholder."""
        text = self._format(*values)
        if "{" not in text:
            return text
        pieces = text.split("\0")
        pieces[::2] = [_LOOKS_LATE.sub(r"{\g<0>}", piece) if "{" in piece else piece for piece in pieces[::2]]
        return "".join(pieces)


def _late_names(route: Route) -> set[str]:
    return _late_names_in([route.url, route.headers, route.parameters, route.options])


def _late_names_in(value: object) -> set[str]:
    if isinstance(value, dict | list):
        return set[str]().union(*map(_late_names_in, value.values() if isinstance(value, dict) else value))
    return {match[2] for match in _LATE.finditer(value) if match[2]} if isinstance(value, str) else set()


def secret_names_in(value: object) -> set[str]:
    """In text, or anywhere within JSON."""
    return {name.removeprefix("secret.") for name in _late_names_in(value) if name.startswith("secret.")}


def secret_names(route: Route) -> set[str]:
    return secret_names_in([route.url, route.headers, route.parameters, route.options])


def takes_trace(route: Route) -> bool:
    return "trace_url" in _late_names(route)


def fill_route(route: Route, *, call_id: str, secrets: Callable[[str], str], trace_url: str = "") -> Route:
    """The route to dial. It holds secrets: never store or log it. Raises InputError if one does not fit."""
    values = {"call_id": call_id, "trace_url": trace_url}
    values |= {f"secret.{name}": secrets(name) for name in secret_names(route)}
    quoted = {name: quote(value, safe="", errors="surrogateescape") for name, value in values.items()}

    def filled(value: Any, values: Mapping[str, str]) -> Any:
        if isinstance(value, dict):
            return {name: filled(inner, values) for name, inner in value.items()}
        if isinstance(value, list):
            return [filled(inner, values) for inner in value]
        return _LATE.sub(lambda m: m[1] or values[m[2]], value) if isinstance(value, str) else value

    headers = {name: filled(text, values) for name, text in route.headers.items()}
    parameters = {name: filled(text, values) for name, text in route.parameters.items()}
    protocol, field = PROTOCOLS[route.protocol], child("agent.routes", route.name)
    for name, text in headers.items():
        if not fits_a_header(text):
            cause = "a secret in this header holds a line break or another control character"
            raise refusal(
                child(field, "headers", name), cause, f"remove it from the {SECRET_PREFIX} variable"
            )
    for name, text in parameters.items():
        protocol.check_parameter(len(name) + len(text), child(field, "parameters", name))
    url = filled(route.url, quoted)
    options = filled(route.options, values)
    route = route.model_copy(
        update={"url": url, "headers": headers, "parameters": parameters, "options": options}
    )
    protocol.check_route(route, validate(protocol.options, options, child(field, "options")), field)
    return route
