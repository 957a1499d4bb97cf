"""A route: read as written, and fitted to the cells that use it."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import quote

from pydantic import Field

from orchestrator.plan import placeholders
from orchestrator.plan.addresses import refuse_credentials, start_of, url_for_host_header
from orchestrator.plan.document.validation import validate
from orchestrator.plan.document.values import MAX_TEXT_CHARS, as_text, stored_bytes, text_bytes
from orchestrator.plan.matrix.axes import AXES, CUSTOM, Axis
from orchestrator.plan.matrix.grid import Cell, Grid
from orchestrator.plan.matrix.schema import Name, Section, Text
from orchestrator.plan.placeholders import Template, fits_a_header
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.plan.protocols.base import Options
from orchestrator.problems import Problems, child, nearest, refusal, shown
from orchestrator.spec import Destination, Route, Scalar
from presets.model import Range
from scenarios.script.door import Answer

# Reads a route as written, with its placeholders still in it.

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


# What each value of an axis becomes in a route's text.


@dataclass(frozen=True)
class Extremes:
    """The worst that can be said of some values of a placeholder."""

    chars: int
    bytes: int
    missing: bool
    breaks_a_header: bool


class Fillings(dict[tuple[str, bool], tuple[str, ...]]):
    """By placeholder, and whether it stands in a URL: what is sent for each value of its axis."""

    def __init__(self, axes: dict[str, Axis]) -> None:
        self._axes = axes
        self._measures: dict[tuple[str, bool], list[tuple[int, int, bool, bool]]] = {}

    def __missing__(self, key: tuple[str, bool]) -> tuple[str, ...]:
        placeholder, in_url = key
        texts = self._axes[axis_of(placeholder)].labels
        if placeholder == "endpointing_s":
            texts = tuple(str(Decimal(text) / 1000) for text in texts)
        self[key] = tuple(quote(text, safe="") for text in texts) if in_url else texts
        return self[key]

    def extremes(self, placeholder: str, in_url: bool, indexes: list[int]) -> Extremes:
        key = placeholder, in_url
        if key not in self._measures:
            self._measures[key] = [
                (len(text), text_bytes(text), isinstance(value, Range | None), not fits_a_header(text))
                for text, value in zip(self[key], self._axes[axis_of(placeholder)].values, strict=True)
            ]
        return Extremes(*map(max, zip(*map(self._measures[key].__getitem__, indexes), strict=True)))


# Fits a written route to the cells that use it, and refuses one that cannot carry them.


class Router:
    """Once it is made and `destinations` has raised nothing, it has a valid `Route` for each of `cells`."""

    def __init__(self, written: WrittenRoute, grid: Grid, cells: int, fillings: Fillings) -> None:
        self.version, self.cells = written.version, cells
        self.secret_names = placeholders.secret_names_in(written.fixed_options)
        self.largest_bytes = stored_bytes(written.name + json.dumps(written.fixed_options))
        self._field = child("agent.routes", written.name)
        self._written, self._grid, self._protocol = written, grid, PROTOCOLS[written.protocol]
        self._live = {name: grid.values_in(cells, name) for name in grid.axes}
        self._fillings = fillings
        self._worst: dict[tuple[str, bool], Extremes] = {}
        self._sent: set[str] = set()
        self._slots: list[tuple[Slot, dict[int, str]]] = []
        self._templates: dict[str, Template] = {}
        self._validated: dict[tuple[str, ...], Options] = {}
        problems = Problems()
        for slot in written.slots:
            with problems.gather():
                texts = self._by_index(slot)
                self._slots.append((slot, texts))
                self.largest_bytes += max(self._check(slot, text) for text in dict.fromkeys(texts.values()))
        problems.raise_any()
        for name, axis in grid.axes.items():
            if axis.is_agent_setting and name not in self._protocol.native_settings:
                with problems.gather():
                    self._check_that_values_are_told_apart(name)
        problems.raise_any()
        varying = {"route", *self._sent, *(slot.by for slot in written.slots if slot.by)}
        self.key = grid.projection(varying)
        """Gives one number to all the cells that have the same route."""
        self.most_variants = min(cells.bit_count(), math.prod(len(self._live[name]) for name in varying))
        self._check_with_protocol(varying)

    def route(self, cell: Cell) -> Route:
        sections: dict[str, dict[str, str]] = {"url": {}, "headers": {}, "parameters": {}, "options": {}}
        for slot, texts in self._slots:
            sections[slot.section][slot.name] = self._fill(slot, texts, cell)
        url, options = self._protocol.agree(sections["url"][""], self._options(cell))
        wire = self._protocol.wire(options)
        return Route(
            name=self._written.name,
            protocol=self._written.protocol,
            wire_codec=wire.codec,
            rate_hz=wire.rate_hz,
            url=url,
            headers=sections["headers"],
            parameters=sections["parameters"],
            options=options.model_dump(mode="json", exclude_unset=True),
        )

    def destinations(self) -> Iterator[list[Destination]]:
        """For each combination of the axes that choose a host or a secret: the URL's host, then `Host`'s."""
        secrets: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
        secrets[""][0] = placeholders.secret_names_in(self._written.fixed_options)
        choosing: set[str] = set()
        addressing = []
        for slot, texts in self._slots:
            for index, text in texts.items():
                if names := self._templates[text].secret_names:
                    secrets[slot.by or ""][index] |= names
            if slot.section == "url" or (slot.section, slot.name.lower()) == ("headers", "host"):
                addressing.append((slot, texts))
                starts = {start_of(text) if slot.section == "url" else text for text in texts.values()}
                choosing |= {axis_of(name) for start in starts for name in Template(start).uses}
                choosing |= {slot.by} if slot.by else set()
        choosing |= self._axes_in("options", ending=("url", "proxy"))
        for cell in self._grid.one_of_each(self.cells, choosing | secrets.keys() - {""}):
            used = frozenset().union(*(by_index[cell.get(by, 0)] for by, by_index in secrets.items()))
            (url_field, url), *named = ((s.field, self._fill(s, texts, cell)) for s, texts in addressing)
            self._protocol.check_url(url, url_field)
            addresses = self._protocol.addresses(url, self._options(cell))
            yield [
                *(Destination(address, used, child(self._field, *place)) for place, address in addresses),
                *(Destination(url_for_host_header(url, host), used, field) for field, host in named),
            ]

    def _options(self, cell: Cell) -> Options:
        texts = {s.name: self._fill(s, texts, cell) for s, texts in self._slots if s.section == "options"}
        key = tuple(texts.values())
        if key not in self._validated:
            written = self._written.fixed_options | texts
            self._validated[key] = validate(self._protocol.options, written, child(self._field, "options"))
        return self._validated[key]

    def _axes_in(self, section: str, ending: tuple[str, ...] = ("",)) -> set[str]:
        axes: set[str] = set()
        for slot, texts in self._slots:
            if slot.section == section and slot.name.endswith(ending):
                axes |= {axis_of(name) for text in texts.values() for name in self._templates[text].uses}
                axes |= {slot.by} if slot.by else set()
        return axes

    def check_keys(self, answers: Sequence[Answer]) -> None:
        """Raises InputError if an answer is given by keypad, and the route has none."""
        keyed = [number for number, answer in enumerate(answers) if answer.press]
        for cell in self._grid.one_of_each(self.cells, self._axes_in("options")) if keyed else ():
            if no_keys := self._protocol.why_no_keys(self._options(cell)):
                cause = f"the route {shown(self._written.name)} cannot press it: {no_keys}"
                raise refusal(child("agent.dialogue.answers", keyed[0], "press"), cause, "give 'say' instead")

    def _check_with_protocol(self, varying: set[str]) -> None:
        """A route may have a million variants, so axes are combined only where they meet in options."""
        protocol, grid, in_options = self._protocol, self._grid, self._axes_in("options")
        native = protocol.native_settings & grid.axes.keys()
        for cell in grid.one_of_each(self.cells, in_options | native):
            settings = {name: grid.axes[name].values[cell[name]] for name in native}
            protocol.check_settings(self._options(cell), settings, self._field)
        for name in sorted(varying):
            for cell in grid.one_of_each(self.cells, {name}):
                protocol.check_route(self.route(cell), self._options(cell), self._field)
        for cell in grid.one_of_each(self.cells, in_options | {"scenario"}):
            scenario = grid.axes["scenario"].values[cell["scenario"]]
            presses = any(getattr(step, "press", None) for step in scenario.steps)
            no_keys = presses and protocol.why_no_keys(self._options(cell))
            if why := f"presses a key, and {no_keys}" if no_keys else protocol.why_not_scenario(scenario):
                cause = f"the scenario {scenario.name!r} {why}"
                fix = f"add {{scenario: {scenario.name}, route: {self._written.name}}} to matrix.exclude"
                raise refusal(self._field, cause, fix)

    def _fill(self, slot: Slot, texts: dict[int, str], cell: Cell) -> str:
        template, in_url = self._templates[texts[cell[slot.by] if slot.by else 0]], slot.section == "url"
        return template.fill([self._fillings[name, in_url][cell[axis_of(name)]] for name in template.uses])

    def _by_index(self, slot: Slot) -> dict[int, str]:
        if slot.by is None:
            return {0: slot.templates[""]}
        axis = self._grid.axes[slot.by]
        # A map may cover more values than this matrix has.
        templates = {axis.index_of(key): template for key, template in slot.templates.items()}
        if missing := [shown(axis.labels[index]) for index in self._live[slot.by] if index not in templates]:
            cause = f"nothing is given for {slot.by} {', '.join(missing[:5])}"
            raise refusal(child(slot.field, "values"), cause, "add what to send for each value of the axis")
        return {index: templates[index] for index in self._live[slot.by]}

    def _check(self, slot: Slot, text: str) -> int:
        """Fills nothing in, as the result may be huge. Returns the most bytes that it can take to store."""
        template = self._templates[text] = Template(text)
        self.secret_names |= template.secret_names
        self._sent |= set(map(axis_of, template.uses))
        worst = {name: self._worst_of(name, slot.section == "url") for name in template.uses}
        if missing := [axis_of(name) for name in worst if worst[name].missing]:
            cause = f"{{{missing[0]}}} has no value to send where the axis is null or a range"
            raise refusal(slot.field, cause, "give the axis single values, or remove the placeholder")
        chars = template.fixed_chars + sum(worst[name].chars * times for name, times in template.uses.items())
        if slot.section == "parameters":
            self._protocol.check_parameter(len(slot.name) + chars, slot.field)
        elif chars > MAX_TEXT_CHARS:
            cause = f"with its values filled in, this is longer than {MAX_TEXT_CHARS:,} characters"
            raise refusal(slot.field, cause, "shorten it, or the values")
        breaks = not placeholders.fits_a_header(text) or any(each.breaks_a_header for each in worst.values())
        if slot.section == "headers" and breaks:
            cause = "the header would hold a line break or another control character"
            raise refusal(slot.field, cause, "remove it from the header and from the values put in it")
        filled_bytes = sum(worst[name].bytes * times for name, times in template.uses.items())
        return stored_bytes(slot.name + text) + filled_bytes

    def _worst_of(self, placeholder: str, in_url: bool) -> Extremes:
        key = placeholder, in_url
        if key not in self._worst:
            self._worst[key] = self._fillings.extremes(*key, self._live[axis_of(placeholder)])
        return self._worst[key]

    def _check_that_values_are_told_apart(self, name: str) -> None:
        why = self._protocol.why_not_per_call(name)
        slots = [each for each in self._slots if not why or each[0].section in ("url", "options")]
        texts = (text for _, templates in slots for text in templates.values())
        if any(axis_of(use) == name for text in texts for use in self._templates[text].uses):
            return
        maps = [templates for slot, templates in slots if slot.by == name]
        live, route = self._live[name], self._written.name
        if len({tuple(templates[index] for templates in maps) for index in live}) == len(live):
            return
        if why and not maps:
            cause = f"the matrix varies {name}, and on the route {route!r} {why[0]}"
            raise refusal(child("matrix", name), cause, why[1])
        sends = "the same for two of its values" if maps else "it nowhere"
        cause = f"the matrix varies {name}, but the route {route!r} sends {sends}"
        example = f'{name.removeprefix(CUSTOM)}: "{{{name}}}"'
        fix = f"add a parameter such as {example}, or give one value to declare what the agent uses"
        raise refusal(child("matrix", name), cause, fix)
