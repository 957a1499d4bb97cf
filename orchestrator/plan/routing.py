"""Fits a written route to the cells that use it, and refuses one that cannot carry them."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator

from orchestrator.plan import placeholders
from orchestrator.plan.axes import CUSTOM
from orchestrator.plan.fillings import Extremes, Fillings
from orchestrator.plan.grid import Cell, Grid
from orchestrator.plan.placeholders import Template
from orchestrator.plan.problems import Problems, child, refusal, shown
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.plan.protocols.base import Options
from orchestrator.plan.routes import Slot, WrittenRoute, axis_of
from orchestrator.plan.spec import Destination, Route
from orchestrator.plan.urls import start_of, url_for_host_header
from orchestrator.plan.validation import validate
from orchestrator.plan.values import MAX_TEXT_CHARS, stored_bytes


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
            if axis.is_agent_setting and name not in self._sent | self._protocol.native_settings:
                with problems.gather():
                    self._check_that_maps_tell_values_apart(name)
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

    def _check_that_maps_tell_values_apart(self, name: str) -> None:
        maps = [templates for slot, templates in self._slots if slot.by == name]
        live, route = self._live[name], self._written.name
        if len({tuple(templates[index] for templates in maps) for index in live}) == len(live):
            return
        sends = "the same for two of its values" if maps else "it nowhere"
        cause = f"the matrix varies {name}, but the route {route!r} sends {sends}"
        example = f'{name.removeprefix(CUSTOM)}: "{{{name}}}"'
        fix = f"add a parameter such as {example}, or give one value to declare what the agent uses"
        raise refusal(child("matrix", name), cause, fix)
