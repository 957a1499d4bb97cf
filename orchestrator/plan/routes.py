"""Reads a route as written, with its placeholders still in it."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from pydantic import Field

from orchestrator.plan import placeholders
from orchestrator.plan.axes import AXES, CUSTOM
from orchestrator.plan.credentials import refuse_credentials
from orchestrator.plan.problems import Problems, child, nearest, refusal, shown
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.plan.schema import Name, Section, Text
from orchestrator.plan.spec import Scalar
from orchestrator.plan.validation import validate
from orchestrator.plan.values import as_text

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_SECRET = re.compile(r"\{secret\.\w+\}")


class _Route(Section):
    protocol: Text
    url: object
    version: Name | None = None
    headers: dict[Name, object] = Field(default_factory=dict)
    parameters: dict[Name, object] = Field(default_factory=dict)
    options: dict[Name, object] = Field(default_factory=dict)


class _Map(Section):
    axis: str
    values: dict[str, Text]


@dataclass(frozen=True)
class Slot:
    """A URL, header, parameter or option: one template, or one for each value of the axis `by`."""

    section: str
    name: str
    field: str
    by: str | None
    templates: dict[str, str]


@dataclass(frozen=True)
class WrittenRoute:
    name: str
    protocol: str
    version: str | None
    slots: tuple[Slot, ...]
    fixed_options: dict[str, object]
    """Those that are not text, and so take no axis."""


def read_route(
    name: str, value: object, axes: Collection[str], *, accepted_before: bool = False
) -> WrittenRoute:
    """Finds what is wrong with a route whatever the values of the axes are."""
    field, problems = child("agent.routes", name), Problems()
    route = validate(_Route, value, field)
    if route.protocol not in PROTOCOLS:
        cause = f"there is no protocol {shown(route.protocol)}"
        problems.add(child(field, "protocol"), cause, nearest(route.protocol, PROTOCOLS))
    slots, headers = [], set()
    for header in route.headers:
        if not _HEADER_NAME.fullmatch(header) or header.lower() in headers:
            cause = "this is not a header's name, or differs from another only in case"
            problems.add(child(field, "headers", header), cause, "name each once, with letters, digits and -")
        headers.add(header.lower())
    texts = {key: value for key, value in route.options.items() if isinstance(value, str) or _is_map(value)}
    fixed = {key: value for key, value in route.options.items() if key not in texts}
    sections = {
        "url": {"": route.url},
        "headers": route.headers,
        "parameters": route.parameters,
        "options": texts,
    }
    for section, entries in sections.items():
        for key, entry in entries.items():
            place = child(field, section, key) if key else child(field, section)
            with problems.gather():
                slots.append(Slot(section, key, place, *_templates(entry, place, axes)))
                if section == "url":
                    _check_urls(slots[-1], route.protocol)
    sent = route.model_dump()
    for key in PROTOCOLS[route.protocol].secret_options if route.protocol in PROTOCOLS else ():
        written = [slot.templates.values() for slot in slots if (slot.section, slot.name) == ("options", key)]
        if key in fixed or not all(_SECRET.fullmatch(text) for each in written for text in each):
            fix = 'write "{secret.NAME}" in its place, and set TALKOVER_SECRET_NAME where calls are placed'
            problems.add(child(field, "options", key), "this is a credential, which would be stored", fix)
            del sent["options"][key]
    if not accepted_before:
        with problems.gather():
            refuse_credentials(sent, field)
    problems.raise_any()
    return WrittenRoute(name, route.protocol, route.version, tuple(slots), fixed)


def _is_map(entry: object) -> bool:
    return isinstance(entry, dict) and bool(entry.keys() & {"axis", "values"})


def _check_urls(slot: Slot, protocol: str) -> None:
    for template in slot.templates.values():
        if protocol in PROTOCOLS and not placeholders.names(template):
            PROTOCOLS[protocol].check_url(template, slot.field)


def _templates(entry: object, field: str, axes: Collection[str]) -> tuple[str | None, dict[str, str]]:
    by, problems = None, Problems()
    if isinstance(entry, Scalar):
        templates = {"": as_text(entry)}
    elif _is_map(entry):
        written = validate(_Map, entry, field)
        by, templates = written.axis, written.values
        if by not in axes:
            problems.add(child(field, "axis"), f"the matrix has no axis {shown(by)}", nearest(by, axes))
    else:
        fix = 'write text, in quotes if it starts with a brace ("{endpointing_ms}"), or {axis: …, values: …}'
        raise refusal(field, f"expected text, found {shown(entry)}", fix)
    for template in templates.values():
        for name in placeholders.names(template):
            with problems.gather():
                _check_placeholder(name, template, field, axes)
    problems.raise_any()
    return by, templates


def axis_of(placeholder: str) -> str:
    return "endpointing_ms" if placeholder == "endpointing_s" else placeholder


def _check_placeholder(name: str, template: str, field: str, axes: Collection[str]) -> None:
    axis = axis_of(name)
    if placeholders.is_late(name) or axis in axes:
        return
    if name.startswith("secret."):
        cause, fix = f"{shown(name)} cannot name a secret", "use letters, digits and _ after 'secret.'"
    elif axis in AXES or axis.startswith(CUSTOM):
        cause, fix = f"{{{name}}} has no value", f"add {axis} to the matrix, or remove the placeholder"
    elif f"${{{name}}}" in template:
        cause = f"${{{name}}} is expanded only by the command line, in a file"
        fix = "write the value itself, or {secret.NAME} for a credential"
    else:
        cause = f"there is no placeholder {shown(name)}"
        valid = [*axes, "endpointing_s", "call_id", "trace_url", "secret.NAME"]
        fix = f"{nearest(name, valid)}; for the text itself, double the braces"
    raise refusal(field, cause, fix)
