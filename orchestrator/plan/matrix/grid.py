"""The cells of a matrix. A set of cells is an integer with a bit for each."""

import math
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import mul, or_

from orchestrator.plan.matrix.axes import Axis
from orchestrator.plan.matrix.schema import MAX_EXCLUDES
from orchestrator.problems import Problems, child, nearest, refusal, shown

Cell = dict[str, int]
"""The index of a value on each axis."""
Row = tuple[int, ...]
"""A cell's indexes, in the order of the axes."""
Rule = dict[str, set[int]]
"""An exclusion: the indexes that it matches on each axis that it names."""


class Grid(ABC):
    """A cell's number is its place among all combinations of values, whichever of them are kept."""

    kept: int

    def __init__(self, axes: dict[str, Axis]) -> None:
        self.axes = axes
        self._size = stride = math.prod(len(axis.values) for axis in axes.values())
        self._shape: dict[str, tuple[int, int]] = {}
        for name, axis in axes.items():
            stride //= len(axis.values)
            self._shape[name] = (stride, len(axis.values))
        self._varied = [(name, stride, count) for name, (stride, count) in self._shape.items() if count > 1]
        self._first_cell = dict.fromkeys(axes, 0)

    @abstractmethod
    def where(self, name: str, index: int) -> int:
        """The cells that have this value, kept or not."""

    @abstractmethod
    def values_in(self, cells: int, name: str) -> list[int]: ...

    @abstractmethod
    def first(self, cells: int) -> Cell: ...

    @abstractmethod
    def numbers(self) -> Sequence[int]:
        """Of the kept cells."""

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


class WholeGrid(Grid):
    """Has a bit for every combination of values, so none is ever enumerated."""

    def __init__(self, axes: dict[str, Axis], excludes: Mapping[str, object], max_cells: int) -> None:
        super().__init__(axes)
        if self._size > max_cells:
            count = f"{self._size:,}" if self._size <= 10**12 else f"over {10**12:,}"
            cause = f"the axes make {count} cells, and a run may have {max_cells:,} calls"
            raise refusal("matrix", cause, "use fewer values, split the matrix, or set sample")
        self.kept = (1 << self._size) - 1
        self._with_first_value = {
            name: int(("1" * stride).zfill(stride * count) * (self._size // (stride * count)), 2)
            for name, (stride, count) in self._shape.items()
        }
        for rule in read_rules(axes, excludes):
            cells = self.kept
            for name, indexes in rule.items():
                cells &= reduce(or_, (self.where(name, index) for index in indexes))
            self.kept ^= cells
        if not self.kept:
            raise refusal(next(iter(excludes)), "every cell is excluded", "remove or narrow an exclusion")

    def where(self, name: str, index: int) -> int:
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

    def first(self, cells: int) -> Cell:
        return self.cell(_lowest_bit(cells))

    def numbers(self) -> Sequence[int]:
        return array("I", (number for number, bit in enumerate(reversed(f"{self.kept:b}")) if bit == "1"))


class ListedGrid(Grid):
    """Has a bit for each cell of a sample alone, so the axes may make any number of combinations."""

    def __init__(self, axes: dict[str, Axis], rows: Iterable[Row]) -> None:
        super().__init__(axes)
        self._rows = sorted(rows)
        self.kept = (1 << len(self._rows)) - 1
        self._having: dict[str, list[int]] = {}
        for (name, axis), column in zip(axes.items(), zip(*self._rows, strict=True), strict=True):
            bits = [bytearray(len(column) // 8 + 1) for _ in axis.values]
            for place, index in enumerate(column):
                bits[index][place >> 3] |= 1 << (place & 7)
            self._having[name] = [int.from_bytes(each, "little") for each in bits]

    def where(self, name: str, index: int) -> int:
        return self._having[name][index]

    def values_in(self, cells: int, name: str) -> list[int]:
        return [index for index, having in enumerate(self._having[name]) if cells & having]

    def first(self, cells: int) -> Cell:
        return dict(zip(self.axes, self._rows[_lowest_bit(cells)], strict=True))

    def numbers(self) -> Sequence[int]:
        strides = [stride for stride, _ in self._shape.values()]
        return [sum(map(mul, row, strides)) for row in self._rows]


def _lowest_bit(cells: int) -> int:
    return (cells ^ (cells - 1)).bit_length() - 1


def read_rules(axes: dict[str, Axis], excludes: Mapping[str, object]) -> list[Rule]:
    """`excludes` maps the field of each list of exclusions to that list."""
    problems, found = Problems(), []
    for field, rules in excludes.items():
        if not isinstance(rules, list) or len(rules) > MAX_EXCLUDES:
            cause = f"expected a list of at most {MAX_EXCLUDES:,} cells"
            problems.add(field, cause, "write it as [{preset: car, persona: calm}]")
            continue
        for index, rule in enumerate(rules):
            with problems.gather():
                found.append(_rule(axes, rule, child(field, index)))
    problems.raise_any()
    return found


def _rule(axes: dict[str, Axis], written: object, field: str) -> Rule:
    if not isinstance(written, dict) or not written:
        raise refusal(field, "this names no axis", "give axes and values, such as {preset: car}")
    problems, rule = Problems(), {}
    for name, values in written.items():
        with problems.gather():
            rule[name] = _indexes(axes, name, values, child(field, name))
    problems.raise_any()
    if 0 in rule.get("perturbation", ()):
        raise refusal(child(field, "perturbation"), "the clean control always runs", "exclude others only")
    return rule


def _indexes(axes: dict[str, Axis], name: str, written: object, field: str) -> set[int]:
    if name not in axes:
        raise refusal(field, "the matrix has no such axis", nearest(name, axes))
    if written == []:
        raise refusal(field, "the list is empty", "give the values to exclude")
    axis, indexes = axes[name], set()
    # Aliases can repeat a range or a list of noises many times, and each is slow to read.
    for value in {repr(v): v for v in (written if isinstance(written, list) else [written])}.values():
        if (index := axis.index_of(value)) is None:
            raise refusal(field, f"{shown(value)} is not on this axis", nearest(value, axis.labels))
        indexes.add(index)
    return indexes
