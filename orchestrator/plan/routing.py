"""Fits a written route to the cells that use it, and refuses one that cannot carry them."""

from decimal import Decimal

from orchestrator.plan import placeholders
from orchestrator.plan.axes import CUSTOM
from orchestrator.plan.grid import Cell, Grid, key_on
from orchestrator.plan.problems import Problems, child, refusal, shown
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.plan.routes import Slot, WrittenRoute, axis_of
from orchestrator.plan.spec import Route
from orchestrator.plan.urls import check_url
from presets.model import Range


class Router:
    """Once made, it gives a valid `Route` for each of `cells`."""

    def __init__(self, written: WrittenRoute, grid: Grid, cells: int) -> None:
        self.version, self.cells = written.version, cells
        self.secret_names: set[str] = set()
        self._written, self._grid, self._protocol = written, grid, PROTOCOLS[written.protocol]
        self._live = {name: grid.values_in(cells, name) for name in grid.axes}
        self._sent: set[str] = set()
        self._slots: list[tuple[Slot, dict[int, str]]] = []
        problems = Problems()
        for slot in written.slots:
            with problems.gather():
                self._slots.append((slot, self._by_index(slot)))
                for template in set(self._slots[-1][1].values()):
                    self._check(slot, template)
        problems.raise_any()
        for name, axis in grid.axes.items():
            if axis.is_agent_setting and name not in self._sent:
                with problems.gather():
                    self._check_that_maps_tell_values_apart(name)
        problems.raise_any()
        self._key = key_on([*self._sent, *(slot.by for slot in written.slots if slot.by)])
        self._routes: dict[object, Route] = {}

    def route(self, cell: Cell) -> Route:
        key = self._key(cell)
        if key not in self._routes:
            sections: dict[str, dict[str, str]] = {"url": {}, "headers": {}, "parameters": {}}
            for slot, templates in self._slots:
                template = templates[cell[slot.by] if slot.by else 0]
                sections[slot.section][slot.name] = self._fill(slot, template, cell)
            self._routes[key] = Route(
                name=self._written.name,
                protocol=self._written.protocol,
                wire_codec=self._protocol.wire_codec,
                rate_hz=self._protocol.rate_hz,
                url=sections["url"][""],
                headers=sections["headers"],
                parameters=sections["parameters"],
            )
        return self._routes[key]

    def _fill(self, slot: Slot, template: str, cell: Cell) -> str:
        names = [name for name in placeholders.names(template) if not placeholders.is_late(name)]
        values = {name: self._text(name, cell[axis_of(name)]) for name in names}
        return placeholders.fill_axes(template, values, in_url=slot.section == "url")

    def _text(self, placeholder: str, index: int) -> str:
        text = self._grid.axes[axis_of(placeholder)].labels[index]
        return str(Decimal(text) / 1000) if placeholder == "endpointing_s" else text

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

    def _check(self, slot: Slot, template: str) -> None:
        names = set(placeholders.names(template))
        self.secret_names |= {name.removeprefix("secret.") for name in names if name.startswith("secret.")}
        names = {name for name in names if not placeholders.is_late(name)}
        used = {axis_of(name) for name in names}
        self._sent |= used
        for name in used:
            axis = self._grid.axes[name]
            if any(isinstance(axis.values[index], Range | None) for index in self._live[name]):
                cause = f"{{{name}}} has no value to send where the axis is null or a range"
                raise refusal(slot.field, cause, "give the axis single values, or remove the placeholder")
        if slot.section == "parameters":
            longest = {n: max((self._text(n, i) for i in self._live[axis_of(n)]), key=len) for n in names}
            text = placeholders.fill(template, lambda name: longest.get(name, ""))
            self._protocol.check_parameter(len(slot.name) + len(text), slot.field)
            return
        # A value spoils a URL or a header by itself, so each is tried once and not in every combination.
        first = self._grid.first(self.cells)
        for cell in [first, *(first | {name: index} for name in used for index in self._live[name])]:
            text = self._fill(slot, template, cell)
            if slot.section == "url":
                check_url(text, self._protocol.schemes, slot.field)
            elif not placeholders.fits_a_header(text):
                cause = "the header would hold a line break or another control character"
                raise refusal(slot.field, cause, "remove it from the header and from the values put in it")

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
