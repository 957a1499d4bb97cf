"""The cells of a matrix. A set of cells is an integer with a bit for each, so none is ever enumerated."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from orchestrator.plan.axes import Axis
from orchestrator.plan.problems import Problems, child, nearest, refusal, shown
from orchestrator.plan.schema import MAX_EXCLUDES

Cell = dict[str, int]
"""The index of a value on each axis."""


class Grid:
    def __init__(self, axes: dict[str, Axis], excludes: Mapping[str, object], max_cells: int) -> None:
        """`excludes` maps the field of each list of exclusions to that list."""
        self.axes = axes
        self._size = math.prod(len(axis.values) for axis in axes.values())
        if self._size > max_cells:
            count = f"{self._size:,}" if self._size <= 10**12 else f"over {10**12:,}"
            cause = f"the axes make {count} cells, and a run may have {max_cells:,} calls"
            raise refusal("matrix", cause, "use fewer values, or split the matrix")
        self.kept = (1 << self._size) - 1
        self._shape: dict[str, tuple[int, int]] = {}
        self._with_first_value: dict[str, int] = {}
        stride = self._size
        for name, axis in axes.items():
            period, stride = stride, stride // len(axis.values)
            self._shape[name] = (stride, len(axis.values))
            self._with_first_value[name] = int(("1" * stride).zfill(period) * (self._size // period), 2)
        self._varied = [(name, stride, count) for name, (stride, count) in self._shape.items() if count > 1]
        self._first_cell = dict.fromkeys(axes, 0)
        self._exclude(excludes)

    def where(self, name: str, index: int) -> int:
        """The cells that have this value, excluded or not."""
        return self._with_first_value[name] << (index * self._shape[name][0])

    def values_in(self, cells: int, name: str) -> list[int]:
        stride, count = self._shape[name]
        if count == 1:
            return [0] if cells else []
        # The axis repeats its pattern, so the repeats are folded onto one before its values are looked at.
        period = stride * count
        repeats = self._size // period
        while repeats > 1:
            repeats = (repeats + 1) // 2
            cells = cells & ((1 << repeats * period) - 1) | cells >> repeats * period
        bits = f"{cells:b}"[::-1]
        return [index for index in range(count) if "1" in bits[index * stride : (index + 1) * stride]]

    def cell(self, number: int) -> Cell:
        cell = self._first_cell.copy()
        for name, stride, count in self._varied:
            cell[name] = number // stride % count
        return cell

    def number(self, cell: Cell) -> int:
        return sum(cell[name] * stride for name, stride, _ in self._varied)

    def projection(self, names: Collection[str]) -> Callable[[int], int]:
        """From a cell's number to that of the first cell, excluded or not, that agrees on these axes."""
        shapes = [(stride, count) for name, stride, count in self._varied if name in names]

        def project(number: int) -> int:
            first = 0
            for stride, count in shapes:
                first += number // stride % count * stride
            return first

        return project

    def one_of_each(self, cells: int, names: Iterable[str]) -> Iterator[Cell]:
        """The first of `cells` for each combination of values on these axes."""
        varied = [name for name in names if self._shape[name][1] > 1]
        while cells:
            cell, same = self.first(cells), cells
            yield cell
            for name in varied:
                same &= self.where(name, cell[name])
            cells ^= same

    def first(self, cells: int) -> Cell:
        return self.cell((cells ^ (cells - 1)).bit_length() - 1)

    def numbers(self) -> Iterator[int]:
        return (number for number, bit in enumerate(reversed(f"{self.kept:b}")) if bit == "1")

    def _exclude(self, excludes: Mapping[str, object]) -> None:
        problems = Problems()
        for field, rules in excludes.items():
            if not isinstance(rules, list) or len(rules) > MAX_EXCLUDES:
                cause = f"expected a list of at most {MAX_EXCLUDES:,} cells"
                problems.add(field, cause, "write it as [{preset: car, persona: calm}]")
                continue
            for index, rule in enumerate(rules):
                with problems.gather():
                    self.kept ^= self._matching(rule, child(field, index))
        problems.raise_any()
        if not self.kept:
            raise refusal(next(iter(excludes)), "every cell is excluded", "remove or narrow an exclusion")

    def _matching(self, rule: object, field: str) -> int:
        if not isinstance(rule, dict) or not rule:
            raise refusal(field, "this names no axis", "give axes and values, such as {preset: car}")
        problems, cells = Problems(), self.kept
        for name, written in rule.items():
            with problems.gather():
                cells &= self._having(name, written, child(field, name))
        problems.raise_any()
        return cells

    def _having(self, name: str, written: object, field: str) -> int:
        if name not in self.axes:
            raise refusal(field, "the matrix has no such axis", nearest(name, self.axes))
        if written == []:
            raise refusal(field, "the list is empty", "give the values to exclude")
        axis, cells = self.axes[name], 0
        # Aliases can repeat a range or a list of noises many times, and each is slow to read.
        for value in {repr(v): v for v in (written if isinstance(written, list) else [written])}.values():
            if (index := axis.index_of(value)) is None:
                raise refusal(field, f"{shown(value)} is not on this axis", nearest(value, axis.labels))
            cells |= self.where(name, index)
        return cells
